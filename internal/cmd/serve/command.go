// Package serve is `bundleguard serve`, which runs the webhook.
package serve

import (
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/server"
)

// NewCommand returns `bundleguard serve`.
func NewCommand() *cobra.Command {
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
	addFlags(cmd.Flags(), &options)
	return cmd
}
