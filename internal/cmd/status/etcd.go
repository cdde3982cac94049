package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bundleguard/bundleguard/internal/adminapi"
	"github.com/bundleguard/bundleguard/internal/apimetrics"
	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/history"
	"github.com/bundleguard/bundleguard/internal/kube"
	"github.com/bundleguard/bundleguard/internal/printers"
)

const (
	// An etcd is a problem once it is this full, or will be full this soon.
	fullShare = 0.8
	fullSoon  = 6 * time.Hour
)

// Etcd is the size of etcd's file, as the API server reports it.
type Etcd struct {
	Bytes int64 `json:"bytes"`
	// QuotaBytes is zero if there is no quota.
	QuotaBytes int64 `json:"quotaBytes"`
	// QuotaAssumed means that neither etcd.quota nor --quota is set, so that QuotaBytes is etcd's default.
	QuotaAssumed bool `json:"quotaAssumed"`
	// GrowthRate is in bytes a second over IntervalSeconds. Both are absent after a single reading.
	GrowthRate      *float64 `json:"growthBytesPerSecond,omitempty"`
	IntervalSeconds float64  `json:"intervalSeconds,omitempty"`
	// SecondsLeft is absent if the file is not growing.
	SecondsLeft *float64 `json:"secondsLeft,omitempty"`
	// Kine means that k3s keeps its objects in SQLite or SQL, which has no quota.
	Kine bool `json:"kine,omitempty"`
}

// readMetrics reads the API server's metrics, and what the replicas have seen stored by then.
func readMetrics(ctx context.Context, cluster *kube.Cluster, replicas []*adminapi.Replica) (history.Reading, error) {
	metrics, err := apimetrics.ReadSize(ctx, cluster)
	reading := history.Reading{Reading: metrics}
	// A replica that has fallen silent only makes the guard's part look smaller.
	answers, _ := adminapi.AskAll(replicas, func(r *adminapi.Replica) (adminapi.Status, error) { return r.Status(ctx) })
	for _, answer := range answers {
		reading.SeenBytes += answer.Value.Seen.StoredBytes
	}
	return reading, err
}

func (r *Report) checkEtcd(ctx context.Context, o Options, replicas []*adminapi.Replica, first history.Reading) error {
	last := first
	if o.Interval > 0 {
		o.Waiting(o.Interval)
		if !cmdutil.Sleep(ctx, time.Until(first.At.Add(o.Interval))) {
			return errors.New("interrupted while measuring etcd's growth")
		}
		var err error
		last, err = readMetrics(ctx, o.Cluster, replicas)
		if err != nil {
			r.add("etcd", Unknown, "%v", err)
			return nil
		}
		// Behind a load balancer the two readings can come from two API servers, whose counters are unrelated.
		if failed := last.FailedOpen - first.FailedOpen; failed > 0 && last.Started == first.Started {
			r.add("fail-open", Problem, "the API server gave up on %s of the guard in %s and let the writes through; "+
				"see the guard's log and its CPU limit",
				printers.Count(failed, "call"), printers.Duration(last.At.Sub(first.At)))
		}
	}
	r.checkAlarm(ctx, o.Cluster, first, last)
	if first.StorageBytes == 0 || last.StorageBytes == 0 {
		r.add("etcd", Unknown, "the API server reports no apiserver_storage_size_bytes, "+
			"as when etcd is slow to answer; try again, or read etcd's size on a server node")
		return nil
	}
	var state State
	var detail string
	quota := cmp.Or(o.Quota, r.configuredQuota())
	// For someone who may not list nodes, the guard's answer stands.
	kine, _ := apimetrics.OnKine(ctx, o.Cluster, last.Reading, quota > 0)
	r.Etcd, state, detail = judgeEtcd(first, last, quota, kine)
	r.add("etcd", state, "%s", detail)
	return nil
}

func judgeEtcd(first, last history.Reading, given config.Quota, kine bool) (*Etcd, State, string) {
	etcd, state := &Etcd{Bytes: last.StorageBytes, Kine: kine}, OK
	if !kine {
		etcd.QuotaBytes, etcd.QuotaAssumed = given.Bytes(), given.Assumed()
	}
	quota, detail := etcd.QuotaBytes, printers.Bytes(last.StorageBytes)
	switch {
	case kine:
		detail += " in k3s's kine, which has no quota"
	case quota == 0:
		detail += ", with no quota"
	default:
		detail += fmt.Sprintf(", %d%% of a quota of %s", 100*last.StorageBytes/quota, printers.Bytes(quota))
	}
	if etcd.QuotaAssumed {
		detail += ", which is assumed: set etcd.quota in the chart's values, or pass --quota"
	}
	if span := last.At.Sub(first.At); span > 0 {
		rate := float64(last.StorageBytes-first.StorageBytes) / span.Seconds()
		etcd.GrowthRate, etcd.IntervalSeconds = &rate, span.Seconds()
		if rate <= 0 {
			detail += "; no growth in " + printers.Duration(span)
		} else {
			detail += fmt.Sprintf("; grew at %s over %s", printers.PerMinute(rate), printers.Duration(span))
		}
		if rate > 0 && quota > 0 {
			left := float64(max(0, quota-last.StorageBytes)) / rate
			etcd.SecondsLeft = &left
			const year = 365 * 24 * time.Hour
			when := "over a year"
			if left < year.Seconds() {
				when = printers.Duration(time.Duration(left * float64(time.Second)))
			}
			detail += ", which leaves " + when + " if it goes on"
			if left < fullSoon.Seconds() {
				state, detail = Problem, detail+". "+history.GrowthBetween(first, last).Cause()
			}
		}
	}
	if quota > 0 && float64(last.StorageBytes) >= fullShare*float64(quota) {
		state, detail = Problem,
			detail+". Only defragmenting shrinks the file: follow \"etcd is heading for its quota\" in the runbook"
	}
	return etcd, state, detail
}
