// Package guardhistory reads the guard's history for a command, and says what it covers and what it shows.
package guardhistory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	// Guard has the config in force, and is nil if no replica answered.
	Guard *adminapi.Status `json:"-"`
	// Merged is the whole history, of which Summary is a part.
	Merged history.Merged `json:"-"`

	question Question
}

// Ask sums what the replicas know. If none of them answers, it reads what they last stored in the cluster, which may be
// nil.
func Ask(ctx context.Context, replicas []*adminapi.Replica, cluster *kube.Cluster, q Question) (*Period, error) {
	answers, silence := adminapi.AskAll(replicas,
		func(r *adminapi.Replica) (history.View, error) { return r.History(ctx) })
	if len(replicas) == 0 {
		silence = adminapi.ErrNoGuard
	}
	p := &Period{Coverage: coverage.New(coverage.History), question: q}
	var answering []*adminapi.Replica
	for i, answer := range answers {
		if answer.Err != nil {
			p.Coverage.Silent(answer.Replica, answer.Err)
			continue
		}
		answering, p.Views = append(answering, replicas[i]), append(p.Views, answer.Value)
		p.Coverage.Replicas = append(p.Coverage.Replicas, coverage.Replica{Name: answer.Replica, Answered: true})
		if answer.Value.ReadError != "" {
			p.Coverage.Gapf("%s knows only what it has not yet saved, since it %s", answer.Replica,
				answer.Value.ReadError)
		}
	}
	p.Guard = adminapi.AnyStatus(ctx, answering)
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
	p.summarize(views)
	return p, nil
}

func (p *Period) summarize(views []history.View) {
	q, now := p.question, slices.MaxFunc(views, func(a, b history.View) int { return a.Now.Compare(b.Now) }).Now
	asked := cmp.Or(q.Since, now.Add(-usualReach))
	p.Merged = history.Merge(now, views...)
	p.Summary = p.Merged.Summarize(asked, now, func(s history.Subject) bool {
		return (q.Namespace == "" || q.Namespace == s.Namespace) && (q.Kind == "" || churn.NamesKind(q.Kind, s.Kind))
	})
	if p.Since.Before(asked) {
		asked = p.Since
	}

	covered := &p.Coverage
	covered.Span(p.Since, p.Until)
	if !q.Since.IsZero() && p.Since.Sub(q.Since) >= time.Second {
		covered.Gapf("The history begins at %s, so it lacks the first %s of what was asked for.",
			printers.Time(p.Since), printers.Duration(p.Since.Sub(q.Since)))
	}
	if asked.Before(p.Merged.LostUntil) {
		covered.Gapf("The ConfigMap %s was found damaged or deleted at %s, so earlier writes may be missing.",
			history.ConfigMapName, printers.Time(p.Merged.LostUntil))
	}
	absences, length := p.In(history.Absent)
	if len(absences) > 0 {
		covered.Gapf("No guard was running for %s, so the writes of that time passed uncounted: %s.",
			printers.Duration(length), spans(absences))
	}
	p.NoteKilled(covered, p.Since)
	if p.totalsMayLack() > 0 {
		covered.Gapf("To stay small, the history has summed its smallest rows under %s, so the narrowed figures "+
			"may be too low by up to %s.", churn.Others, printers.Bytes(p.totalsMayLack()))
	}
	for _, view := range views {
		if view.SetAside != "" {
			covered.Notef("%s", SetAsideSentence(history.ConfigMapName, view.SetAside))
			break
		}
	}
	p.Gaps = covered.Gaps
}

// NoteKilled adds a gap if a replica may have been killed at that time or later.
func (p *Period) NoteKilled(covered *coverage.Coverage, since time.Time) {
	killed := p.Merged.KilledSince(since)
	if len(killed) > 0 {
		covered.Gapf("What was seen after the last save is missing for %s that ended abruptly or did not answer. "+
			"The latest such save was at %s.",
			printers.Count(len(killed), "replica"), printers.Time(killed[len(killed)-1].At))
	}
}

// SetAsideSentence says where damaged data is.
func SetAsideSentence(configMap, key string) string {
	return fmt.Sprintf("Damaged data was set aside under the key %s of the ConfigMap %s. Remove that key once "+
		"nobody needs it.", key, configMap)
}

// spans names the latest first, since a long list is cut short.
func spans(periods []history.Run) string {
	var texts []string
	for _, period := range slices.Backward(periods) {
		texts = append(texts, printers.Time(period.Since)+" to "+printers.Time(period.Until))
	}
	return printers.Some(texts)
}
