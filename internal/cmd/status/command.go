package status

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/printers"
)

type statusOptions struct {
	Options
	guard  cmdutil.GuardFlags
	format cmdutil.Output
	quota  string
}

// NewCommand returns `bundleguard status`.
func NewCommand() *cobra.Command {
	var o statusOptions
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Say whether the guard is really called, and how long etcd has left",
		Long: `Sends a dry run through the API server to see that the guard is called, asks each replica for its mode,
pause, certificate and history, and reads etcd's size twice to give its growth and the time left. It
stores nothing. If writes to etcd have failed, it also finds out whether etcd has raised its NOSPACE
alarm.

A dry run takes the real right to create a Bundle. Without it that check reads UNKNOWN, and the rest still work.
It exits with 1 if it finds a problem.`,
		Example: `  # Is all well?
  bundleguard status

  # With a raised quota, and growth measured over a minute
  bundleguard status --quota 8Gi --interval 1m`,
		Args: cobra.NoArgs,
		RunE: o.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&o.quota, "quota", "",
		"etcd's quota-backend-bytes, or none (default: the guard's etcd.quota, or else 2Gi is assumed)")
	cmdutil.DurationVar(flags, &o.Interval, "interval", 10*time.Second,
		"time between the two readings of etcd's size; 0 for a single one")
	flags.StringVar(&o.ProbeNamespace, "probe-namespace", "",
		"namespace for the dry run (default: one that the hooks cover)")
	o.format.AddTo(cmd)
	o.guard.AddTo(cmd)
	o.guard.AddGuardNamespaceShorthand(cmd)
	return cmd
}

func (o *statusOptions) run(cmd *cobra.Command, _ []string) error {
	var err error
	if cmd.Flags().Changed("quota") {
		bytes, err := printers.ParseBytes(o.quota)
		none := o.quota == "none"
		if !none && (err != nil || bytes < 1<<10) {
			return fmt.Errorf("--quota %s: use a size such as 2Gi or 8589934592, or none", o.quota)
		}
		o.Quota = config.QuotaOf(bytes, none)
	}
	if o.Interval < 0 {
		return errors.New("--interval must be 0 or more")
	}
	o.Cluster, o.NoCluster = o.guard.Connect()
	if len(o.guard.URLs) > 0 {
		o.Replicas, err = o.guard.Replicas(cmd.Context())
		if err != nil {
			return err
		}
	} else if o.NoCluster != nil {
		return o.NoCluster
	}
	o.Waiting = func(interval time.Duration) {
		fmt.Fprintf(cmd.ErrOrStderr(), "Measuring etcd's growth for %s; --interval 0 skips this.\n",
			printers.Duration(interval))
	}

	report, err := Run(cmd.Context(), o.Options)
	if err != nil {
		return err
	}
	return o.format.Conclude(cmd, report, report.Problems > 0)
}
