// Package guardhistory reads the guard's history for a command, and says what it covers and what it shows.
package guardhistory

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/bundleguard/bundleguard/internal/adminapi"
	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/cmd/coverage"
	"github.com/bundleguard/bundleguard/internal/history"
	"github.com/bundleguard/bundleguard/internal/kube"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// usualReach is how far back an answer looks when nobody has said.
const usualReach = 7 * 24 * time.Hour

// Question selects a part of the history.
type Question struct {
	// Since is zero for the last week, or as much of it as there is.
	Since time.Time
	// Namespace and Kind are as in churn.Query.
	Namespace, Kind string
}

// Period is the history of one period.
type Period struct {
	*history.Summary
	// Gaps say what of the period is missing.
	Gaps []string `json:"gaps,omitempty"`

	// Coverage has the same span and gaps.
	Coverage coverage.Coverage `json:"-"`
	// Views are those of the replicas that answered.
	Views []history.View `json:"-"`
}

// Ask sums what the replicas know. If none of them answers, it reads what they last stored in the cluster, which may be
// nil.
func Ask(ctx context.Context, replicas []*adminapi.Replica, cluster *kube.Cluster, q Question) (*Period, error) {
	answers, silence := adminapi.AskAll(replicas,
		func(r *adminapi.Replica) (history.View, error) { return r.History(ctx) })
	if len(replicas) == 0 {
		silence = adminapi.ErrNoGuard
	}
	p := &Period{Coverage: coverage.New(coverage.History)}
	for _, answer := range answers {
		if answer.Err != nil {
			p.Coverage.Silent(answer.Replica, answer.Err)
			continue
		}
		p.Views, p.Coverage.Replicas = append(p.Views, answer.Value),
			append(p.Coverage.Replicas, coverage.Replica{Name: answer.Replica, Answered: true})
		if answer.Value.ReadError != "" {
			p.Coverage.Gapf("%s knows only what it has not yet saved, since it %s", answer.Replica,
				answer.Value.ReadError)
		}
	}
	views := p.Views
	if silence != nil {
		if cluster == nil {
			return nil, silence
		}
		stored, err := history.Load(ctx, cluster.ConfigMaps())
		if err != nil || stored.Revision == 0 {
			return nil, errors.Join(silence, err)
		}
		views = []history.View{{Now: time.Now(), Stored: stored}}
	}
	p.summarize(views, q)
	return p, nil
}

func (p *Period) summarize(views []history.View, q Question) {
	now := slices.MaxFunc(views, func(a, b history.View) int { return a.Now.Compare(b.Now) }).Now
	all, lost := history.Merge(now, views...)
	var folded bool
	p.Summary = all.Summarize(cmp.Or(q.Since, now.Add(-usualReach)), now, func(s history.Subject) bool {
		folded = folded || s.GitRepo == churn.Others && (q.Namespace != "" || q.Kind != "" && s.Kind == churn.Others)
		return (q.Namespace == "" || q.Namespace == s.Namespace) && (q.Kind == "" || churn.NamesKind(q.Kind, s.Kind))
	})

	covered := &p.Coverage
	covered.Span(p.Since, p.Until)
	if missing := p.Since.Sub(q.Since); !q.Since.IsZero() && missing >= time.Second {
		covered.Gapf("The history begins at %s, so it lacks the first %s of what was asked for.",
			printers.Time(p.Since), printers.Duration(missing))
	}
	if absences, length := p.In(history.Absent); len(absences) > 0 {
		covered.Gapf("No guard was running for %s, so the writes of that time passed uncounted: %s.",
			printers.Duration(length), spans(absences))
	}
	// A process that ends abruptly loses what it saw after its last save, which at the longest is this long before.
	const longestUnsaved = time.Hour
	lost = slices.DeleteFunc(lost, func(s history.Saver) bool { return s.At.Add(longestUnsaved).Before(p.Since) })
	if len(lost) > 0 {
		covered.Gapf("What was seen after the last save is missing for %s that ended abruptly or did not answer. "+
			"The latest such save was at %s.",
			printers.Count(len(lost), "replica"), printers.Time(lost[len(lost)-1].At))
	}
	if folded {
		covered.Gapf("To stay small, the history has summed its smallest rows under %s, "+
			"so the narrowed figures may be too low.", churn.Others)
	}
	p.Gaps = covered.Gaps
}

// spans names the latest first, since a long list is cut short.
func spans(periods []history.Run) string {
	var texts []string
	for _, period := range slices.Backward(periods) {
		texts = append(texts, printers.Time(period.Since)+" to "+printers.Time(period.Until))
	}
	return printers.Some(texts)
}
