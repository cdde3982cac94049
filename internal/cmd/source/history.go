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
	switch {
	case !question.Rejections:
	case len(found.Views) == 0:
		answer.Coverage.Gapf("No guard answers, so the refused objects are counted and not named.")
	default:
		// These outlive a restart, as the history does.
		err = answer.addRejections(
			ctx,
			replicas,
			audit.Filter{
				Since:     found.Since,
				Namespace: question.Namespace,
				Rules:     []admission.Rule{admission.RuleSizeLimit},
			},
		)
	}
	return answer, err
}

func statsOf(s *guardhistory.Period, query churn.Query) churn.Stats {
	perSecond := func(bytes int64) float64 { return float64(bytes) / max(s.Length(), time.Second).Seconds() }
	// Merging adds up the groups of one name and ranks them.
	rows := churn.Stats{Totals: s.Totals, Rates: churn.Rates{
		WrittenRate: perSecond(s.WrittenBytes), StoredRate: perSecond(s.StoredBytes),
		AvoidedRate: perSecond(s.AvoidedBytes), AvoidableRate: perSecond(s.AvoidableBytes),
	}}
	for _, row := range s.Rows {
		named := func(name string) churn.Group {
			return churn.Group{
				Name: name, Writes: row.Writes, WrittenBytes: row.WrittenBytes,
				WrittenRate: perSecond(row.WrittenBytes),
				Savings:     row.Savings(),
			}
		}
		if row.GitRepo == churn.Others {
			row.Namespace = churn.Others
		}
		rows.GitRepos, rows.Kinds, rows.Groups = append(rows.GitRepos, named(row.GitRepo)),
			append(rows.Kinds, named(row.Kind)), append(rows.Groups, named(row.Namespace))
	}
	query.Limit = 0
	stats := churn.Merge(query, rows)
	stats.Since, stats.Until, stats.Timeline = s.Since, s.Until, s.Timeline
	return stats
}
