package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/diagnose/source"
	"github.com/bundleguard/bundleguard/internal/diagnose/top"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// rankingFlags shape the output that top and replay share.
type rankingFlags struct {
	namespaceFlags
	format          output
	groupBy, sortBy choice
	limit           int
	watch           watchFlags
}

func (f *rankingFlags) addTo(cmd *cobra.Command) {
	f.namespaceFlags.addTo(cmd)
	f.format.addTo(cmd, formatCSV, formatRules)
	f.groupBy.addTo(cmd, "group-by", "", "what a row is", words(churn.Groupings)...)
	f.sortBy.addTo(cmd, "sort-by", "", "what to rank by", words(churn.Orders)...)
	cmd.Flags().IntVar(&f.limit, "limit", 20, fmt.Sprintf("how many rows to show; 0 for all, up to %d", churn.MaxLimit))
}

func words[Word ~string](all []Word) (texts []string) {
	for _, word := range all {
		texts = append(texts, string(word))
	}
	return texts
}

// query takes nothing, KIND, KIND/NAME or KIND NAME.
func (f *rankingFlags) query(args []string) (churn.Query, error) {
	q := churn.Query{
		Namespace: f.selected(),
		Order:     churn.Order(f.sortBy.value),
		GroupBy:   churn.Grouping(f.groupBy.value),
		Limit:     f.limit,
	}
	if f.limit < 0 {
		return q, errors.New("--limit must be 0 or more")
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
	if err := f.watch.check(cmd); err != nil {
		return err
	}
	from, err := sources.pick(cmd)
	if err != nil {
		return err
	}
	if f.format.value == formatRules {
		return f.printRules(cmd, q, sources, from)
	}
	return f.watch.repeat(cmd, func(first bool) error {
		answer, err := from.Ask(cmd.Context(), source.Question{Query: q})
		if err != nil {
			return err
		}
		ranking := top.Rank(answer, q)
		if _, known := config.Defaults().Kinds.Find(q.Kind); q.Name != "" {
			ranking.Subject = strings.ToLower(q.Kind) + "/" + q.Name
		} else if q.Kind != "" && !known && len(ranking.Objects) == 0 {
			ranking.Notef("%q was taken for a kind. To ask about one object, write KIND/NAME, such as bundle/%s.",
				q.Kind, q.Kind)
		}
		return f.print(cmd, ranking, first)
	})
}

// print sets a ranking off from the one before it, if there was one.
func (f *rankingFlags) print(cmd *cobra.Command, ranking *top.Ranking, first bool) error {
	out := cmd.OutOrStdout()
	switch format := f.format.value; {
	case format == formatCSV:
		return printCSV(cmd, ranking, first)
	case format == formatJSON, !f.watch.on:
	case format == formatYAML:
		fmt.Fprintln(out, "---")
	case isTerminal(out):
		fmt.Fprint(out, clearScreen)
	case !first:
		fmt.Fprintln(out)
	}
	return f.format.print(cmd, ranking)
}

// printCSV says on stderr what the rows rest on, since a CSV has no place for that.
func printCSV(cmd *cobra.Command, ranking *top.Ranking, withHeader bool) error {
	notices := printers.NewPage(cmd.ErrOrStderr())
	ranking.PrintHead(notices)
	rows := ranking.CSV()
	if withHeader {
		ranking.PrintNotes(notices)
	} else {
		rows = rows[1:]
	}
	return printers.CSV(cmd.OutOrStdout(), rows...)
}
