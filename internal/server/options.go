package server

import (
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/config"
)

// Options are the flags of `bundleguard serve`.
type Options struct {
	Listen, MetricsListen, AdminListen string
	AuditFile, ConfigFile              string
	Replicas, TrackedObjects           int
	ShutdownDelay, ReadEtcdEvery       time.Duration
	AssumeNoMissedDeletes              bool
	Overrides                          config.Overrides
	Cluster                            ClusterOptions
}

// AddFlags adds the flags and sets the defaults, but for the durations, which the command line spells in its own way.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.Listen, "listen", ":9443", "`address` of /mutate and /validate, over TLS")
	flags.StringVar(&o.MetricsListen, "metrics-listen", ":8080", "`address` of /metrics, /healthz and /readyz")
	flags.StringVar(&o.AdminListen, "admin-listen", "127.0.0.1:8081",
		"loopback `address` that top, audit and the other commands ask")
	flags.StringVar(&o.AuditFile, "audit-file", "", "`file` for the audit, rotated by size (default stdout)")
	flags.StringVar(&o.ConfigFile, "config", "", "YAML config `file`, reloaded when it changes")
	flags.IntVar(&o.Replicas, "replicas", 1, "how many guards share the budgets")
	flags.IntVar(&o.TrackedObjects, "tracked-objects", budget.DefaultCapacity,
		"how many objects to keep budgets and churn for")
	// Only a test has reason to change this: the history's rule for quick growth counts in readings.
	flags.DurationVar(&o.ReadEtcdEvery, "read-etcd-every", time.Minute,
		"time between two readings of the API server's metrics")
	flags.Lookup("read-etcd-every").Hidden = true
	// Only a test can know this. It spares the test the minutes in which a new guard refuses no Bundle of a GitRepo.
	flags.BoolVar(&o.AssumeNoMissedDeletes, "assume-no-missed-deletes", false,
		"assume that no Bundle was deleted just before the start")
	flags.Lookup("assume-no-missed-deletes").Hidden = true
	o.Cluster.addFlags(flags)
}

func (o *Options) check() error {
	switch {
	case o.Replicas < 1:
		return fmt.Errorf("--replicas is %d, and must be at least 1", o.Replicas)
	case o.TrackedObjects < 1:
		return fmt.Errorf("--tracked-objects is %d, and must be at least 1", o.TrackedObjects)
	case o.ReadEtcdEvery < time.Second:
		return fmt.Errorf("--read-etcd-every is %s, and must be at least 1s", o.ReadEtcdEvery)
	case o.ShutdownDelay < 0:
		return fmt.Errorf("--shutdown-delay is %s, and cannot be negative", o.ShutdownDelay)
	}
	return nil
}
