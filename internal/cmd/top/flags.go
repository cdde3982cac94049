package top

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
	"github.com/bundleguard/bundleguard/internal/cmd/source"
	"github.com/bundleguard/bundleguard/internal/cmd/source/sourceflags"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// RankingFlags shape the output that top and replay share.
type RankingFlags struct {
	cmdutil.NamespaceFlags
	format          cmdutil.Output
	groupBy, sortBy cmdutil.Choice
	limit           int
	watch           watchFlags
}

// AddTo adds all but --watch, which only top has.
func (f *RankingFlags) AddTo(cmd *cobra.Command) {
	f.NamespaceFlags.AddTo(cmd)
	f.format.AddTo(cmd, cmdutil.FormatCSV, cmdutil.FormatRules)
	f.groupBy.AddTo(cmd, "group-by", "", "what a row is", cmdutil.Strings(churn.Groupings)...)
	f.sortBy.AddTo(cmd, "sort-by", "", "what to rank by", cmdutil.Strings(churn.Orders)...)
	cmd.Flags().IntVar(&f.limit, "limit", 20, fmt.Sprintf("how many rows to show; 0 for all, up to %d", churn.MaxLimit))
}

// query takes nothing, KIND, KIND/NAME or KIND NAME.
func (f *RankingFlags) query(args []string) (churn.Query, error) {
	q := churn.Query{
		Namespace: f.Selected(),
		Order:     churn.Order(f.sortBy.Value),
		GroupBy:   churn.Grouping(f.groupBy.Value),
		Limit:     f.limit,
	}
	if f.limit < 0 {
		return q, errors.New("--limit must be 0 or more")
	}
	if len(args) == 0 {
		return q, nil
	}
	ref, err := cmdutil.ParseRef(strings.Join(args, "/"))
	q.Kind, q.Name, q.Namespace = ref.Kind, ref.Name, cmp.Or(ref.Namespace, q.Namespace)
	return q, err
}

// Run asks a source, and prints the ranking.
func (f *RankingFlags) Run(cmd *cobra.Command, args []string, sources *sourceflags.Flags) error {
	q, err := f.query(args)
	if err != nil {
		return err
	}
	if err := f.watch.check(cmd); err != nil {
		return err
	}
	from, err := sources.Source(cmd)
	if err != nil {
		return err
	}
	if f.format.Value == cmdutil.FormatRules {
		return f.printRules(cmd, q, sources, from)
	}
	return f.watch.repeat(cmd, func(first bool) error {
		answer, err := from.Ask(cmd.Context(), source.Question{Query: q})
		if err != nil {
			return err
		}
		ranking := Rank(answer, q)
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
func (f *RankingFlags) print(cmd *cobra.Command, ranking *Ranking, first bool) error {
	out := cmd.OutOrStdout()
	switch format := f.format.Value; {
	case format == cmdutil.FormatCSV:
		return printCSV(cmd, ranking, first)
	case format == cmdutil.FormatJSON, !f.watch.on:
	case format == cmdutil.FormatYAML:
		fmt.Fprintln(out, "---")
	case cmdutil.IsTerminal(out):
		fmt.Fprint(out, clearScreen)
	case !first:
		fmt.Fprintln(out)
	}
	return f.format.Print(cmd, ranking)
}

// printCSV says on stderr what the rows rest on, since a CSV has no place for that.
func printCSV(cmd *cobra.Command, ranking *Ranking, withHeader bool) error {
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
