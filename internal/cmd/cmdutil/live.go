package cmdutil

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/kube"
)

// LiveFlags is --live and the connection flags, for a command that otherwise needs no cluster.
type LiveFlags struct {
	On      bool
	connect ConnectionFlags
}

// AddTo adds the flags, and refuses the connection flags without --live.
func (l *LiveFlags) AddTo(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&l.On, "live", false, "use the config of the guard that is installed in the cluster")
	l.connect.AddTo(cmd)
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		for _, name := range []string{"kubeconfig", "context", "guard-namespace", "server"} {
			if !l.On && cmd.Flags().Changed(name) {
				return fmt.Errorf("--%s needs --live", name)
			}
		}
		return nil
	}
}

// Load reads the installed guard's config, and says where it is stored.
func (l *LiveFlags) Load(
	cmd *cobra.Command,
	overrides config.Overrides,
) (parsed *config.Config, source string, err error) {
	cluster, err := l.connect.Connect()
	if err != nil {
		return nil, "", err
	}
	return LiveConfig(cmd.Context(), cluster, overrides)
}

// LiveConfig reads the config from the ConfigMap of the guard that is installed in a cluster, and names that.
func LiveConfig(
	ctx context.Context,
	cluster *kube.Cluster,
	overrides config.Overrides,
) (parsed *config.Config, source string, err error) {
	source = cluster.GuardNamespace + "/" + kube.GuardName
	stored, err := cluster.ConfigMaps().Get(ctx, kube.GuardName, metav1.GetOptions{})
	if err != nil {
		return nil, source, cluster.Explain(err, kube.Attempt{
			To:          "read the ConfigMap " + source,
			IfForbidden: "ask to be listed in the chart's access.readers",
			IfMissing:   "the guard is not installed there; check --guard-namespace",
		})
	}
	text, found := stored.Data[config.ConfigMapKey]
	if !found {
		return nil, source, fmt.Errorf("the ConfigMap %s has no key %s: upgrade the chart to restore it", source,
			config.ConfigMapKey)
	}
	parsed, err = config.ParseFile(source, []byte(text), overrides)
	return parsed, source, err
}
