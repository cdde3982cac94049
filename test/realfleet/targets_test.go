//go:build realfleet && linux

package realfleet

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/fleetsim"
	"github.com/bundleguard/bundleguard/test/spread"
)

// chart makes a Bundle of 0.7 MB. With its ballast it compresses to an eighth, as real charts do, which sizes its
// Content.
func chart(name string) commit {
	return commit{workspace: bigWorkspace, bundle: name, version: 1, configMaps: 35, size: 618_000, ballast: 72_000}
}

// guards puts so many replicas, with this config, in front of the world until the test ends.
func (w *world) guards(t *testing.T, n int, config string) *spread.Replicas {
	replicas, err := spread.Start(t.Context(), w.Cluster, n, cluster.GuardOptions{Config: config})
	require.NoError(t, err)
	t.Cleanup(func() {
		for _, guard := range replicas.Guards {
			t.Logf("a guard deferred %v writes and refused %v; it sent %v wakes, and wrote %v bytes of its own",
				sum(t, guard, "writes_total", "action=defer"), sum(t, guard, "rejections_total"),
				sum(t, guard, "wakes_total"), sum(t, guard, "own_written_bytes_total"))
			assert.Zero(t, sum(t, guard, "errors_total")+sum(t, guard, "wakes_total", "result=failed"), guard.Log())
		}
		require.NoError(t, replicas.Stop(context.Background()))
	})
	return replicas
}

// sum is Guard.Sum for a test that has ended.
func sum(t *testing.T, guard *cluster.Guard, name string, labels ...string) float64 {
	metrics, err := guard.Metrics(context.Background())
	require.NoError(t, err)
	return metrics.Sum("bundleguard_"+name, labels...)
}

// Each step is one more commit that changes the chart. The targets are set for Fleet v0.16.1.
func TestAChangedChartOn100Clusters(t *testing.T) {
	w, c := newWorld(t, false), chart("wide")
	w.addScripted(t, fleetsim.Options{Namespace: bigWorkspace, Clusters: 100, Objects: 35, Pace: briskPace()}, c.repo())
	w.rollOut(t, c, 100)
	step := func(name string, pace fleetsim.Pace, stuck int, play func(t *testing.T)) {
		t.Run(name, func(t *testing.T) {
			time.Sleep(5 * time.Second) // Fleet sums a rollout up in its Clusters for a moment after it has ended.
			w.scripted.SetPace(pace, stuck)
			c.version++
			play(t)
		})
	}

	var plain, one cost
	step("no guard", fleetsim.RecordedPace(), 0, func(t *testing.T) { plain = w.rollOut(t, c, 100) })
	step("one replica", fleetsim.RecordedPace(), 0, func(t *testing.T) {
		w.guards(t, 1, "")
		one = w.rollOut(t, c, 100)
		saved := 100 - 100*float64(one.bytes)/float64(plain.bytes)
		t.Logf("%.1f%% fewer bytes", saved)
		assert.GreaterOrEqual(t, saved, 87.0)
		assert.Empty(t, one.errors)
	})
	step("two replicas", fleetsim.RecordedPace(), 0, func(t *testing.T) {
		w.guards(t, 2, "")
		two := w.rollOut(t, c, 100)
		assert.InEpsilon(t, one.bytes, two.bytes, 0.15)
		assert.Empty(t, two.errors)
	})

	// The stuck clusters report early, so that the last writes only move a count.
	sticking := briskPace()
	sticking.Start = fleetsim.Span{Min: 5 * time.Second, Max: 20 * time.Second}
	step("three clusters stuck", sticking, 3, func(t *testing.T) {
		guard := w.guards(t, 1, "").Guards[0]
		assert.Empty(t, w.rollOut(t, c, 97).errors)
		assert.Positive(t, sum(t, guard, "wakes_total"))
	})
	step("a guard killed while it holds a count", sticking, 4, func(t *testing.T) {
		guard := w.guards(t, 1, "").Guards[0]
		w.deployTo(t, c, 96)
		time.Sleep(3 * time.Second)
		guard.Kill()
		time.Sleep(5 * time.Second)
		require.Less(t, w.scripted.Journal().Shown().Summary.Ready, 96, "no count was held")
		require.NoError(t, guard.Restart(t.Context()))
		w.awaitCounts(t, c, 96)
	})
}

