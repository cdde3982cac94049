package cli

import (
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/server"
)

func newServeCommand() *cobra.Command {
	options := server.Options{Overrides: config.Overrides{}}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the admission webhook",
		Long: `Run the admission webhook. The Helm chart does this for you.

It serves /mutate and /validate over TLS, writes the audit to stdout or a file, and logs to stderr.
On SIGTERM it finishes the reviews under way.`,
		Example: `  # With a certificate of your own, and no access to a cluster
  bundleguard serve --cert-dir ./certs --config config.yaml

  # Only record what it would do
  bundleguard serve --cert-dir ./certs --mode observe --audit-file audit.jsonl`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// Go would otherwise end the process when the reader of stdout goes away.
			signal.Ignore(syscall.SIGPIPE)
			return server.Run(cmd.Context(), options, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	options.AddFlags(cmd.Flags())
	durationVar(cmd.Flags(), &options.ShutdownDelay, "shutdown-delay", 0,
		"how long to go on serving after SIGTERM, while /readyz fails")
	durationVar(cmd.Flags(), &options.Cluster.CAOverlap, "ca-overlap", server.DefaultOverlap,
		"how long a new CA is in the caBundle before the guard serves from it")
	addOverrideFlags(cmd.Flags(), options.Overrides)
	return cmd
}
