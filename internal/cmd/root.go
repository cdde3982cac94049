// Package cmd is the root command. Each subcommand has a package below, with its flags, work, printing and tests.
package cmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/bundleguard/bundleguard/internal/cmd/audit"
	"github.com/bundleguard/bundleguard/internal/cmd/check"
	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
	"github.com/bundleguard/bundleguard/internal/cmd/pause"
	"github.com/bundleguard/bundleguard/internal/cmd/replay"
	"github.com/bundleguard/bundleguard/internal/cmd/report"
	"github.com/bundleguard/bundleguard/internal/cmd/serve"
	"github.com/bundleguard/bundleguard/internal/cmd/snapshots"
	"github.com/bundleguard/bundleguard/internal/cmd/status"
	"github.com/bundleguard/bundleguard/internal/cmd/top"
	"github.com/bundleguard/bundleguard/internal/cmd/usage"
	"github.com/bundleguard/bundleguard/internal/cmd/validate"
	"github.com/bundleguard/bundleguard/internal/printers"
	"github.com/bundleguard/bundleguard/internal/version"
)

const rootHelp = `bundleguard keeps Rancher Fleet's rewrites from filling etcd, and says who is writing what.

Exit codes: 0 fine, 1 findings (check, status, validate --strict), 2 could not run.`

const rootExamples = `  # What does etcd hold? This needs no guard, only read access.
  bundleguard usage

  # Who is writing to it? Nor does this.
  bundleguard top --sample 60s

  # Is the installed guard being called, and how full is etcd?
  bundleguard status`

// Run runs the command line in argv, whose first element is the program's name, and returns its exit code.
func Run(ctx context.Context, argv []string, in io.Reader, out, errOut io.Writer) int {
	root := &cobra.Command{
		Use:           "bundleguard",
		Short:         "Keep Rancher Fleet's rewrites from filling etcd",
		Long:          rootHelp,
		Example:       rootExamples,
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("bundleguard {{.Version}}\n")
	// Left to cobra it would take -v, which in kubectl is verbosity.
	root.Flags().Bool("version", false, "print the version")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.AddCommand(serve.NewCommand())
	root.AddCommand(status.NewCommand(), usage.NewCommand(), top.NewCommand(), audit.NewCommand(), report.NewCommand())
	root.AddCommand(check.NewCommand(), validate.NewCommand(), replay.NewCommand(), snapshots.NewCommand())
	root.AddCommand(pause.NewCommand(), pause.NewResumeCommand())
	root.AddCommand(newVersionCommand())

	quietClientGo()
	root.SetArgs(adaptToKubectl(root, argv))
	root.SetIn(in)
	root.SetOut(out)
	root.SetErr(errOut)

	err := root.ExecuteContext(ctx)
	switch {
	case err == nil:
		return cmdutil.ExitFine
	case errors.Is(err, cmdutil.ErrFindings):
		return cmdutil.ExitFindings
	default:
		fmt.Fprintln(errOut, "error:", printers.Line(err.Error()))
		return cmdutil.ExitFailed
	}
}

// quietClientGo stops client-go from logging what it also returns, which would make one error several lines.
// serve sets a logger of its own afterwards.
var quietClientGo = sync.OnceFunc(func() { klog.SetLogger(logr.Discard()) })

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintln(cmd.OutOrStdout(), "bundleguard", version.String())
		},
	}
}
