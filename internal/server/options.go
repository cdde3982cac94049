package server

import (
	"fmt"
	"time"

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
