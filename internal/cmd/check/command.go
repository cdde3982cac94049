package check

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
	"github.com/bundleguard/bundleguard/internal/input"
	"github.com/bundleguard/bundleguard/internal/printers"
)

const maxClusters = 1_000_000

type checkOptions struct {
	Options
	simulated cmdutil.ConfigFlags
	live      cmdutil.LiveFlags
	format    cmdutil.Output
	strict    bool
	maxStored string
}

// NewCommand returns `bundleguard check`.
func NewCommand() *cobra.Command {
	var o checkOptions
	cmd := &cobra.Command{
		Use:   "check [DIR|FILE...]",
		Short: "Say whether Bundles fit, and what a commit costs, before it merges",
		Long: `Says whether the guard or etcd would refuse a Bundle for its size, where its bytes are, and the ways
out. It needs no cluster. For a DIR it runs Fleet's CLI, which must be on PATH as fleet. A FILE is the
output of fleet apply -o - or kubectl get -o yaml|json; - or no argument reads standard input.

With --base it also lists what merging the working tree does to each Bundle, and with --clusters what
that stores in etcd.

It exits with 1 if an object is over the limit or the commit over --max-stored, and with --strict also on a warning.
It exits with 2 if a path is broken, after it has judged the others.`,
		Example: `  # For a pull request: what does merging it do, and store?
  bundleguard check --gitrepo shop.yaml --base origin/main --clusters 50 --config values.yaml

  # Does one folder fit?
  bundleguard check charts/shop -n fleet-default --config values.yaml

  # Against the policy that is in force in the cluster
  bundleguard check . -n fleet-default --live

  # What would a rollout to 500 clusters write?
  bundleguard check bundle.yaml --clusters 500

  # Which of the Bundles in the cluster are large?
  kubectl get bundles -A -o json | bundleguard check - --strict`,
		RunE: o.run,
	}
	flags := cmd.Flags()
	o.simulated.AddFileTo(cmd)
	cmdutil.AddOverrideFlag(flags, o.simulated.Overrides, "size-limit", "size.limit", "a quantity such as 1.25Mi")
	cmdutil.AddOverrideFlag(flags, o.simulated.Overrides, "size-warn", "size.warn", "a quantity such as 768Ki")
	flags.IntVar(&o.Clusters, "clusters", 0,
		"estimate what a rollout to `N` clusters stores; with --base, what the whole commit does")
	flags.StringVar(&o.Base, "base", "", "compare the working tree with this Git `REVISION`")
	flags.StringVar(&o.maxStored, "max-stored", "",
		"exit with 1 if the commit would store more than this `SIZE` with the config; needs --base and --clusters")
	flags.BoolVar(&o.strict, "strict", false, "exit with 1 on a warning too")
	flags.StringVarP(&o.Namespace, "namespace", "n", "", "namespace of the GitRepo, "+
		"where the Bundles would be created (default: the one that each names, or fleet-local)")
	flags.StringVar(&o.GitRepo, "gitrepo", "",
		"the GitRepo's manifest, for its name, namespace and paths; or only its name (`FILE|NAME`)")
	flags.StringVar(&o.Writer, "writer", "", "the `USER` who would create them, for exemptions")
	o.live.AddTo(cmd)
	o.format.AddTo(cmd, cmdutil.FormatMarkdown)
	cmd.MarkFlagsMutuallyExclusive("config", "live")
	return cmd
}

func (o *checkOptions) run(cmd *cobra.Command, names []string) (err error) {
	if err := o.readFlags(cmd); err != nil {
		return err
	}
	switch {
	case len(names) > 0, o.GitRepoFile != "":
	case o.Base != "":
		names = []string{"."}
	default:
		if stdin, ok := cmd.InOrStdin().(*os.File); ok && term.IsTerminal(int(stdin.Fd())) {
			return errors.New("name a directory or a file, as in `bundleguard check .`, or pipe a Bundle in")
		}
		names = []string{input.Stdin}
	}
	if o.live.On {
		o.Config, _, err = o.live.Load(cmd, o.simulated.Overrides)
	} else {
		o.Config, err = o.simulated.Load()
	}
	if err != nil {
		return err
	}

	result, err := Run(cmd.Context(), names, cmd.InOrStdin(), o.Options)
	if err != nil {
		return err
	}
	if o.format.Value == cmdutil.FormatMarkdown {
		err = result.Markdown(cmd.OutOrStdout())
	} else {
		err = o.format.Print(cmd, result)
	}
	return cmp.Or(err, o.outcome(result))
}

func (o *checkOptions) readFlags(cmd *cobra.Command) error {
	if cmd.Flags().Changed("clusters") && (o.Clusters < 1 || o.Clusters > maxClusters) {
		return fmt.Errorf("--clusters takes a number from 1 to %d", maxClusters)
	}
	// In CI, a variable that is not set must not turn the comparison off.
	if cmd.Flags().Changed("base") && o.Base == "" {
		return errors.New("--base takes a Git revision, such as origin/main")
	}
	if cmd.Flags().Changed("max-stored") {
		limit, err := printers.ParseBytes(o.maxStored)
		if err != nil {
			return fmt.Errorf("--max-stored: %w", err)
		}
		o.MaxStored = &limit
		if o.Base == "" || o.Clusters == 0 {
			return errors.New("--max-stored needs --base and --clusters, " +
				"which say what the commit changes and how far it goes")
		}
	}
	if namesFile(o.GitRepo) {
		o.GitRepoFile, o.GitRepo = o.GitRepo, ""
	}
	return nil
}

// namesFile tells a manifest from a GitRepo's name. A file that is missing must get an error, and not pass for a name.
func namesFile(word string) bool {
	info, err := os.Stat(word)
	exists := err == nil && !info.IsDir()
	return exists || word == input.Stdin || strings.ContainsAny(word, `/\`) ||
		slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(word))
}

// outcome decides the exit code, once all verdicts are printed.
func (o *checkOptions) outcome(result *Result) error {
	if i := slices.IndexFunc(result.Paths, func(path Path) bool { return path.Verdict == Broken }); i >= 0 {
		return fmt.Errorf("%s could not be checked: %s", printers.Count(result.Count(Broken), "path"),
			result.Paths[i].Reason)
	}
	warnings := result.Count(Large) + result.Count(Unstable)
	if result.Count(TooLarge) > 0 || o.strict && warnings > 0 ||
		result.Merge != nil && result.Merge.Stores.OverLimit() {
		return cmdutil.ErrFindings
	}
	return nil
}
