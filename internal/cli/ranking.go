package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bundleguard/bundleguard/internal/diagnose/source"
	"github.com/bundleguard/bundleguard/internal/diagnose/top"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/record/churn"
)

// rankingFlags shape the output that top and replay share.
type rankingFlags struct {
	namespaceFlags
	format          output
	groupBy, sortBy choice
	limit           int
}

func (f *rankingFlags) addTo(cmd *cobra.Command) {
	f.namespaceFlags.addTo(cmd)
	f.format.addTo(cmd)
	f.groupBy.addTo(cmd, "group-by", "", "what a row is", string(top.ByObject), string(top.ByWriter), string(top.ByGitRepo))
	var orders []string
	for _, order := range churn.Orders {
		orders = append(orders, string(order))
	}
	f.sortBy.addTo(cmd, "sort-by", "", "what to rank by", orders...)
	cmd.Flags().IntVar(&f.limit, "limit", 20, fmt.Sprintf("how many rows to show; 0 for all, up to %d", churn.MaxLimit))
}

// query takes nothing, KIND, KIND/NAME or KIND NAME.
func (f *rankingFlags) query(args []string) (churn.Query, error) {
	q := churn.Query{Namespace: f.selected(), Order: churn.Order(f.sortBy.value), Limit: f.limit}
	if f.limit < 0 {
		return q, errors.New("--limit must be 0 or more")
	}
	if top.Grouping(f.groupBy.value) != top.ByObject && f.limit > 0 {
		q.Limit = min(churn.MaxLimit, max(500, f.limit)) // Enough to say how many groups the limit hides.
	}
	if len(args) == 0 {
		return q, nil
	}
	ref, err := parseRef(strings.Join(args, "/"))
	q.Kind, q.Name, q.Namespace = ref.kind, ref.name, cmp.Or(ref.namespace, q.Namespace)
	return q, err
}

func (f *rankingFlags) run(cmd *cobra.Command, args []string, sources *sourceFlags) error {
	q, err := f.query(args)
	if err != nil {
		return err
	}
	from, err := sources.pick(cmd)
	if err != nil {
		return err
	}
	answer, err := from.Ask(cmd.Context(), source.Question{Query: q})
	if err != nil {
		return err
	}
	ranking := top.Rank(answer, top.Grouping(f.groupBy.value), f.limit)
	if q.Name != "" {
		ranking.Subject = strings.ToLower(q.Kind) + "/" + q.Name
	} else if q.Kind != "" && !fleet.Known.Get(fleet.Group, q.Kind).Guarded() && len(ranking.Objects) == 0 {
		ranking.Notef("%q was taken for a kind. To ask about one object, write KIND/NAME, such as bundle/%s.", q.Kind, q.Kind)
	}
	return f.format.print(cmd, ranking)
}
