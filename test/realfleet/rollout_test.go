//go:build realfleet && linux

package realfleet

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fleetsim"
)

func briskPace() fleetsim.Pace {
	span := fleetsim.Span{Min: 500 * time.Millisecond, Max: 3 * time.Second}
	return fleetsim.Pace{Install: span, Start: span}
}

// rollOutInWaves updates that Bundle in four partitions of 25 clusters, ten clusters at a time.
func (w *world) rollOutInWaves(t *testing.T, c commit) {
	c.version++
	c.fleetYAML = "rolloutStrategy:\n  maxUnavailable: 10\n  maxUnavailablePartitions: 0\n  partitions:\n"
	for wave := range waves {
		c.fleetYAML += fmt.Sprintf("  - {name: wave-%d, maxUnavailable: 10, clusterSelector: {matchLabels: {wave: "+
			"\"%[1]d\"}}}\n", wave)
	}
	w.rollOut(t, c, 100)

	journal := w.scripted.Journal()
	if partitions := journal.Shown().Partitions; len(partitions) != waves {
		t.Fatalf("the Bundle has %d partitions, want %d", len(partitions), waves)
	}
	var ready []time.Time
	for _, name := range slices.Sorted(maps.Keys(journal.ReadyAt)) {
		ready = append(ready, journal.ReadyAt[name])
	}
	if slices.MinFunc(ready[75:], time.Time.Compare).Before(slices.MaxFunc(ready[:25], time.Time.Compare)) {
		t.Error("a cluster of the last wave was ready before the first wave was")
	}
}

// cost is what some work came to.
type cost struct {
	// bytes is etcd's own counter.
	bytes      int64
	byResource map[string]cluster.Stored
	took       time.Duration
	errors     []string
}

func (w *world) measure(t *testing.T, work func()) (c cost) {
	mark, start := w.mark(), time.Now()
	before, err := w.Etcd(t.Context())
	require.NoError(t, err)
	work()
	after, err := w.Etcd(t.Context())
	require.NoError(t, err)
	c.bytes, c.took, c.errors = after.Since(before).PutBytes, time.Since(start), w.errorsSince(mark)
	c.byResource, err = w.EtcdHistory(t.Context(), before, after)
	require.NoError(t, err)

	var parts []string
	for _, resource := range slices.Sorted(maps.Keys(c.byResource)) {
		if s := c.byResource[resource]; s.Bytes >= 2000 {
			parts = append(parts, fmt.Sprintf("%s %.2f (%d)", resource, float64(s.Bytes)/1e6, s.Writes))
		}
	}
	t.Logf("%.2f MB in %.0f s, and %d errors in Fleet's log; MB (writes): %s", float64(c.bytes)/1e6, c.took.Seconds(),
		len(c.errors), strings.Join(parts, ", "))
	for _, line := range c.errors[:min(3, len(c.errors))] {
		t.Logf("an error in Fleet's log: %s", line)
	}
	return c
}

// deployTo commits, and returns once so many clusters have become ready with that commit.
func (w *world) deployTo(t *testing.T, c commit, ready int) {
	require.NoError(t, w.apply(t, c))
	start := time.Now()
	cluster.Eventually(t, 2*waitLimit, func() error {
		since := w.scripted.Journal().ReadyAt
		maps.DeleteFunc(since, func(_ string, at time.Time) bool { return at.Before(start) })
		if len(since) != ready {
			return fmt.Errorf("%d clusters are ready", len(since))
		}
		return nil
	})
	t.Logf("the last cluster was ready after %.1f s", time.Since(start).Seconds())
}

// awaitCounts holds the guard to promise 2, from the time of the call.
func (w *world) awaitCounts(t *testing.T, c commit, ready int) {
	start := time.Now()
	cluster.Eventually(t, maxDelay, func() error {
		if shown := w.scripted.Journal().Shown(); shown.Summary.Ready != ready {
			return fmt.Errorf("the Bundle shows %+v", shown.Display)
		}
		return nil
	})
	bundle := time.Since(start)
	require.NoError(t, w.scripted.AwaitGitRepo(t.Context(), maxDelay-bundle, c.repo(), ready))
	t.Logf("the Bundle showed %d after another %.1f s, and the GitRepo after %.1f s", ready, bundle.Seconds(),
		time.Since(start).Seconds())
}

// rollOut measures a commit, until Bundle and GitRepo both show so many clusters ready.
func (w *world) rollOut(t *testing.T, c commit, ready int) cost {
	cost := w.measure(t, func() {
		w.deployTo(t, c, ready)
		w.awaitCounts(t, c, ready)
	})
	for _, line := range cost.errors {
		require.NotContains(t, line, "bundleguard")
	}
	require.Zero(t, w.scripted.Journal().Refusals(), "the agents were refused")
	return cost
}
