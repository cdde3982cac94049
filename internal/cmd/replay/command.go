// Package replay is `bundleguard replay`, which prints for a trace what top prints for a guard.
package replay

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/bundleguard/bundleguard/internal/cmd/source/sourceflags"
	"github.com/bundleguard/bundleguard/internal/cmd/top"
)

// NewCommand returns `bundleguard replay`.
func NewCommand() *cobra.Command {
	var (
		sources sourceflags.Flags
		ranking top.RankingFlags
	)
	cmd := &cobra.Command{
		Use:   "replay TRACE [KIND[/NAME]]",
		Short: "Estimate what a config would have done to recorded traffic",
		Long: `Takes recorded writes through the guard's policy, on the trace's own clock, and prints what top would
have.

A trace holds {"time": RFC 3339, "review": AdmissionReview} or bare AdmissionReviews, one after another, and may be
gzipped. - reads standard input. One review may take up to 32 MiB, and the trace 16 GiB, unpacked.

The result is an estimate, since the writers would have reacted to the guard.`,
		Example: `  # What would the default config have avoided?
  bundleguard replay trace.jsonl.gz

  # And this one, with no-op writes refused?
  bundleguard replay trace.jsonl.gz --config config.yaml --noop-action reject

  # Print the rules that would stop what the trace shows, and try them on it
  bundleguard replay trace.jsonl.gz -o rules > rules.yaml
  bundleguard replay trace.jsonl.gz --config rules.yaml

  # Explain one object
  bundleguard replay trace.jsonl.gz bundle/shop`,
		Args: cobra.MaximumNArgs(3),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 || args[0] == "" {
				return errors.New("name a trace file, or - for standard input")
			}
			sources.Trace = args[0]
			return ranking.Run(cmd, args[1:], &sources)
		},
	}
	ranking.AddTo(cmd)
	sources.Simulated.AddTo(cmd)
	return cmd
}
