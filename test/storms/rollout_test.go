package storms

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/fleetsim"
)

const (
	chartSize = 600_000
	// recordedRewrites is how often Fleet v0.16.1 rewrote the Bundle in the rollout that RecordedPace follows.
	recordedRewrites = 146
)

func TestHealthyRolloutHasAtLeast80PercentFewerRewritesAndFinishesNoLater(t *testing.T) {
	t.Parallel()
	pace := fleetsim.RecordedPace()
	plain, guarded := rollOutSideBySide(t, pace)
	// A starved controller sums up many events in each write, and then there is less of a storm to stop. A slower
	// timetable brings the storm back. It does the guard no favour, since its budget refills with time.
	missed := func() bool { return guarded.rewrites*5 > plain.rewrites }
	if missed() && plain.rewrites < recordedRewrites*9/10 {
		t.Logf("this machine is too busy for the recorded storm of %d rewrites; again at half the speed", recordedRewrites)
		for _, d := range []*time.Duration{&pace.Install.Min, &pace.Install.Max, &pace.Start.Min, &pace.Start.Max} {
			*d *= 2
		}
		plain, guarded = rollOutSideBySide(t, pace)
	}
	if missed() {
		t.Errorf("%d rewrites are not 80%% fewer than %d", guarded.rewrites, plain.rewrites)
	}
	// A tenth allows for scheduling. Waiting out Fleet's backoff would cost tens of seconds.
	if guarded.took > plain.took+plain.took/10 {
		t.Errorf("the rollout took %s with the guard and %s without", guarded.took, plain.took)
	}
}

type rollout struct {
	rewrites int
	took     time.Duration
}

// rollOutSideBySide runs both rollouts at once and on the same timetable, so that a busy machine slows them alike.
func rollOutSideBySide(t *testing.T, pace fleetsim.Pace) (plain, guarded rollout) {
	options := fleetsim.Options{Clusters: 100, Pace: pace}
	plainFleet := simulate(t, options)
	guardedFleet, guard := simulateGuarded(t, options)
	start := time.Now()
	require.NoError(t, plainFleet.Apply(t.Context(), "app", chartSize))
	require.NoError(t, guardedFleet.Apply(t.Context(), "app", chartSize))
	finish := func(name string, fleet *fleetsim.Fleet) rollout {
		require.NoError(t, fleet.Await(t.Context(), waitLimit, 100, ""))
		journal := fleet.Journal()
		r := rollout{rewrites: len(journal.Rewrites)}
		r.took = journal.Rewrites[r.rewrites-1].At.Sub(start)
		t.Logf("%s: %d rewrites and %d refusals in %.1f s; the count lagged by up to %.1f s",
			name, r.rewrites, journal.Refusals(), r.took.Seconds(), journal.Lag().Seconds())
		return r
	}
	plain, guarded = finish("without the guard", plainFleet), finish("with the guard", guardedFleet)
	if refused := guard.Sum(t, "bundleguard_writes_total", "action=reject", "kind=BundleDeployment"); refused > 0 {
		t.Errorf("%v writes of BundleDeployments were refused", refused)
	}
	return plain, guarded
}

func TestRolloutThatSticksAt97Shows97WithinTwoMinutes(t *testing.T) {
	t.Parallel()
	// With room for only one copy, the budget is spent even if a busy machine sums the rollout up in a few writes.
	options := fleetsim.Options{Namespace: shared.Namespace(t), Clusters: 100, Stuck: 3, Pace: briskPace()}
	options.Pace.Start.Max = 10 * time.Second
	shared.Guard(t, cluster.GuardOptions{
		Config: "budget: {bytes: 700Ki, bytesPerSecond: 1Ki}",
		Hooks:  cluster.HookOptions{Namespaces: options.Namespaces()},
	})
	fleet := simulate(t, options)
	require.NoError(t, fleet.Apply(t.Context(), "app", chartSize))
	cluster.Eventually(t, waitLimit, func() error {
		if ready := len(fleet.Journal().ReadyAt); ready != 97 {
			return fmt.Errorf("%d clusters are ready", ready)
		}
		return nil
	})
	stuck := time.Now()
	require.NoError(t, fleet.Await(t.Context(), 2*time.Minute, 97, fixture.StateNotReady))

	journal := fleet.Journal()
	t.Logf("97/100 was shown after %.1f s and %d refusals", time.Since(stuck).Seconds(), journal.Refusals())
	if journal.Refusals() == 0 {
		t.Error("the guard held nothing back, so this proves nothing")
	}
}

func TestSmallRolloutSeesNoRefusal(t *testing.T) {
	t.Parallel()
	for name, release := range map[string]fleetsim.Release{"v0.11": fleetsim.V011, "v0.16": fleetsim.V016} {
		t.Run(name, func(t *testing.T) {
			fleet, guard := simulateGuarded(t, fleetsim.Options{Clusters: 10, Release: release, Pace: briskPace()})
			require.NoError(t, fleet.Apply(t.Context(), "app", 50_000))
			require.NoError(t, fleet.Await(t.Context(), waitLimit, 10, ""))
			if refused := fleet.Journal().Refusals(); refused > 0 {
				t.Errorf("Fleet saw %d refusals", refused)
			}
			if guard.Sum(t, "bundleguard_writes_total", "class=progress", "action=pass") == 0 {
				t.Error("the guard saw no progress")
			}
		})
	}
}

func TestEstimateOfStoredBytesIsWithin10PercentOfEtcd(t *testing.T) {
	// V011 also sends writes that change nothing, and its samples get absorbed: neither may count as stored.
	pace := briskPace()
	pace.Compare = 300 * time.Millisecond
	fleet, guard := simulateGuarded(t, fleetsim.Options{Clusters: 5, Release: fleetsim.V011, Pace: pace})
	stored := float64(shared.EtcdTook(t, func() {
		require.NoError(t, fleet.Apply(t.Context(), "app", chartSize))
		require.NoError(t, fleet.Await(t.Context(), waitLimit, 5, ""))
		fleet.Drift("app", 25)
		require.NoError(t, fleet.Await(t.Context(), waitLimit, 0, fixture.StateModified))
		cluster.Eventually(t, waitLimit, func() error {
			if absorbed := guard.Sum(t, "bundleguard_writes_total", "kind=BundleDeployment", "action=absorb"); absorbed < 5 {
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
