package snapshots

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
	"github.com/bundleguard/bundleguard/internal/kube"
)

// NewCommand returns `bundleguard snapshots`.
func NewCommand() *cobra.Command {
	var (
		connection cmdutil.ConnectionFlags
		format     cmdutil.Output
		retention  int
	)
	cmd := &cobra.Command{
		Use:   "snapshots",
		Short: "List RKE2's or k3s's etcd snapshots, and print the commands that prune them",
		Long: `A bloated database is copied into every snapshot, on every node. This lists them all, by node and S3
folder, with totals and growth, and prints for each place a command that deletes the old ones by name,
with what it keeps. It deletes nothing, and needs no guard.`,
		Example: `  # What do the snapshots take up?
  bundleguard snapshots

  # How do I get down to two on each node?
  bundleguard snapshots --retention 2`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if retention < 1 {
				return errors.New("--retention must be 1 or more, so that a snapshot is left to restore from")
			}
			cluster, err := connection.Connect()
			if err != nil {
				return err
			}
			all, err := List(cmd.Context(), cluster)
			if err != nil {
				return err
			}
			release, err := cluster.Discovery.ServerVersion()
			if err != nil {
				return cluster.Explain(err, kube.Attempt{To: "read the cluster's version"})
			}
			return format.Print(cmd, Survey(all, retention, release.GitVersion))
		},
	}
	cmd.Flags().IntVar(&retention, "retention", 5, "how many snapshots of each name and node to keep in each place")
	format.AddTo(cmd)
	connection.AddTo(cmd)
	return cmd
}
