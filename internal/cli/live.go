package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/diagnose/check"
	"github.com/bundleguard/bundleguard/internal/kube"
)

// liveConfig is --live and the connection flags, for a command that otherwise needs no cluster.
type liveConfig struct {
	on      bool
	connect kube.Flags
}

func (l *liveConfig) addTo(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&l.on, "live", false, "use the config of the guard that is installed in the cluster")
	l.connect.AddTo(cmd)
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		for _, name := range []string{"kubeconfig", "context", "guard-namespace", "server"} {
			if !l.on && cmd.Flags().Changed(name) {
				return fmt.Errorf("--%s needs --live", name)
			}
		}
		return nil
	}
}

func (l *liveConfig) load(
	cmd *cobra.Command,
	overrides config.Overrides,
) (parsed *config.Config, source string, err error) {
	cluster, err := l.connect.Connect()
	if err != nil {
		return nil, "", err
	}
	return check.LiveConfig(cmd.Context(), cluster, overrides)
}
