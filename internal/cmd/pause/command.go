// Package pause is `bundleguard pause` and `bundleguard resume`.
package pause

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
	"github.com/bundleguard/bundleguard/internal/kube"
	"github.com/bundleguard/bundleguard/internal/pause"
)

const (
	pauseTimeout = 30 * time.Second
	askToPause   = "ask to be bound to the Role bundleguard-pauser"
)

var errEndlessPause = errors.New("a pause with no end leaves etcd unguarded until someone remembers to resume, " +
	"and neither a restart nor an upgrade ends it; one looping Bundle can fill etcd in minutes. " +
	"Give --for 30m, or --force if you mean it")

// NewCommand returns `bundleguard pause`.
func NewCommand() *cobra.Command {
	var (
		connection cmdutil.ConnectionFlags
		length     time.Duration
		force      bool
		request    pause.Pause
	)
	cmd := &cobra.Command{
		Use:   "pause",
		Short: "Put every replica in observe mode for a while",
		Long: `The guard goes on counting, and lets every write through. The pause is stored in the ConfigMap
` + pause.ConfigMapName + `, which Helm and Fleet do not manage and so cannot undo. A second pause replaces the
first, and a new install ignores one that was left from before.`,
		Example: `  # Rule the guard out while you look into a rollout.
  bundleguard pause --for 30m --reason "slow rollout"`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch timed := cmd.Flags().Changed("for"); {
			case timed && length < time.Second:
				return fmt.Errorf("--for is %s and must be at least 1s; to end a pause, use resume", length)
			case timed:
				request.Until = time.Now().Add(length)
			case !force:
				return errEndlessPause
			}
			return withGuardNamespace(cmd, &connection, func(ctx context.Context, cluster *kube.Cluster) error {
				if err := pause.Set(ctx, cluster, request); err != nil {
					return explainPauseFailure(cluster, err)
				}
				if request.Until.IsZero() {
					fmt.Fprintln(cmd.OutOrStdout(),
						"Paused with no end. Every write passes until you run `bundleguard resume`.")
				} else {
					fmt.Fprintf(cmd.OutOrStdout(), "Paused until %s. Every write passes until then, "+
						"or until you run `bundleguard resume`.\n", request.Until.UTC().Format(time.RFC3339))
				}
				return nil
			})
		},
	}
	cmdutil.DurationVar(cmd.Flags(), &length, "for", 0, "how long to pause, such as 30m, 2h or 1d")
	cmd.Flags().BoolVar(&force, "force", false, "allow a pause with no end")
	cmd.Flags().StringVar(&request.Reason, "reason", "", "a note for the audit, the guard's log and the ConfigMap")
	connection.AddTo(cmd)
	connection.AddGuardNamespaceShorthand(cmd)
	return cmd
}

// NewResumeCommand returns `bundleguard resume`.
func NewResumeCommand() *cobra.Command {
	var connection cmdutil.ConnectionFlags
	cmd := &cobra.Command{
		Use:   "resume",
		Short: "End a pause",
		Long: "Every replica goes back to its configured mode. This only deletes a ConfigMap, " +
			"so it works when etcd is full.",
		Example: `  # Protect etcd again before the pause runs out.
  bundleguard resume`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withGuardNamespace(cmd, &connection, func(ctx context.Context, cluster *kube.Cluster) error {
				found, err := pause.Clear(ctx, cluster)
				switch {
				case err != nil:
					return cluster.Explain(err,
						kube.Attempt{To: "end the pause in " + cluster.GuardNamespace, IfForbidden: askToPause})
				case found:
					fmt.Fprintln(cmd.OutOrStdout(), "Resumed.")
				default:
					fmt.Fprintln(cmd.OutOrStdout(), "There was no pause to end.")
				}
				return nil
			})
		},
	}
	connection.AddTo(cmd)
	connection.AddGuardNamespaceShorthand(cmd)
	return cmd
}

// withGuardNamespace makes the change, and only then looks for the guard. A pause must work while no pod is running,
// but the user must be told if it went to the wrong namespace.
func withGuardNamespace(
	cmd *cobra.Command,
	connection *cmdutil.ConnectionFlags,
	change func(context.Context, *kube.Cluster) error,
) error {
	cluster, err := connection.Connect()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), pauseTimeout)
	defer cancel()
	if err := change(ctx, cluster); err != nil {
		return err
	}
	pods, err := cluster.Core.Pods(cluster.GuardNamespace).List(ctx, metav1.ListOptions{LabelSelector: kube.GuardPods})
	if err == nil && len(pods.Items) == 0 {
		fmt.Fprintf(cmd.ErrOrStderr(), "warning: no guard is running in %q. If it is installed elsewhere, "+
			"run this again with -n and its namespace.\n", cluster.GuardNamespace)
	}
	return nil
}

func explainPauseFailure(cluster *kube.Cluster, err error) error {
	// The API server passes on etcd's words in a plain 500.
	if strings.Contains(err.Error(), "database space exceeded") {
		return errors.New("cannot store the pause, because etcd is full. It refuses every write, " +
			`with or without the guard: compact, defragment and disarm it, as in "etcd is full" in docs/runbook.md. ` +
			"Deleting still works, so to take the guard out even now: " +
			"kubectl delete mutatingwebhookconfiguration,validatingwebhookconfiguration bundleguard")
	}
	return cluster.Explain(err, kube.Attempt{
		To:          "pause the guard in " + cluster.GuardNamespace,
		IfForbidden: askToPause,
		IfMissing:   "there is no such namespace; name the guard's with -n",
	})
}
