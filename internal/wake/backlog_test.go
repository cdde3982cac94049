package wake

import (
	"fmt"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/internal/fleet"
)

// scarce leaves the total budget room for about ten of the model's writes a second, as the defaults do for Bundles of
// 25 KB.
const scarce = "totalBudget: {bytes: 200000, bytesPerSecond: 3000}\n"

// The names are as long as Fleet's, and have as many digits of a hash in them.
func bundleName(i int) string {
	return fmt.Sprintf("platform-services-%d-charts-monitoring-%08x", i/20, uint32(xxhash.Sum64String(fmt.Sprint(i))))
}

func clusterName(i int) string {
	return fmt.Sprintf("cluster-fleet-default-edge-%04d-%012x", i, xxhash.Sum64String(fmt.Sprint("cluster", i))>>16)
}

func manyLines(n int) (lines []line) {
	for i := range n {
		l := line{ref: Ref{schema.GroupKind{Group: fleet.Group, Kind: fleet.Bundle}, "fleet-default", bundleName(i)}}
		for _, cluster := range []int{i * 7919 % 2000, i * 104729 % 1999} {
			l.targets = append(l.targets, deploymentOf(Ref{Namespace: clusterName(cluster), Name: l.ref.Name}))
		}
		lines = append(lines, l)
	}
	return lines
}

// addBundles adds n Bundles, twenty to a GitRepo, of which each replica has most likely seen a BundleDeployment.
func (w *world) addBundles(n int) (bundles []*object) {
	var owner *object
	for i := range n {
		if i%20 == 0 {
			owner = w.add(fleet.GitRepo, fmt.Sprint("repo-", i/20))
		}
		o := w.addTo(owner, bundleName(i))
		o.clusters = []string{clusterName(w.rng.IntN(2000)), clusterName(w.rng.IntN(2000))}
		for range 1 + 5*(len(w.replicas)-1) {
			w.report(o)
		}
		bundles = append(bundles, o)
	}
	return bundles
}

// burst moves every Bundle's count at one moment, twice for each replica.
func (w *world) burst(bundles []*object) {
	for range 2 * len(w.replicas) {
		for _, o := range bundles {
			w.move(o, summary{ready: o.truth.ready + 1})
		}
		w.run(step)
	}
}

func TestABurstIsStoredWithinMaxDelay(t *testing.T) {
	for _, c := range []struct {
		objects, replicas int
		maxDelay, lag     time.Duration
		crash             bool
	}{
		{objects: 1500, replicas: 1, maxDelay: maxDelay, lag: slow},
		{objects: 2400, replicas: 1, maxDelay: maxDelay},
		{objects: 1500, replicas: 3, maxDelay: maxDelay},
		{objects: 10_000, replicas: 1, maxDelay: 2 * time.Minute, lag: slow},
		{objects: 10_000, replicas: 1, maxDelay: 2 * time.Minute, crash: true},
		{objects: 10_000, replicas: 2, maxDelay: 2 * time.Minute},
	} {
		inWorld(
			t,
			1,
			c.replicas,
			fmt.Sprintf("budget: {bytes: 100, bytesPerSecond: 1, maxDelay: %s}", c.maxDelay),
			func(t *testing.T, w *world) {
				w.lag = c.lag
				w.burst(w.addBundles(c.objects))
				require.Greater(t, len(w.late(0)), c.objects*8/10, "%+v: too few are behind", c)
				if c.crash {
					w.run(time.Second)
					require.Empty(t, w.status().CheckpointProblem)
					w.start(0)
				}
				w.run(c.maxDelay - step)
				require.Zero(t, len(w.late(0)), "%+v", c)
				require.Empty(t, w.status().Limit, "%+v", c)
			},
		)
	}
}

func TestTenThousandBusyObjectsKeepToTheFormulaAndToMaxDelay(t *testing.T) {
	const objects, every, length = 10_000, 20 * time.Second, 4 * time.Minute
	inWorld(t, 1, 1, scarce, func(t *testing.T, w *world) {
		bundles, limits := w.addBundles(objects), w.currentConfig().Budget
		each := objects / int(every/step)
		for i := range int(length / step) {
			for _, o := range bundles[i*each%objects:][:each] {
				w.move(o, summary{ready: o.truth.ready + 1})
			}
			w.run(step)
			elapsed := time.Duration(i+1) * step
			sizes := float64(len(w.objects)) * float64(w.stored) / float64(w.passed)
			formula := float64(
				limits.TotalBytes,
			) + float64(
				limits.TotalBytesPerSecond,
			)*elapsed.Seconds() + sizes*(6+4.0/3*elapsed.Seconds()/limits.Hold().Seconds())
			require.LessOrEqual(t, float64(w.stored), formula, "after %s", elapsed)
			if elapsed == length {
				t.Logf("stored %.0f%% of the formula, with %d wakes and %d writes of the record, of %d bytes in all",
					100*float64(w.stored)/formula, w.wakes, w.records, w.status().CheckpointBytes)
			}
		}
		// The others were stored within the last 20 seconds, and have not written since.
		require.Greater(t, w.status().Kinds[0].Behind, objects*7/10)
		for range limits.MaxDelay / time.Second {
			w.run(time.Second)
			require.Zero(t, len(w.late(limits.MaxDelay)))
		}
		require.Zero(t, w.refused)
		require.Empty(t, w.logged.All())
		// The model's objects are tiny, so the record is held against what Bundles of 25 KB would have saved.
		require.Less(t, w.status().CheckpointBytes, int64(w.deferred-w.passed)*25_000/100)
	})
}

func TestALimitThatIsReachedIsReported(t *testing.T) {
	for _, c := range []struct {
		objects  int
		maxDelay time.Duration
		limit    error
	}{{3500, maxDelay, errTooSlow}, {maxEntries + 100, 2 * time.Minute, errTooMany}} {
		inWorld(
			t,
			1,
			1,
			fmt.Sprintf("budget: {bytes: 100, bytesPerSecond: 1, maxDelay: %s}", c.maxDelay),
			func(t *testing.T, w *world) {
				w.burst(w.addBundles(c.objects))
				require.Equal(t, c.limit.Error(), w.status().Limit)
				require.Equal(t, c.limit.Error(), w.status().Kinds[0].Problem)

				w.run(c.maxDelay - step)
				require.Zero(t, len(w.late(0)))
				require.Equal(t, 1, w.logged.FilterMessageSnippet("reached a limit").Len())
				w.run(limitShows)
				require.Empty(t, w.status().Limit)
			},
		)
	}
}

func TestTheRecordHoldsTenThousandNamesForEachOfThreeReplicas(t *testing.T) {
	inWorld(t, 1, 1, "", func(t *testing.T, w *world) {
		lines := manyLines(10_000)
		value, _, err := encode(lines, maxCheckpointBytes/3)
		require.NoError(t, err)
		read, unreadable := w.replicas[0].waker.decode(value)
		require.Zero(t, unreadable)
		require.Len(t, read, len(lines))
		require.Equal(t, [2]any{lines[9999].ref, lines[9999].targets[0]}, [2]any{read[9999].ref, read[9999].targets[0]})

		value, _, err = encode(lines, 50_000)
		require.ErrorContains(t, err, "of 10000 names fit")
		require.InDelta(t, 45_000, len(value), 5000)
	})
}
