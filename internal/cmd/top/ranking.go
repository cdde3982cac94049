// Package top is `bundleguard top`. It answers "who is filling etcd, with which field, and what to do".
package top

import (
	"cmp"
	"slices"

	"github.com/bundleguard/bundleguard/internal/adminapi"
	"github.com/bundleguard/bundleguard/internal/cause"
	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/cmd/coverage"
	"github.com/bundleguard/bundleguard/internal/cmd/source"
	"github.com/bundleguard/bundleguard/internal/cmd/source/guardhistory"
	"github.com/bundleguard/bundleguard/internal/cmd/top/rules"
	"github.com/bundleguard/bundleguard/internal/config"
)

// Ranking is the result of top and replay.
type Ranking struct {
	coverage.Coverage
	// Estimate means that no guard saw these writes: the savings are what one would have made.
	Estimate bool `json:"estimate"`
	// Timed is false for a source with no times, whose rates are all zero.
	Timed bool `json:"timed"`
	// Matched is the number of objects that Totals and Rates sum, of which Objects may hold fewer.
	Matched int `json:"matchedObjects"`
	churn.Totals
	churn.Rates

	GroupBy churn.Grouping `json:"groupBy"`
	Objects []Entry        `json:"objects"`
	Groups  []churn.Group  `json:"groups,omitempty"`
	// Findings rest on more objects than the limit shows, and come largest first.
	Findings []Finding `json:"findings"`
	// Rows are the objects with each family's alike members folded into one.
	Rows []Entry `json:"-"`

	// History is the period that was asked about with --since, and otherwise the last week.
	History *guardhistory.Period `json:"history,omitempty"`

	// Subject is the KIND/NAME that was asked about, if one was.
	Subject string `json:"subject,omitempty"`
	// Behind is set if a running guard was asked about one Bundle, BundleDeployment, GitRepo or HelmOp.
	Behind *source.Behind `json:"behind,omitempty"`
	// advice has the rules that -o rules prints.
	advice *rules.Advice
	// order is what the rows are ranked by.
	order churn.Order
	// moreGroups is how many groups the limit hides.
	moreGroups int
	// guard is nil unless a running guard answered.
	guard     *adminapi.Status
	namespace string
	// guardable means that the guard acts on one of the kinds.
	guardable bool
}

// Entry is an object and its diagnosis.
type Entry struct {
	churn.Object
	Class string `json:"class"`
	cause.Diagnosis
	// Folded is how many objects a row sums, or zero for a single one.
	Folded int `json:"-"`
}

// Rank diagnoses the objects of an answer, and shows as many as the query's limit, or all for a limit of zero.
func Rank(answer *source.Answer, query churn.Query) *Ranking {
	stats, limit := &answer.Churn, cmp.Or(query.Limit, churn.MaxLimit)
	r := &Ranking{
		Coverage: answer.Coverage, History: answer.History, Timed: !answer.Coverage.Since.IsZero(),
		GroupBy: cmp.Or(query.GroupBy, churn.ByObject), Matched: stats.Matched, Totals: stats.Totals,
		Rates: stats.Rates,
		order: query.Order, guard: answer.Guard, namespace: query.Namespace, Behind: answer.Behind,
	}
	r.Estimate = r.Source != coverage.Guard && !r.OfHistory()
	if r.OfHistory() && r.GroupBy == churn.ByObject {
		r.GroupBy = churn.ByGitRepo
	}
	entries := make([]Entry, len(stats.Objects))
	for i, o := range stats.Objects {
		entries[i] = Entry{Object: o, Class: o.Class(), Diagnosis: o.Diagnose()}
		entries[i].Deployments = nil
		r.dropFollowedAdvice(&entries[i])
		kind, known := cmp.Or(answer.Config, config.Defaults()).Kinds.Find(o.Kind)
		r.guardable = r.guardable || known && kind.Guarded()
	}
	rows := fold(entries, stats.Families, query.Order)
	r.Findings, r.advice = r.find(entries, rows, stats), rules.For(answer)
	offerRules(r.Findings, r.advice)
	if query.Kind != "" {
		rows = entries
	}
	r.Objects, r.Rows = entries[:min(limit, len(entries))], rows[:min(limit, len(rows))]

	if r.GroupBy != churn.ByObject {
		groups := stats.GroupsBy(r.GroupBy)
		r.Groups, r.moreGroups = groups[:min(limit, len(groups))], max(0, len(groups)-limit)
		if len(groups) == 0 && len(entries) > 0 {
			r.Gapf("The guard is older than this program, and cannot group by %s.", r.GroupBy)
		} else if len(groups) > 0 && query.Order == churn.BySize && groups[0].Size == 0 {
			r.Gapf("The guard is older than this program, and cannot rank groups by size. They go by bytes written.")
		}
	}
	if !r.Estimate &&
		slices.ContainsFunc(r.Objects,
			func(e Entry) bool { return e.Cause.ID == cause.SampleLoop && e.AvoidedBytes > 0 }) {
		r.Notef("Avoided bytes count only the writes that reached the guard. " +
			"A sample loop ends at the first one absorbed, and would otherwise go on for ever.")
	}
	if r.Source == coverage.Snapshot {
		r.Notef("A flood that has been compacted is not in a snapshot. If the guard was running, " +
			"`bundleguard top --since 1w` says when etcd grew, and which resource was busy then.")
	}
	if stats.Evictions > 0 {
		r.Gapf("Memory is bounded, and %d times an object that had long gone unwritten was forgotten. "+
			"Its writes are in none of these figures.", stats.Evictions)
	}
	return r
}

// OfHistory reports whether the figures are the history's, which has groups and no objects.
func (r *Ranking) OfHistory() bool { return r.Source == coverage.History }

// ShowsHistory reports whether the history says more than the running guard's own figures: it has several modes, or
// writes from before one of the replicas started.
func (r *Ranking) ShowsHistory() bool {
	h := r.History
	if h == nil || len(h.Modes) == 0 {
		return false
	}
	restarted := slices.ContainsFunc(r.Replicas,
		func(replica coverage.Replica) bool { return h.Modes[0].Since.Before(replica.Since) })
	mixed := len(h.Modes) > 1 || r.AvoidedBytes > 0 && r.AvoidableBytes > r.RelabelBytes
	return r.OfHistory() || mixed || restarted && h.Writes > r.Writes
}
