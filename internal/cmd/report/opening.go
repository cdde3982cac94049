package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/bundleguard/bundleguard/internal/cmd/coverage"
	"github.com/bundleguard/bundleguard/internal/cmd/source/guardhistory"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/history"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// Opening is two sentences for a reader who reads nothing else: what the guard avoided, and how near its quota etcd
// came. They name no setting.
func (c Content) Opening() string { return c.savingSentence() + " " + c.quotaSentence() }

// savingSentence goes by the history if there is one, since the running replicas may have started a moment ago.
func (c Content) savingSentence() string {
	r := c.Ranking
	totals, since, until, complete := r.Totals, r.Since, r.Until, r.Complete
	if h := r.History; h != nil && h.Writes >= r.Writes {
		totals, since, until, complete = h.Totals, h.Since, h.Until, len(h.Gaps) == 0
	}
	period, etcd := "In these writes", "etcd, the cluster's database"
	if length := until.Sub(since); length >= time.Hour {
		period = dated(fmt.Sprintf("From %s to %s UTC", printers.Time(since), printers.Time(until)))
	} else if !since.IsZero() {
		period = "In " + printers.Duration(length)
	}
	if c.Namespace != "" {
		period += ", for the namespace " + c.Namespace
	}

	written, partial := printers.Bytes(totals.WrittenBytes), ""
	if !complete {
		partial = " (the records have gaps)"
	}
	byEnforcing := totals.AvoidableBytes - totals.RelabelBytes

	switch {
	case r.Source == coverage.Snapshot:
		return fmt.Sprintf("This snapshot of %s, holds %s of recent writes, and cannot tell how much of that "+
			"bundleguard would have avoided.", etcd, written)
	case totals.Writes == 0:
		return fmt.Sprintf("%s, bundleguard saw no write to %s%s.", period, etcd, partial)
	case r.Estimate:
		return fmt.Sprintf("%s, bundleguard would have avoided storing about %s of the %s written to %s%s.",
			period, guardhistory.Share(totals.AvoidedBytes+byEnforcing, totals.WrittenBytes), written, etcd, partial)
	case totals.AvoidedBytes == 0 && byEnforcing > 0:
		return fmt.Sprintf("%s, bundleguard avoided nothing, but if set to act could have avoided storing "+
			"%s of the %s written to %s%s.",
			period, printers.Bytes(byEnforcing), written, etcd, partial)
	}
	return fmt.Sprintf("%s, bundleguard avoided storing %s of the %s written to %s%s.",
		period, printers.Bytes(totals.AvoidedBytes), written, etcd, partial)
}

func (c Content) quotaSentence() string {
	lead, bytes, quota := "At that time", c.EtcdBytes, c.Quota
	if h := c.Ranking.History; h != nil && len(h.Sizes) > 0 {
		fullest := slices.MaxFunc(h.Sizes, compareFullness)
		lead = "At its fullest, on " + fullest.Since.UTC().Format("2 Jan") + ","
		bytes, quota = fullest.Bytes, quotaOf(fullest)
	}
	switch {
	case bytes == 0:
		return "How near etcd came to its quota was not measured."
	case quota == config.NoQuota:
		return fmt.Sprintf("%s the database took %s, and only its disk limits it.", lead, printers.Bytes(bytes))
	}
	share := "under 1%"
	if percent := 100 * bytes / quota.Bytes(); percent > 0 {
		share = fmt.Sprintf("%d%%", percent)
	}
	return fmt.Sprintf("%s etcd took %s, which is %s of %s; at 100%% the cluster stops accepting changes.",
		lead, printers.Bytes(bytes), share, quota)
}

func quotaOf(s history.Size) config.Quota { return config.QuotaOf(s.Quota, s.NoQuota) }

// compareFullness goes by the share of the quota that held at the time, and with no quota by size.
func compareFullness(a, b history.Size) int {
	share := func(s history.Size) float64 {
		if s.NoQuota {
			return 0
		}
		return float64(s.Bytes) / float64(quotaOf(s).Bytes())
	}
	return cmp.Or(cmp.Compare(share(a), share(b)), cmp.Compare(a.Bytes, b.Bytes))
}