func TestTheTotalBudgetHolds(t *testing.T) {
	defaults, err := config.Parse(nil, nil)
	require.NoError(t, err)
	limits := defaults.Budget

	for _, scale := range []struct{ bundles, clusters int }{{50, 10}, {1, 500}} {
		t.Run(fmt.Sprintf("%d Bundles on %d clusters", scale.bundles, scale.clusters), func(t *testing.T) {
			w := newWorld(t, false)
			// Some clusters stick, so that it is not a change of state that brings the last count.
			w.addScripted(t, fleetsim.Options{
				Namespace: bigWorkspace, Clusters: scale.clusters, Stuck: 1, Pace: fleetsim.RecordedPace(),
			}, "all")
			guard, ready := w.guards(t, 1, "").Guards[0], scale.clusters-1

			cost := w.measure(t, func() {
				for i := range scale.bundles {
					c := chart(fmt.Sprint("app", i))
					c.gitRepo = "all"
					require.NoError(t, w.apply(t, c))
				}
				cluster.Eventually(t, 3*waitLimit, func() error {
					if got := w.scripted.Journal().Readied; got < scale.bundles*ready {
						return fmt.Errorf("%d deployments have become ready", got)
					}
					return nil
				})
				start := time.Now()
				cluster.Eventually(t, maxDelay, func() error { return w.scripted.AllShow(t.Context(), ready) })
				require.NoError(t,
					w.scripted.AwaitGitRepo(t.Context(), maxDelay-time.Since(start), "all", scale.bundles*ready))
				t.Logf("every count was right %.0f s after the last cluster", time.Since(start).Seconds())
			})
			for _, line := range cost.errors {
				assert.NotContains(t, line, "bundleguard")
			}

			// The guard's classes split etcd's own figure into what must pass and what is budgeted.
			stored, chatter := cost.byResource["bundles"].Bytes+cost.byResource["gitrepos"].Bytes, 0.0
			for _, kind := range []string{"kind=Bundle", "kind=GitRepo"} {
				chatter -= sum(t, guard, "stored_bytes_total", kind, "class=change")
			}
			chatter += float64(stored)
			var sizes int64
			for _, resource := range []string{"bundles", "gitrepos"} {
				s := cost.byResource[resource]
				sizes += s.Bytes / s.Writes * map[string]int64{"bundles": int64(scale.bundles), "gitrepos": 2}[resource]
			}
			copies := int64(6 + 4*cost.took/limits.Hold()/3)
			bound := limits.TotalBytes + limits.TotalBytesPerSecond*int64(cost.took.Seconds()) + sizes*copies
			t.Logf("%.1f MB of chatter, where the formula allows %.1f MB; %.0f MB avoided", chatter/1e6,
				float64(bound)/1e6, sum(t, guard, "avoided_bytes_total")/1e6)
			assert.LessOrEqual(t, chatter, float64(bound))
		})
	}
}

func TestClustersThatJoinKeepToTheBudget(t *testing.T) {
	w, c := newWorld(t, true), chart("wide")
	// No agent ever reports, so the BundleDeployments have no condition to touch.
	join := func(i int) {
		name := fmt.Sprint("joined-", i)
		require.NoError(t, w.CreateNamespace(t.Context(), name))
		w.addCluster(t, bigWorkspace, name, name, 0)
		time.Sleep(500 * time.Millisecond)
	}
	require.NoError(t, w.CreateNamespace(t.Context(), bigWorkspace))
	join(0)
	require.NoError(t, w.apply(t, c))
	w.await(t, c.key(), "0/1", fixture.StateWaitApplied)
	cost := w.measure(t, func() {
		for i := range 30 {
			join(1 + i)
		}
		w.await(t, c.key(), "0/31", fixture.StateWaitApplied)
	})
	assert.LessOrEqual(t, cost.byResource["bundles"].Writes, int64(3))
	assert.Positive(t, w.guard.Sum(t, "bundleguard_wakes_total", "result=ok"))
	assert.Zero(t, w.guard.Sum(t, "bundleguard_rejections_total"))
}

// Before Fleet v0.13, resourceKey lists every object once for every cluster.
func TestAStatusTooLargeForEtcdIsRescuedAndStartsNoLoop(t *testing.T) {
	const clusters, objects = 120, 100
	w, c := newWorld(t, true), chart("wide")
	w.addScripted(t, fleetsim.Options{Namespace: bigWorkspace, Clusters: clusters, Objects: objects, Pace: briskPace()},
		"other")
	cost := w.measure(t, func() {
		w.deployTo(t, c, clusters)
		w.await(t, c.key(), fmt.Sprintf("%d/%[1]d", clusters), "")
	})
	assert.NotContains(t, strings.Join(cost.errors, ""), "too large")
	time.Sleep(10 * time.Second)

	writes := w.guard.Sum(t, "bundleguard_writes_total", "kind=Bundle")
	assert.Zero(t, w.measure(t, func() { time.Sleep(20 * time.Second) }).byResource["bundles"].Writes)
	assert.LessOrEqual(t, w.guard.Sum(t, "bundleguard_writes_total", "kind=Bundle"), writes+2)
	b := &fixture.Bundle{}
	require.NoError(t, w.Client.Get(t.Context(), c.key(), b))
	assert.Len(t, b.Status.ResourceKey, resourceKeysFor(t, objects))
}

// resourceKeysFor returns how many distinct entries the Fleet under test writes into resourceKey. It writes none from
// v0.13, which is also the first version to have HelmOps.
func resourceKeysFor(t *testing.T, objects int) int {
	crds, err := os.ReadFile(os.Getenv("FLEET_CRDS"))
	require.NoError(t, err)
	if strings.Contains(string(crds), "name: helmops.fleet.cattle.io") {
		return 0
	}
	return objects
}
