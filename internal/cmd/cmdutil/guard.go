package cmdutil

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bundleguard/bundleguard/internal/adminapi"
	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// GuardFlags say how to reach the running guard.
type GuardFlags struct {
	ConnectionFlags
	URLs []string
}

// AddTo adds the connection flags and --url.
func (f *GuardFlags) AddTo(cmd *cobra.Command) {
	f.ConnectionFlags.AddTo(cmd)
	cmd.Flags().StringSliceVar(&f.URLs, "url", nil,
		"ask the guard whose admin address is at this `URL` on loopback, and not the cluster's")
}

// Replicas returns the guards that --url names, or else those in the cluster.
func (f *GuardFlags) Replicas(ctx context.Context) ([]*adminapi.Replica, error) {
	if len(f.URLs) == 0 {
		cluster, err := f.Connect()
		if err != nil {
			return nil, err
		}
		return adminapi.Discover(ctx, cluster)
	}
	var replicas []*adminapi.Replica
	seen := map[string]bool{}
	for _, url := range f.URLs {
		replica, err := adminapi.AtURL(url)
		if err != nil {
			return nil, err
		}
		if !seen[replica.Name] {
			seen[replica.Name], replicas = true, append(replicas, replica)
		}
	}
	return replicas, nil
}

// CompleteObjects offers the objects that the guard has seen most of.
func (f *GuardFlags) CompleteObjects(
	cmd *cobra.Command,
	args []string,
	typed string,
) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
	defer cancel()
	namespace, _ := cmd.Flags().GetString("namespace")
	all, err := f.busiestObjects(ctx, namespace)
	if err != nil {
		kinds := []string{"bundle/", "bundledeployment/"}
		return kinds, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
	}
	var refs []string
	for _, o := range all {
		ref := printers.Text(o.Ref())
		if strings.HasPrefix(ref, typed) && !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	return refs, cobra.ShellCompDirectiveNoFileComp
}

func (f *GuardFlags) busiestObjects(ctx context.Context, namespace string) (objects []churn.Object, err error) {
	replicas, err := f.Replicas(ctx)
	if err != nil {
		return nil, err
	}
	defer adminapi.CloseAll(replicas)
	answers, err := adminapi.AskAll(replicas, func(r *adminapi.Replica) (churn.Stats, error) {
		return r.Churn(ctx, churn.Query{Namespace: namespace, Limit: 200})
	})
	for _, answer := range answers {
		objects = append(objects, answer.Value.Objects...)
	}
	return objects, err
}
