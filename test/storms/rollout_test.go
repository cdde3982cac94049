package storms

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/test/spread"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/fleetsim"
)

const chartSize = 700_000

// The clusters report one after the other, each once the controller has answered the last, so that the storm is the
// same on any machine. Nothing refills meanwhile, and test/bench has the rollout that runs against the clock.
func TestARolloutStoresAFixedFewCopiesAndFleetSeesNoError(t *testing.T) {
	const clusters = 30
	rollOut := func(fleet *fleetsim.Fleet, answered func() int) int64 {
		return shared.EtcdTook(t, func() {
			require.NoError(t, fleet.Apply(t.Context(), "app", chartSize))
			require.NoError(t, fleet.Await(t.Context(), waitLimit, 0, fixture.StateNotReady))
			for ready := 1; ready <= clusters; ready++ {
				before := answered()
				fleet.Unstick("app", ready)
				cluster.Eventually(t, waitLimit, func() error {
					if answered() == before {
						return fmt.Errorf("the controller has not answered cluster %d", ready)
					}
					return nil
				})
			}
			require.NoError(t, fleet.Await(t.Context(), waitLimit, clusters, ""))
			require.NoError(t, fleet.AwaitGitRepo(t.Context(), waitLimit, fixture.Repo, clusters))
		}).PutBytes
	}
	options := fleetsim.Options{Clusters: clusters, Stuck: clusters, GitRepo: true}

	plain := simulate(t, options)
	without := rollOut(plain, func() int { return plain.Journal().Shown().Summary.Ready })
	guarded, guard := simulateGuarded(t, options, "budget: {bytesPerSecond: 1, maxDelay: 1h}")
	with := rollOut(guarded,
		func() int { return int(guard.Sum(t, "bundleguard_writes_total", "kind=Bundle", "subresource=status")) })

	t.Logf("etcd stored %.1f MB without the guard and %.1f MB with it", float64(without)/megabyte,
		float64(with)/megabyte)
	require.Greater(t, without, int64(clusters*chartSize))
	// The create, the finalizer, three states, the one copy in the budget, and less than three for all the other
	// objects.
	require.Less(t, with, int64(9*chartSize))
	require.Zero(t, guarded.Journal().Refusals())
}

func TestARolloutThatSticksEndsWithTheTrueCounts(t *testing.T) {
	t.Parallel()
	const held = "budget: {bytes: 1Ki, bytesPerSecond: 1, maxDelay: "
	for name, c := range map[string]struct {
		release  fleetsim.Release
		replicas int
		config   string
		// then follows the last cluster's report.
		then func(*testing.T, *cluster.Guard)
	}{
		"v0.16":        {fleetsim.V016, 1, held + "8s}", nil},
		"v0.11":        {fleetsim.V011, 1, held + "8s}", nil},
		"two replicas": {fleetsim.V016, 2, held + "8s}", nil},
		"a guard killed": {fleetsim.V016, 1, held + "1h}", func(t *testing.T, guard *cluster.Guard) {
			require.NoError(t, guard.Restart(t.Context()))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const clusters, ready = 12, 9
			options := fleetsim.Options{
				Namespace: shared.Namespace(t),
				Clusters:  clusters,
				Stuck:     clusters,
				Release:   c.release,
				GitRepo:   true,
			}
			require.NoError(t, shared.CreateNamespace(t.Context(), options.Namespace))
			replicas, err := spread.Start(t.Context(), shared, c.replicas,
				cluster.GuardOptions{Config: c.config, Hooks: cluster.HookOptions{Namespaces: options.Namespaces()}})
			require.NoError(t, err)
			t.Cleanup(func() { require.NoError(t, replicas.Stop(context.Background())) })
			fleet := simulate(t, options)
			require.NoError(t, fleet.Apply(t.Context(), "app", 50_000))

			// One more cluster reports each time that the last has been heard, until one is held.
			held := func() (n float64) {
				for _, guard := range replicas.Guards {
					n += guard.Sum(t, "bundleguard_writes_total", "kind=Bundle", "action=defer")
				}
				return n
			}
			for n := 1; n <= ready; n++ {
				before := held()
				fleet.Unstick("app", n)
				cluster.Eventually(t, waitLimit, func() error {
					if j := fleet.Journal(); len(j.ReadyAt) < n || j.Shown().Summary.Ready < n && held() == before {
						return fmt.Errorf("the controller has not answered cluster %d", n)
					}
					return nil
				})
			}
			require.Positive(t, held(), "the guard held nothing back, so this proves nothing")
			if c.then != nil {
				require.Less(t, fleet.Journal().Shown().Summary.Ready, ready)
				c.then(t, replicas.Guards[0])
			}

			// The model test in internal/wake holds the guard to maxDelay, on a clock of its own.
			require.NoError(t, fleet.Await(t.Context(), waitLimit, ready, fixture.StateNotReady))
			require.NoError(t, fleet.AwaitGitRepo(t.Context(), waitLimit, fixture.Repo, ready))
			if c.replicas == 1 {
				require.Zero(t, fleet.Journal().Refusals())
			}
		})
	}
}

