package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/bundleguard/bundleguard/internal/admission/config"
	"github.com/bundleguard/bundleguard/internal/diagnose/check"
	"github.com/bundleguard/bundleguard/internal/diagnose/source"
	"github.com/bundleguard/bundleguard/internal/diagnose/top"
	"github.com/bundleguard/bundleguard/internal/record/churn"
	"github.com/bundleguard/bundleguard/internal/text/render"
)

func (f *rankingFlags) printRules(cmd *cobra.Command, q churn.Query, sources *sourceFlags, from source.Source) error {
	if f.watch.on {
		return errors.New("-o rules prints one config, so it cannot be used with --watch")
	}
	if cmd.Flags().Changed("since") {
		return errors.New("-o rules needs each object's fields, which the history does not keep: use --sample 60s in place of --since")
	}
	// This comes first, so that a missing right does not cost a whole sample.
	installed, err := sources.installed(cmd.Context())
	if err != nil {
		return fmt.Errorf("cannot tell which entries of kinds are installed, which the output must keep: %w", err)
	}
	q.Order, q.Limit = churn.ByWritten, 0
	answer, err := from.Ask(cmd.Context(), source.Question{Query: q})
	if err != nil {
		return err
	}
	proposal := top.Rank(answer, q).Propose(answer)
	if proposal.Unknown = installed == nil; installed != nil {
		proposal.Installed = installed.Declared
	}
	page := render.NewPage(cmd.OutOrStdout())
	proposal.Print(page)
	return page.Err()
}

// installed returns the config that --config names, or else the cluster's. It is nil where no cluster is asked.
func (f *sourceFlags) installed(ctx context.Context) (*config.Config, error) {
	if f.simulated.file != "" {
		return config.Load(f.simulated.file, nil)
	}
	if f.trace+f.snapshot != "" || len(f.guard.urls) > 0 {
		return nil, nil
	}
	cluster, err := f.guard.Connect()
	if err != nil {
		return nil, err
	}
	live, _, err := check.LiveConfig(ctx, cluster, nil)
	if apierrors.IsNotFound(err) {
		return config.Defaults(), nil
	}
	return live, err
}
