// Package sourceflags has the flags with which top, report and replay pick a source of writes.
package sourceflags

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
	"github.com/bundleguard/bundleguard/internal/cmd/source"
	"github.com/bundleguard/bundleguard/internal/cmd/source/sample"
	"github.com/bundleguard/bundleguard/internal/cmd/source/tracefile"
	"github.com/bundleguard/bundleguard/internal/kube"
)

// Flags pick where top, report and replay get their writes from. With none given, that is the running guard.
type Flags struct {
	Guard                      cmdutil.GuardFlags
	Simulated                  cmdutil.ConfigFlags
	sample                     time.Duration
	resources                  []string
	Trace, Snapshot, SaveTrace string
	since                      string
}

// AddTo adds all but the trace, which each command names in its own way.
func (f *Flags) AddTo(cmd *cobra.Command) {
	cmdutil.DurationVar(cmd.Flags(), &f.sample, "sample", 0,
		"watch the cluster for this long, such as 60s, and ask no guard")
	cmd.Flags().StringSliceVar(&f.resources, "resource", nil, "with --sample, the `RESOURCES` to watch, "+
		"as kubectl names them, or all (default: Fleet's, and whichever are busy)")
	cmd.Flags().StringVar(&f.SaveTrace, "record", "",
		"with --sample, keep a trace for replay in this new `FILE`, with filler for the values")
	cmd.Flags().StringVar(&f.Snapshot, "snapshot", "",
		"read the history in this etcd snapshot or member's db `FILE`, and ask no cluster")
	cmd.Flags().StringVar(&f.since, "since", "",
		"read the guard's history of 30 days from this `TIME` on: an age such as 1w, a date in UTC, or RFC 3339")
	f.Simulated.AddTo(cmd)
	f.Guard.AddTo(cmd)
}

// check says why the flags make no sense together. It keeps a config from being silently ignored, too.
func (f *Flags) check(cmd *cobra.Command) error {
	changed := cmd.Flags().Changed
	given := slices.DeleteFunc([]string{"trace", "snapshot", "sample", "url"},
		func(name string) bool { return !changed(name) })
	overridden := slices.IndexFunc(cmdutil.ConfigFlagNames, changed)
	fileFlags := []string{"trace", "snapshot", "record"}
	empty := slices.IndexFunc(fileFlags,
		func(name string) bool { return changed(name) && cmd.Flag(name).Value.String() == "" })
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
	case overridden >= 0 && f.sample == 0 && f.Trace+f.Snapshot == "":
		return fmt.Errorf("--%s needs --sample or a trace: a running guard has its own config",
			cmdutil.ConfigFlagNames[overridden])
	}
	return nil
}

// Source returns the source that the flags name.
func (f *Flags) Source(cmd *cobra.Command) (source.Source, error) {
	if err := f.check(cmd); err != nil {
		return nil, err
	}
	settings, err := f.Simulated.Load()
	switch {
	case err != nil:
		return nil, err
	case f.Trace != "":
		return tracefile.Trace{Name: f.Trace, Stdin: cmd.InOrStdin(), Config: settings}, nil
	case f.Snapshot != "":
		return source.Snapshot{Name: f.Snapshot, Config: settings}, nil
	case len(f.Guard.URLs) > 0:
		return f.guards(nil)
	}
	cluster, err := f.Guard.Connect()
	if err != nil {
		return nil, err
	}
	if f.sample > 0 {
		return sample.Watch{
			Cluster: cluster, Resources: f.resources, Duration: f.sample, SaveTrace: f.SaveTrace, Config: settings,
			Progress: sample.NewMeter(cmd.ErrOrStderr(), f.sample).Show,
		}, nil
	}
	return f.guards(cluster)
}

// guards returns the running guard, or with --since its history. The cluster may be nil.
func (f *Flags) guards(cluster *kube.Cluster) (source.Source, error) {
	guards, now := source.Guards{Replicas: f.Guard.Replicas, Cluster: cluster}, time.Now()
	since, err := cmdutil.ParseMoment("--since", f.since, now)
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
