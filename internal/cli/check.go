package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/bundleguard/bundleguard/internal/diagnose/check"
	"github.com/bundleguard/bundleguard/internal/text/input"
	"github.com/bundleguard/bundleguard/internal/text/manifest"
	"github.com/bundleguard/bundleguard/internal/text/render"
)

const maxClusters = 1_000_000

type checkOptions struct {
	check.Options
	simulated configFlags
	format    output
	strict    bool
}

func newCheckCommand() *cobra.Command {
	var o checkOptions
	cmd := &cobra.Command{
		Use:   "check [FILE...]",
		Short: "Give the size verdict on Bundles before they are pushed",
		Long: `Says whether the guard would refuse a Bundle for its size, which files are the largest, and the ways out. It needs
no cluster. A FILE is the output of fleet apply -o - or kubectl get -o yaml|json; - or no FILE reads standard input.

It exits with 1 if an object is over the limit, and with --strict also if one is large enough for a warning.`,
		Example: `  # In CI, before the push
  fleet apply -o - shop ./charts/shop | bundleguard check -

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
	flags.StringVarP(&o.Namespace, "namespace", "n", "fleet-local", "namespace of the objects that name none")
	flags.StringVar(&o.Writer, "writer", "", "the `USER` who would create them, for exemptions")
	o.format.addTo(cmd)
	return cmd
}

func (o *checkOptions) run(cmd *cobra.Command, names []string) (err error) {
	if cmd.Flags().Changed("clusters") && (o.Clusters < 1 || o.Clusters > maxClusters) {
		return fmt.Errorf("--clusters takes a number from 1 to %d", maxClusters)
	}
	if len(names) == 0 {
		if stdin, ok := cmd.InOrStdin().(*os.File); ok && term.IsTerminal(int(stdin.Fd())) {
			return errors.New("name a file, or pipe one in: fleet apply -o - NAME DIR | bundleguard check -")
		}
		names = []string{input.Stdin}
	}
	if o.Config, err = o.simulated.load(); err != nil {
		return err
	}

	var (
		result check.Result
		read   []string
	)
	for _, name := range names {
		source, err := o.checkFile(cmd, name, &result)
		if err != nil {
			return err
		}
		read = append(read, source)
	}
	if len(result.Objects) == 0 {
		// In CI, an empty pipe from a command that failed must not pass.
		return fmt.Errorf("found no Bundle in %s, and %s of other kinds: pass the output of `fleet apply -o -` or `kubectl get bundles -o yaml`",
			render.List(read), render.Count(result.Skipped, "object"))
	}
	if err := o.format.print(cmd, &result); err != nil {
		return err
	}
	if result.Count(check.TooLarge) > 0 || o.strict && result.Count(check.Large) > 0 {
		return errFindings
	}
	return nil
}

func (o *checkOptions) checkFile(cmd *cobra.Command, name string, result *check.Result) (source string, err error) {
	file, err := input.Open(name, cmd.InOrStdin())
	if err != nil {
		return "", err
	}
	defer file.Close()
	objects, err := manifest.Read(file)
	for _, object := range objects {
		if err == nil {
			err = result.Add(file.Name, object, o.Options)
		}
	}
	return file.Name, err
}
