package usage

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/time/rate"

	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
	"github.com/bundleguard/bundleguard/internal/input"
	"github.com/bundleguard/bundleguard/internal/printers"
)

type usageOptions struct {
	Live
	connection    cmdutil.ConnectionFlags
	format        cmdutil.Output
	allNamespaces bool
	readLimit     string
}

// NewCommand returns `bundleguard usage`.
func NewCommand() *cobra.Command {
	var o usageOptions
	cmd := &cobra.Command{
		Use:   "usage [SNAPSHOT]",
		Short: "Say what etcd holds, from the cluster or from a snapshot",
		Long: `Gives count and bytes by resource and namespace, the largest objects and Fleet's share, and points out
surplus objects and those near a size limit. It needs no guard, prints no values and deletes nothing.

With no SNAPSHOT it reads the API server's metrics and pages through lists, which works when etcd is full too. It says
what your rights keep it from seeing.

A SNAPSHOT is an etcd snapshot, zipped or not, or a copy of a member's db. It also shows how much of the file is live
objects, history and free pages, each of which has its own remedy.`,
		Example: `  # What does this cluster store?
  bundleguard usage

  # Why is this snapshot so large?
  bundleguard usage etcd-snapshot-node1-1772323200.zip

  # Ask a struggling API server for its metrics alone
  bundleguard usage --read-limit 0`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			report, err := o.report(cmd, args)
			if err != nil {
				return err
			}
			return o.format.Print(cmd, report)
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&o.Namespace, "namespace", "n", "", "only this namespace's objects")
	flags.BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "all namespaces, which is the default; overrides -n")
	flags.IntVar(&o.Limit, "limit", 10,
		fmt.Sprintf("how many rows to show in each table; 0 for all, up to %d", MaxLimit))
	flags.StringVar(&o.readLimit, "read-limit", "256Mi",
		"how much of one resource to list before estimating the rest; 0 to list nothing")
	o.format.AddTo(cmd)
	o.connection.AddTo(cmd)
	return cmd
}

func (o *usageOptions) report(cmd *cobra.Command, args []string) (_ *Report, err error) {
	if o.Limit < 0 || o.Limit > MaxLimit {
		return nil, fmt.Errorf("--limit must be from 0 to %d", MaxLimit)
	}
	o.ReadLimit, err = printers.ParseBytes(o.readLimit)
	if err != nil {
		return nil, fmt.Errorf("--read-limit %s: %w", o.readLimit, err)
	}
	if o.allNamespaces {
		o.Namespace = ""
	}
	if len(args) > 0 {
		if args[0] == input.Stdin {
			return nil, errors.New("a snapshot cannot be read from standard input: save it, and name the file")
		}
		return FromSnapshot(cmd.Context(), args[0], o.Options)
	}

	o.Cluster, err = o.connection.Connect()
	if err != nil {
		return nil, err
	}
	now := rate.Sometimes{Interval: 2 * time.Second}
	o.Progress = func(p Progress) {
		now.Do(func() {
			fmt.Fprintf(cmd.ErrOrStderr(), "Listing %s, resource %d of %d: %s and %s so far\n",
				printers.Text(p.Resource), p.Nth, p.Of, printers.Count(p.Listed.Objects, "object"),
				printers.Bytes(p.Listed.Bytes))
		})
	}
	return FromCluster(cmd.Context(), o.Live)
}
