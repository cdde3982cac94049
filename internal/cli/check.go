package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/bundleguard/bundleguard/internal/diagnose/check"
	"github.com/bundleguard/bundleguard/internal/text/input"
)

const maxClusters = 1_000_000

type checkOptions struct {
	check.Options
	simulated configFlags
	live      liveConfig
	format    output
	strict    bool
}

func newCheckCommand() *cobra.Command {
	var o checkOptions
	cmd := &cobra.Command{
		Use:   "check [DIR|FILE...]",
		Short: "Give the size verdict on Bundles before they are pushed",
		Long: `Says whether the guard or etcd would refuse a Bundle for its size, where its bytes are, and the ways out. It needs no
cluster. For a DIR it runs Fleet's CLI, which must be on PATH as fleet. A FILE is the output of fleet apply -o - or
kubectl get -o yaml|json; - or no argument reads standard input.

It exits with 1 if an object is over the limit, and with --strict also if one is large enough for a warning.`,
		Example: `  # In CI, before the push
  bundleguard check charts/shop -n fleet-default --config guard-values.yaml

  # Against the policy that is in force in the cluster
  bundleguard check . -n fleet-default --live

  # What would a rollout to 500 clusters write?
  bundleguard check bundle.yaml --clusters 500

  # Which of the Bundles in the cluster are large?
  kubectl get bundles -A -o json | bundleguard check - --strict`,
		RunE: o.run,
	}
	flags := cmd.Flags()
	o.simulated.addFileTo(cmd)
	addOverrideFlag(flags, o.simulated.overrides, "size-limit", "size.limit", "a quantity such as 1.25Mi")
	addOverrideFlag(flags, o.simulated.overrides, "size-warn", "size.warn", "a quantity such as 768Ki")
	flags.IntVar(&o.Clusters, "clusters", 0, "estimate what one rollout to `N` clusters writes")
	flags.BoolVar(&o.strict, "strict", false, "exit with 1 on a warning too")
	flags.StringVarP(&o.Namespace, "namespace", "n", "", "namespace of the GitRepo, where the Bundles would be created (default: the one that each names, or fleet-local)")
	flags.StringVar(&o.GitRepo, "gitrepo", "", "`NAME` of the GitRepo, after which the Bundles of a DIR are named and labelled")
	flags.StringVar(&o.Writer, "writer", "", "the `USER` who would create them, for exemptions")
	o.live.addTo(cmd)
	o.format.addTo(cmd)
	cmd.MarkFlagsMutuallyExclusive("config", "live")
	return cmd
}

func (o *checkOptions) run(cmd *cobra.Command, names []string) (err error) {
	if cmd.Flags().Changed("clusters") && (o.Clusters < 1 || o.Clusters > maxClusters) {
		return fmt.Errorf("--clusters takes a number from 1 to %d", maxClusters)
	}
	if len(names) == 0 {
		if stdin, ok := cmd.InOrStdin().(*os.File); ok && term.IsTerminal(int(stdin.Fd())) {
			return errors.New("name a directory or a file, as in `bundleguard check .`, or pipe a Bundle in")
		}
		names = []string{input.Stdin}
	}
	if o.live.on {
		o.Config, _, err = o.live.load(cmd, o.simulated.overrides)
	} else {
		o.Config, err = o.simulated.load()
	}
	if err != nil {
		return err
	}

	result, err := check.Run(cmd.Context(), names, cmd.InOrStdin(), o.Options)
	if err != nil {
		return err
	}
	return o.format.conclude(cmd, result, result.Count(check.TooLarge) > 0 || o.strict && result.Count(check.Large) > 0)
}
