package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/bundleguard/bundleguard/internal/adminapi"
	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/diagnose/check"
	"github.com/bundleguard/bundleguard/internal/diagnose/source"
	"github.com/bundleguard/bundleguard/internal/diagnose/top"
	"github.com/bundleguard/bundleguard/internal/printers"
)

func (f *rankingFlags) printRules(cmd *cobra.Command, q churn.Query, sources *sourceFlags, from source.Source) error {
	if f.watch.on {
		return errors.New("-o rules prints one config, so it cannot be used with --watch")
	}
	if cmd.Flags().Changed("since") {
		return errors.New("-o rules needs each object's fields, which the history does not keep: " +
			"use --sample 60s in place of --since")
	}
	// This comes first, so that a missing right does not cost a whole sample.
	installed, known, err := sources.installed(cmd.Context())
	if err != nil {
		return fmt.Errorf("cannot tell which entries of kinds are installed, which the output must keep: %w", err)
	}
	q.Order, q.Limit = churn.ByWritten, 0
	answer, err := from.Ask(cmd.Context(), source.Question{Query: q})
	if err != nil {
		return err
	}
	proposal := top.Rank(answer, q).Propose(answer)
	proposal.Installed, proposal.Unknown = installed, !known
	page := printers.NewPage(cmd.OutOrStdout())
	proposal.Print(page)
	return page.Err()
}

// installed returns the entries of kinds in --config, or else those of the installed guard. A trace or a snapshot knows
// of none.
func (f *sourceFlags) installed(ctx context.Context) (entries []config.Declaration, known bool, err error) {
	var parsed *config.Config
	switch {
	case f.simulated.file != "":
		parsed, err = config.Load(f.simulated.file, nil)
	case f.trace+f.snapshot != "":
		return nil, false, nil
	case len(f.guard.urls) > 0:
		entries, err = declaredAt(ctx, f.guard.urls[0])
		return entries, true, err
	default:
		parsed, err = f.guard.liveConfig(ctx)
	}
	if err != nil || parsed == nil {
		return nil, false, err
	}
	return parsed.Declared, true, nil
}

// liveConfig gives the defaults for a cluster with no guard, and nil if it cannot tell whether there is one. If the
// guard is in another namespace than the flag says, it corrects the flag.
func (f *guardFlags) liveConfig(ctx context.Context) (*config.Config, error) {
	cluster, err := f.Connect()
	if err != nil {
		return nil, err
	}
	live, _, err := check.LiveConfig(ctx, cluster, nil)
	if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return live, err
	}
	switch namespace, hooksErr := cluster.RegisteredNamespace(ctx); {
	case namespace != "":
		f.GuardNamespace, cluster.GuardNamespace = namespace, namespace
		live, _, err = check.LiveConfig(ctx, cluster, nil)
		return live, err
	case apierrors.IsNotFound(err) && apierrors.IsNotFound(hooksErr):
		return config.Defaults(), nil
	case apierrors.IsNotFound(err):
		return nil, nil
	}
	return nil, err
}

func declaredAt(ctx context.Context, url string) (entries []config.Declaration, err error) {
	replica, err := adminapi.AtURL(url)
	if err != nil {
		return nil, err
	}
	status, err := replica.Status(ctx)
	for _, kind := range status.Kinds {
		entries = append(entries, kind.Entry)
	}
	return entries, err
}
