package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/bundleguard/bundleguard/internal/admission/config"
	"github.com/bundleguard/bundleguard/internal/diagnose/coverage"
	"github.com/bundleguard/bundleguard/internal/diagnose/source"
	"github.com/bundleguard/bundleguard/internal/diagnose/replay"
	"github.com/bundleguard/bundleguard/internal/diagnose/sample"
	"github.com/bundleguard/bundleguard/internal/kube"
	"github.com/bundleguard/bundleguard/internal/server/admin"
	"github.com/bundleguard/bundleguard/internal/text/input"
)

// guardFlags say how to reach the running guard.
type guardFlags struct {
	kube.Flags
	urls []string
}

func (f *guardFlags) addTo(cmd *cobra.Command) {
	f.AddTo(cmd)
	cmd.Flags().StringSliceVar(&f.urls, "url", nil, "ask the guard whose admin address is at this `URL` on loopback, and not the cluster's")
}

func (f *guardFlags) replicas(ctx context.Context) ([]*admin.Replica, error) {
	if len(f.urls) == 0 {
		cluster, err := f.Connect()
		if err != nil {
			return nil, err
		}
		return admin.Discover(ctx, cluster)
	}
	var replicas []*admin.Replica
	seen := map[string]bool{}
	for _, url := range f.urls {
		replica, err := admin.AtURL(url)
		if err != nil {
			return nil, err
		}
		if !seen[replica.Name] {
			seen[replica.Name], replicas = true, append(replicas, replica)
		}
	}
	return replicas, nil
}

// configFlags give the config of the guard that a command simulates.
type configFlags struct {
	file      string
	overrides config.Overrides
}

// configFlagNames are the flags that addTo adds.
var configFlagNames = []string{"config", "mode", "noop-action", "size-limit"}

func (f *configFlags) addTo(cmd *cobra.Command) {
	f.addFileTo(cmd)
	addOverrideFlags(cmd.Flags(), f.overrides)
}

func (f *configFlags) addFileTo(cmd *cobra.Command) {
	f.overrides = config.Overrides{}
	cmd.Flags().StringVar(&f.file, "config", "", "the guard's config `FILE` (default: the built-in settings)")
}

func (f *configFlags) load() (*config.Config, error) { return config.Load(f.file, f.overrides) }

func (f *configFlags) replay(cmd *cobra.Command, name string) (*source.Guard, coverage.Coverage, error) {
	settings, err := f.load()
	if err != nil {
		return nil, coverage.Coverage{}, err
	}
	trace, err := input.Open(name, cmd.InOrStdin())
	if err != nil {
		return nil, coverage.Coverage{}, err
	}
	defer trace.Close()
	return replay.Run(cmd.Context(), trace, settings)
}

// sampleFlags say what to watch when no guard is asked.
type sampleFlags struct {
	duration  time.Duration
	resources []string
}

func (f *sampleFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&f.duration, "sample", 0, "watch the cluster for this long, such as 60s, and ask no guard")
	cmd.Flags().StringSliceVar(&f.resources, "resource", nil, "with --sample, the `RESOURCES` to watch, as kubectl names them (default: bundles,bundledeployments)")
}

// wanted reports whether a sample was asked for, or why the flags make no sense together.
func (f *sampleFlags) wanted(cmd *cobra.Command) (bool, error) {
	switch changed := cmd.Flags().Changed; {
	case !changed("sample") && changed("resource"):
		return false, errors.New("--resource needs --sample, such as --sample 60s: the guard sees only Fleet's kinds")
	case !changed("sample"):
		return false, nil
	case f.duration <= 0:
		return false, errors.New("--sample takes a duration above zero, such as 60s")
	case changed("url"):
		return false, errors.New("--sample watches the cluster and --url asks a guard: give one of them")
	}
	return true, nil
}

func (f *sampleFlags) take(cmd *cobra.Command, connection *kube.Flags, simulated *configFlags, namespace string) (*source.Guard, coverage.Coverage, error) {
	settings, err := simulated.load()
	if err != nil {
		return nil, coverage.Coverage{}, err
	}
	cluster, err := connection.Connect()
	if err != nil {
		return nil, coverage.Coverage{}, err
	}
	meter := newMeter(cmd.ErrOrStderr(), f.duration)
	defer meter.clear()
	return sample.Run(cmd.Context(), cluster, sample.Options{
		Resources: f.resources, Namespace: namespace, Duration: f.duration, Config: settings, Progress: meter.show,
	})
}

// refuseConfigFlags keeps a config from being silently ignored when a running guard answers.
func refuseConfigFlags(cmd *cobra.Command, needs string) error {
	for _, name := range configFlagNames {
		if cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s needs %s: a running guard has its own config", name, needs)
		}
	}
	return nil
}
