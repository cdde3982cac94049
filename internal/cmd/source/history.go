package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bundleguard/bundleguard/internal/adminapi"
	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/cmd/source/guardhistory"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// History is the guard's history from some time on. It knows of GitRepos, kinds and namespaces, and of no single
// object.
type History struct {
	Guards
	Since time.Time
}

// Ask works with no guard running too, from what the last one stored.
func (h History) Ask(ctx context.Context, question Question) (*Answer, error) {
	const instead = "; leave --since out to ask what the running guard has seen"
	switch question.GroupBy {
	case churn.ByWriter, churn.ByOwner, churn.ByBundle:
		return nil, fmt.Errorf("the history is kept by gitrepo, kind and namespace, and not by %s%s", question.GroupBy,
			instead)
	}
	if question.Order == churn.BySize {
		return nil, errors.New("the history knows of no object's size" + instead)
	}
	if question.Name != "" {
		return nil, errors.New("the history knows of no single object" + instead)
	}
	replicas, missing := h.Replicas(ctx)
	if missing != nil && !errors.Is(missing, adminapi.ErrNoGuard) {
		return nil, missing
	}
	defer adminapi.CloseAll(replicas)
	found, err := guardhistory.Ask(ctx, replicas, h.Cluster,
		guardhistory.Question{Since: h.Since, Namespace: question.Namespace, Kind: question.Kind})
	if err != nil {
		return nil, cmp.Or(missing, err)
	}

	answer := &Answer{Churn: statsOf(found, question.Query), Coverage: found.Coverage, History: found}
	answer.Guard = found.Guard
	by := question.GroupBy
	if by == "" || by == churn.ByObject {
		by = churn.ByGitRepo
	}
	answer.noteLowGroups(by)
	switch {
	case !question.Rejections:
	case len(found.Views) == 0:
		answer.Coverage.Gapf("No guard answers, so the refused objects are counted and not named.")
	default:
		// These outlive a restart, as the history does.
		err = answer.addRejections(ctx, replicas, audit.Filter{
			Since: found.Since, Namespace: question.Namespace, Rules: []admission.Rule{admission.RuleSizeLimit},
		})
	}
	return answer, err
}

func statsOf(p *guardhistory.Period, query churn.Query) churn.Stats {
	return churn.Stats{
		Since: p.Since, Until: p.Until, Totals: p.Totals, Timeline: p.Timeline,
		Rates: churn.Rates{
			WrittenRate: p.Rate(p.WrittenBytes), StoredRate: p.Rate(p.StoredBytes),
			AvoidedRate: p.Rate(p.AvoidedBytes), AvoidableRate: p.Rate(p.AvoidableBytes),
		},
		GitRepos: p.Groups(churn.ByGitRepo, query.Order), Kinds: p.Groups(churn.ByKind, query.Order),
		Groups: p.Groups(churn.ByNamespace, query.Order),
	}
}

// noteLowGroups adds a gap if some groups lack writes that were folded into churn.Others.
func (a *Answer) noteLowGroups(by churn.Grouping) {
	var most int64
	for _, g := range a.Churn.GroupsBy(by) {
		most = max(most, g.MayLackBytes)
	}
	if most > 0 {
		a.Coverage.Gapf("The smallest writes are summed under %s, so a row may be too low by up to %s written.",
			churn.Others, printers.Bytes(most))
	}
}
