package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bundleguard/bundleguard/internal/diagnose/coverage"
	"github.com/bundleguard/bundleguard/internal/diagnose/top"
	"github.com/bundleguard/bundleguard/internal/record/churn"
	"github.com/bundleguard/bundleguard/internal/server/admin"
	"github.com/bundleguard/bundleguard/internal/text/render"
)

type topOptions struct {
	guard     guardFlags
	sample    sampleFlags
	simulated configFlags
	ranking   rankingFlags
}

func newTopCommand() *cobra.Command {
	var o topOptions
	cmd := &cobra.Command{
		Use:   "top [KIND[/NAME]]",
		Short: "Rank objects by the bytes written to etcd, and name the cause",
		Long: `Ranks objects by the bytes written to etcd, with the writer, the field and the likely cause. With KIND/NAME it
explains one object. WRITTEN is what etcd would have stored with no guard, and AVOIDED the part that was kept out.

It asks every replica of the guard, through the API server. With --sample it needs no guard, only read access.`,
		Example: `  # Who is filling etcd?
  bundleguard top

  # The same with no guard installed
  bundleguard top --sample 60s

  # Why is this Bundle rewritten, and what can be done?
  bundleguard top bundle/shop -n fleet-default

  # Which repository costs most right now?
  bundleguard top --group-by gitrepo --sort-by rate

  # Is it Fleet at all?
  bundleguard top --sample 60s --resource bundles,secrets,configmaps,leases,events`,
		Args:              cobra.MaximumNArgs(2),
		ValidArgsFunction: o.guard.completeObjects,
		RunE:              o.run,
	}
	o.ranking.addTo(cmd)
	o.sample.addTo(cmd)
	o.simulated.addTo(cmd)
	o.guard.addTo(cmd)
	return cmd
}

func (o *topOptions) run(cmd *cobra.Command, args []string) error {
	query, err := o.ranking.query(args)
	if err != nil {
		return err
	}
	sampling, err := o.sample.wanted(cmd)
	if err != nil {
		return err
	}
	if sampling {
		guard, covered, err := o.sample.take(cmd, &o.guard.Flags, &o.simulated, query.Namespace)
		if err != nil {
			return err
		}
		return o.ranking.print(cmd, query, guard.Snapshot(query), covered)
	}

	if err := refuseConfigFlags(cmd, "--sample"); err != nil {
		return err
	}
	snapshot, covered, err := o.guard.churn(cmd.Context(), query)
	if err != nil {
		return err
	}
	return o.ranking.print(cmd, query, snapshot, covered)
}

func (f *guardFlags) churn(ctx context.Context, query churn.Query) (churn.Snapshot, coverage.Coverage, error) {
	replicas, err := f.replicas(ctx)
	if err != nil {
		return churn.Snapshot{}, coverage.Coverage{}, err
	}
	defer admin.CloseAll(replicas)
	return top.FromGuards(ctx, replicas, query)
}

// completeObjects offers the objects that the guard has seen most of.
func (f *guardFlags) completeObjects(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
	defer cancel()
	namespace, _ := cmd.Flags().GetString("namespace")
	snapshot, _, err := f.churn(ctx, churn.Query{Namespace: namespace, Limit: 200})
	if err != nil {
		return []string{"bundle/", "bundledeployment/"}, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
	}
	var refs []string
	for _, o := range snapshot.Objects {
		if ref := render.Text(o.Ref()); strings.HasPrefix(ref, typed) && !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	return refs, cobra.ShellCompDirectiveNoFileComp
}