func TestABundleEndsWithItsDeploymentsListOfDrift(t *testing.T) {
	t.Parallel()
	fleet, guard := simulateGuarded(t, fleetsim.Options{Clusters: 1},
		"budget: {samples: 0, bytes: 1Ki, bytesPerSecond: 1, maxDelay: 4s}")
	require.NoError(t, fleet.Apply(t.Context(), "app", 50_000))
	require.NoError(t, fleet.Await(t.Context(), waitLimit, 1, ""))
	drift := fixture.Drift(25)
	for repaired := range 9 {
		reports := guard.Sum(t, "bundleguard_writes_total", "kind=Bundle")
		fleet.SetDrift("app", drift[repaired:])
		cluster.Eventually(t, waitLimit, func() error {
			if guard.Sum(t, "bundleguard_writes_total", "kind=Bundle") == reports {
				return errors.New("the controller has not answered")
			}
			return nil
		})
	}
	cluster.Eventually(t, waitLimit, func() error {
		if listed := fleet.Journal().Shown().Summary.NonReadyResources; len(listed) == 0 ||
			!slices.Equal(listed[0].ModifiedStatus, drift[8:18]) {
			return fmt.Errorf("the Bundle lists %v", listed)
		}
		return nil
	})
	require.Zero(t, guard.Sum(t, "bundleguard_writes_total", "class=resample"))
}

func TestEstimateOfStoredBytesIsWithin10PercentOfEtcd(t *testing.T) {
	// V011 also sends writes that change nothing, and its samples get absorbed: neither may count as stored.
	pace := briskPace()
	pace.Compare = 300 * time.Millisecond
	fleet, guard := simulateGuarded(t, fleetsim.Options{Clusters: 5, Release: fleetsim.V011, Pace: pace},
		"budget: {maxDelay: 8s}")
	stored := float64(shared.EtcdTook(t, func() {
		require.NoError(t, fleet.Apply(t.Context(), "app", chartSize))
		require.NoError(t, fleet.Await(t.Context(), waitLimit, 5, ""))
		fleet.Drift("app", 25)
		require.NoError(t, fleet.Await(t.Context(), waitLimit, 0, fixture.StateModified))
		cluster.Eventually(t, waitLimit, func() error {
			absorbed := guard.Sum(t, "bundleguard_writes_total", "kind=BundleDeployment", "action=absorb")
			if absorbed < 5 {
				return fmt.Errorf("%v samples were absorbed", absorbed)
			}
			return nil
		})
		// A write on its way has been counted but not yet stored, so the storm must be over before the two are read.
		fleet.Drift("app", 0)
		require.NoError(t, fleet.Await(t.Context(), waitLimit, 5, ""))
	}).PutBytes)
	estimate := guard.Sum(t, "bundleguard_stored_bytes_total")
	t.Logf("etcd stored %.0f bytes, and the guard estimates %.0f (%+.1f%%)", stored, estimate, 100*estimate/stored-100)
	if math.Abs(estimate-stored) > stored/10 {
		t.Error("the estimate is off by more than 10%")
	}
}
