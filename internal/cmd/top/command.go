package top

import (
	"github.com/spf13/cobra"

	"github.com/bundleguard/bundleguard/internal/cmd/source/sourceflags"
)

// NewCommand returns `bundleguard top`.
func NewCommand() *cobra.Command {
	var (
		sources sourceflags.Flags
		ranking RankingFlags
	)
	cmd := &cobra.Command{
		Use:   "top [KIND[/NAME]]",
		Short: "Rank objects by the bytes written to etcd, and name the cause",
		Long: `Ranks objects by the bytes written to etcd, with the writer, the field and the likely cause. With
KIND/NAME it explains one object. WRITTEN is what etcd would have stored with no guard, and AVOIDED the
part that was not stored.

It asks every replica of the guard, through the API server. With --sample it needs no guard, only read access, and
finds the busy resources of any kind. With --snapshot it needs no cluster. With --since it reads the guard's history,
which outlives a restart, and ranks GitRepos, kinds or namespaces. With -o rules it prints the config that would
stop what it saw.`,
		Example: `  # Who is filling etcd?
  bundleguard top

  # The same with no guard installed, for any kind
  bundleguard top --sample 60s

  # Is the guard holding this Bundle's status back? Why is it rewritten, and what can be done?
  bundleguard top bundle/shop -n fleet-default

  # Which repository costs most right now?
  bundleguard top --group-by gitrepo --sort-by rate

  # What did each repository cost last week, and what did the guard avoid?
  bundleguard top --since 1w

  # Who wrote the history in a snapshot?
  bundleguard top --snapshot etcd-snapshot.zip

  # Which config would stop what the sample saw?
  bundleguard top --sample 60s -o rules

  # Keep a trace for a bug report
  bundleguard top --sample 5m --record trace.jsonl.gz`,
		Args:              cobra.MaximumNArgs(2),
		ValidArgsFunction: sources.Guard.CompleteObjects,
		RunE:              func(cmd *cobra.Command, args []string) error { return ranking.Run(cmd, args, &sources) },
	}
	ranking.AddTo(cmd)
	ranking.watch.AddTo(cmd)
	sources.AddTo(cmd)
	return cmd
}
