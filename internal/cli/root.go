// Package cli holds bundleguard's commands.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/bundleguard/bundleguard/internal/version"
)

const (
	exitFine     = 0
	exitFindings = 1
	exitFailed   = 2
)

// errFindings ends a command that ran well and has already printed what it found wrong.
var errFindings = errors.New("findings")

// Run runs the command line in argv, whose first element is the program's name, and returns its exit code.
func Run(ctx context.Context, argv []string, in io.Reader, out, errOut io.Writer) int {
	root := &cobra.Command{
		Use:           "bundleguard",
		Short:         "Keep Rancher Fleet's rewrites from filling etcd",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(newVersionCommand())
	root.SetArgs(argv[1:])
	root.SetIn(in)
	root.SetOut(out)
	root.SetErr(errOut)

	switch err := root.ExecuteContext(ctx); {
	case err == nil:
		return exitFine
	case errors.Is(err, errFindings):
		return exitFindings
	default:
		fmt.Fprintln(errOut, "error:", err)
		return exitFailed
	}
}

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
