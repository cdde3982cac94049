// Package top turns a snapshot of churn into the answer to "who is filling etcd, with which field, and what to do".
package top

import (
	"slices"

	"github.com/bundleguard/bundleguard/internal/diagnose/coverage"
	"github.com/bundleguard/bundleguard/internal/diagnose/source"
	"github.com/bundleguard/bundleguard/internal/fleet/cause"
	"github.com/bundleguard/bundleguard/internal/record/churn"
)

// Grouping is what a ranking's rows are.
type Grouping string

// The groupings.
const (
	ByObject  Grouping = "object"
	ByWriter  Grouping = "writer"
	ByGitRepo Grouping = "gitrepo"
)

// Ranking is the result of top and replay.
type Ranking struct {
	coverage.Coverage
	// Estimate means that no guard saw these writes: the savings are what one would have made.
	Estimate bool `json:"estimate"`
	// Matched is the number of objects that Totals and Rates sum, of which Objects may hold fewer.
	Matched int `json:"matchedObjects"`
	churn.Totals
	churn.Rates

	GroupBy Grouping      `json:"groupBy"`
	Objects []Entry       `json:"objects"`
	Groups  []churn.Group `json:"groups,omitempty"`

	// Subject is the KIND/NAME that was asked about, if one was.
	Subject string `json:"subject,omitempty"`
	// moreGroups is how many groups the limit hides.
	moreGroups int
}

// Entry is an object and what is made of it.
type Entry struct {
	churn.Object
	Class  string `json:"class"`
	Writer string `json:"writer"`
	cause.Diagnosis
}

// Rank diagnoses the first limit objects of a snapshot, or all for a limit of zero.
func Rank(answer *source.Answer, by Grouping, limit int) *Ranking {
	snapshot, covered := answer.Churn, answer.Coverage
	r := &Ranking{
		Coverage: covered, Estimate: covered.Source != coverage.Guard, GroupBy: by,
		Matched: snapshot.Matched, Totals: snapshot.Totals, Rates: snapshot.Rates, Objects: []Entry{},
	}
	if limit == 0 {
		limit = churn.MaxLimit
	}
	for _, o := range snapshot.Objects[:min(limit, len(snapshot.Objects))] {
		entry := Entry{Object: o, Class: o.Class(), Writer: o.Writer(), Diagnosis: o.Diagnose()}
		entry.Deployments = nil
		r.Objects = append(r.Objects, entry)
	}
	if !r.Estimate && slices.ContainsFunc(r.Objects, func(e Entry) bool { return e.Cause.ID == cause.SampleLoop && e.AvoidedBytes > 0 }) {
		r.Notef("Avoided bytes count only the writes that reached the guard. A sample loop ends at the first one absorbed, and would otherwise go on for ever.")
	}
	groups := map[Grouping][]churn.Group{ByWriter: snapshot.Writers, ByGitRepo: snapshot.GitRepos}[by]
	r.Groups = groups[:min(limit, len(groups))]
	r.moreGroups = len(groups) - len(r.Groups)
	if snapshot.Evictions > 0 {
		r.Gapf("Memory is bounded, and %d times the object unwritten for longest was forgotten. Its writes are in none of these figures.", snapshot.Evictions)
	}
	return r
}
