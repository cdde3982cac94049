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

// rollOut deploys a Bundle to all 100 clusters at once, at the simulator's recorded pace.
func (w *world) rollOut(t *testing.T, c commit) {
	w.measureRollout(t, c)
	t.Logf("the count of ready clusters lagged by up to %.0f s", w.scripted.Journal().Lag().Seconds())
}

// rollOutInWaves updates that Bundle in four partitions of 25 clusters, ten clusters at a time.
func (w *world) rollOutInWaves(t *testing.T, c commit) {
	c.version++
	c.fleetYAML = "rolloutStrategy:\n  maxUnavailable: 10\n  maxUnavailablePartitions: 0\n  partitions:\n"
	for wave := range waves {
		c.fleetYAML += fmt.Sprintf("  - {name: wave-%d, maxUnavailable: 10, clusterSelector: {matchLabels: {wave: \"%[1]d\"}}}\n", wave)
	}
	span := fleetsim.Span{Min: 500 * time.Millisecond, Max: 3 * time.Second}
	w.scripted.SetPace(fleetsim.Pace{Install: span, Start: span})
	w.measureRollout(t, c)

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

func (w *world) measureRollout(t *testing.T, c commit) {
	mark, earlier := w.mark(), w.scripted.Journal()
	var start time.Time
	stored := w.EtcdTook(t, func() {
		require.NoError(t, w.apply(t, c))
		start = time.Now()
		cluster.Eventually(t, 2*waitLimit, func() error {
			// Fleet's first status for a new commit can still show every cluster ready, with the old one.
			journal := w.scripted.Journal()
			maps.DeleteFunc(journal.ReadyAt, func(name string, at time.Time) bool { return at.Equal(earlier.ReadyAt[name]) })
			if shown := journal.Shown(); len(journal.ReadyAt) != 100 || shown.Summary.Ready != 100 {
				return fmt.Errorf("%d clusters are ready, and the Bundle shows %+v", len(journal.ReadyAt), shown.Display)
			}
			return nil
		})
	}).PutBytes
	took := time.Since(start)
	journal, logged := w.scripted.Journal(), w.errorsSince(mark)
	others := slices.DeleteFunc(slices.Clone(logged), func(line string) bool { return strings.Contains(line, "bundleguard") })
	t.Logf("%d Bundle rewrites and %.1f MB in %.0f s; Fleet logged %d refusals and %d other errors",
		len(journal.Rewrites)-len(earlier.Rewrites), float64(stored)/1e6, took.Seconds(), len(logged)-len(others), len(others))
	if len(others) < len(logged) {
		t.Logf("a refusal in Fleet's log: %s", logged[slices.IndexFunc(logged, func(line string) bool { return !slices.Contains(others, line) })])
	}
	for _, line := range others {
		t.Logf("another error in Fleet's log: %s", line)
	}
	if journal.Refusals() > 0 {
		t.Errorf("the agents were refused %d times", journal.Refusals())
	}
}
