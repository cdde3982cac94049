package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/diagnose/source"
	"github.com/bundleguard/bundleguard/internal/printers"
)

func newTopCommand() *cobra.Command {
	var (
		sources sourceFlags
		ranking rankingFlags
	)
	cmd := &cobra.Command{
		Use:   "top [KIND[/NAME]]",
		Short: "Rank objects by the bytes written to etcd, and name the cause",
		Long: `Ranks objects by the bytes written to etcd, with the writer, the field and the likely cause. With KIND/NAME it
explains one object. WRITTEN is what etcd would have stored with no guard, and AVOIDED the part that was kept out.

It asks every replica of the guard, through the API server. With --sample it needs no guard, only read access, and
finds the busy resources of any kind. With --snapshot it needs no cluster. With --since it reads the guard's history,
which outlives a restart, and ranks GitRepos, kinds or namespaces. With -o rules it prints the config that would
stop what it saw.`,
		Example: `  # Who is filling etcd?
  bundleguard top

  # The same with no guard installed, for any kind
  bundleguard top --sample 60s

  # Why is this Bundle rewritten, and what can be done?
  bundleguard top bundle/shop -n fleet-default

  # Which repository costs most right now?
  bundleguard top --group-by gitrepo --sort-by rate

  # What did each repository cost last week, and what did the guard save?
  bundleguard top --since 1w

  # Who wrote the history in a snapshot?
  bundleguard top --snapshot etcd-snapshot.zip

  # Which config would stop what the sample saw?
  bundleguard top --sample 60s -o rules

  # Keep a trace for a bug report
  bundleguard top --sample 5m --record trace.jsonl.gz`,
		Args:              cobra.MaximumNArgs(2),
		ValidArgsFunction: sources.guard.completeObjects,
		RunE:              func(cmd *cobra.Command, args []string) error { return ranking.run(cmd, args, &sources) },
	}
	ranking.addTo(cmd)
	ranking.watch.addTo(cmd)
	sources.addTo(cmd)
	return cmd
}

// completeObjects offers the objects that the guard has seen most of.
func (f *guardFlags) completeObjects(
	cmd *cobra.Command,
	args []string,
	typed string,
) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
	defer cancel()
	namespace, _ := cmd.Flags().GetString("namespace")
	answer, err := source.Guards{Replicas: f.replicas}.Ask(ctx,
		source.Question{Query: churn.Query{Namespace: namespace, Limit: 200}})
	if err != nil {
		return []string{
			"bundle/",
			"bundledeployment/",
		}, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
	}
	var refs []string
	for _, o := range answer.Churn.Objects {
		if ref := printers.Text(o.Ref()); strings.HasPrefix(ref, typed) && !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	return refs, cobra.ShellCompDirectiveNoFileComp
}
