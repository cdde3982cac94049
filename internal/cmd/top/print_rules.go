package top

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/cmd/source"
	"github.com/bundleguard/bundleguard/internal/cmd/source/sourceflags"
	"github.com/bundleguard/bundleguard/internal/printers"
)

func (f *RankingFlags) printRules(
	cmd *cobra.Command,
	q churn.Query,
	sources *sourceflags.Flags,
	from source.Source,
) error {
	if f.watch.on {
		return errors.New("-o rules prints one config, so it cannot be used with --watch")
	}
	if cmd.Flags().Changed("since") {
		return errors.New("-o rules needs each object's fields, which the history does not keep: " +
			"use --sample 60s in place of --since")
	}
	// This comes first, so that a missing right does not cost a whole sample.
	installed, err := sources.Installed(cmd.Context())
	if err != nil {
		return fmt.Errorf("cannot tell which entries of kinds are installed, which the output must keep: %w", err)
	}
	q.Order, q.Limit = churn.ByWritten, 0
	answer, err := from.Ask(cmd.Context(), source.Question{Query: q})
	if err != nil {
		return err
	}
	answer.GuardNamespace = cmp.Or(answer.GuardNamespace, sources.Guard.GuardNamespace)
	answer.NoQuota = answer.NoQuota || installed != nil && installed.NoQuota
	proposal := Rank(answer, q).Propose()
	proposal.Unknown = installed == nil
	if installed != nil {
		proposal.Installed = installed.Kinds
	}
	page := printers.NewPage(cmd.OutOrStdout())
	proposal.Print(page)
	return page.Err()
}
