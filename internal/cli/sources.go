package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/bundleguard/bundleguard/internal/adminapi"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/diagnose/replay"
	"github.com/bundleguard/bundleguard/internal/diagnose/sample"
	"github.com/bundleguard/bundleguard/internal/diagnose/source"
	"github.com/bundleguard/bundleguard/internal/kube"
)

// guardFlags say how to reach the running guard.
type guardFlags struct {
	kube.Flags
	urls []string
}

func (f *guardFlags) addTo(cmd *cobra.Command) {
	f.AddTo(cmd)
	cmd.Flags().StringSliceVar(&f.urls, "url", nil,
		"ask the guard whose admin address is at this `URL` on loopback, and not the cluster's")
}

func (f *guardFlags) replicas(ctx context.Context) ([]*adminapi.Replica, error) {
	if len(f.urls) == 0 {
		cluster, err := f.Connect()
		if err != nil {
			return nil, err
		}
		return adminapi.Discover(ctx, cluster)
	}
	var replicas []*adminapi.Replica
	seen := map[string]bool{}
	for _, url := range f.urls {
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

// sourceFlags pick where top, report and replay get their writes from. With none given, that is the running guard.
type sourceFlags struct {
	guard                   guardFlags
	simulated               configFlags
	sample                  time.Duration
	resources               []string
	trace, snapshot, record string
	since                   string
}

// addTo adds all but the trace, which each command names in its own way.
func (f *sourceFlags) addTo(cmd *cobra.Command) {
	durationVar(cmd.Flags(), &f.sample, "sample", 0, "watch the cluster for this long, such as 60s, and ask no guard")
	cmd.Flags().StringSliceVar(&f.resources, "resource", nil, "with --sample, the `RESOURCES` to watch, "+
		"as kubectl names them, or all (default: Fleet's, and whichever are busy)")
	cmd.Flags().StringVar(&f.record, "record", "",
		"with --sample, keep a trace for replay in this new `FILE`, with filler for the values")
	cmd.Flags().StringVar(&f.snapshot, "snapshot", "",
		"read the history in this etcd snapshot or member's db `FILE`, and ask no cluster")
	cmd.Flags().StringVar(&f.since, "since", "",
		"read the guard's history of 30 days from this `TIME` on: an age such as 1w, a date in UTC, or RFC 3339")
	f.simulated.addTo(cmd)
	f.guard.addTo(cmd)
}

// check says why the flags make no sense together. It keeps a config from being silently ignored, too.
func (f *sourceFlags) check(cmd *cobra.Command) error {
	changed := cmd.Flags().Changed
	given := slices.DeleteFunc(
		[]string{"trace", "snapshot", "sample", "url"},
		func(name string) bool { return !changed(name) },
	)
	overridden := slices.IndexFunc(configFlagNames, changed)
	fileFlags := []string{"trace", "snapshot", "record"}
	empty := slices.IndexFunc(
		fileFlags,
		func(name string) bool { return changed(name) && cmd.Flag(name).Value.String() == "" },
	)
	switch {
	case len(given) > 1:
		return fmt.Errorf("--%s and --%s are two sources: give one of them", given[0], given[1])
	case changed("since") && len(given) > 0 && given[0] != "url":
		return fmt.Errorf("--since reads the guard's history, so it and --%s are two sources: give one of them",
			given[0])
	case !changed("sample") && changed("resource"):
		return errors.New("--resource needs --sample, such as --sample 60s: " +
			"the guard sees only the kinds that it guards")
	case !changed("sample") && changed("record"):
		return errors.New("--record needs --sample, such as --sample 60s: the guard keeps no objects")
	case empty >= 0:
		return fmt.Errorf("--%s takes a file's name", fileFlags[empty])
	case changed("sample") && f.sample <= 0:
		return errors.New("--sample takes a duration above zero, such as 60s")
	case overridden >= 0 && f.sample == 0 && f.trace+f.snapshot == "":
		return fmt.Errorf("--%s needs --sample or a trace: a running guard has its own config",
			configFlagNames[overridden])
	}
	return nil
}

func (f *sourceFlags) pick(cmd *cobra.Command) (source.Source, error) {
	if err := f.check(cmd); err != nil {
		return nil, err
	}
	settings, err := f.simulated.load()
	switch {
	case err != nil:
		return nil, err
	case f.trace != "":
		return replay.Trace{Name: f.trace, Stdin: cmd.InOrStdin(), Config: settings}, nil
	case f.snapshot != "":
		return source.Snapshot{Name: f.snapshot, Config: settings}, nil
	case len(f.guard.urls) > 0:
		return f.guards(nil)
	}
	cluster, err := f.guard.Connect()
	if err != nil {
		return nil, err
	}
	if f.sample > 0 {
		return sample.Watch{
			Cluster: cluster, Resources: f.resources, Duration: f.sample, Record: f.record, Config: settings,
			Progress: newMeter(cmd.ErrOrStderr(), f.sample).show,
		}, nil
	}
	return f.guards(cluster)
}

// guards returns the running guard, or with --since its history. The cluster may be nil.
func (f *sourceFlags) guards(cluster *kube.Cluster) (source.Source, error) {
	guards, now := source.Guards{Replicas: f.guard.replicas, Cluster: cluster}, time.Now()
	since, err := parseMoment("--since", f.since, now)
	switch {
	case err != nil:
		return nil, err
	case f.since == "":
		return guards, nil
	case since.After(now):
		return nil, fmt.Errorf("--since %s is in the future", f.since)
	}
	return source.History{Guards: guards, Since: since}, nil
}
