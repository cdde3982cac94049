package diagnose

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/internal/cmd/top"
	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/command"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/fleetsim"
)

func loopOptions(t *testing.T) fleetsim.Options {
	t.Helper()
	return fleetsim.Options{
		Namespace: shared.Namespace(t),
		Clusters:  1,
		Release:   fleetsim.V011,
		Pace:      fleetsim.Pace{Compare: 300 * time.Millisecond},
	}
}

// deploy rolls a Bundle named shop out.
func deploy(t *testing.T, options fleetsim.Options) *fleetsim.Fleet {
	t.Helper()
	fleet, err := fleetsim.Start(t.Context(), shared, options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, fleet.Stop()) })
	require.NoError(t, fleet.Apply(t.Context(), "shop", 200_000))
	require.NoError(t, fleet.Await(t.Context(), waitLimit, 1, ""))
	return fleet
}

func awaitRewrites(t *testing.T, fleet *fleetsim.Fleet, more int) {
	t.Helper()
	want := len(fleet.Journal().Rewrites) + more
	cluster.Eventually(t, waitLimit, func() error {
		if got := len(fleet.Journal().Rewrites); got < want {
			return fmt.Errorf("%d rewrites, want %d", got, want)
		}
		return nil
	})
}

func namesTheLoop(c *command.Run, options fleetsim.Options, agent string) {
	c.T.Helper()
	c.Expect(0,
		"PATH "+options.Namespace+" bundle/shop ", // the first row
		"Bundle "+options.Namespace+"/shop: Sample loop",
		"It only echoes BundleDeployment "+options.ClusterNamespace(0)+"/shop",
		"where the agent ("+agent+") keeps changing status.modifiedStatus.",
		"Remedy: Upgrade Fleet to v0.11.8 or later, and end the drift with diff.comparePatches")
}

func TestTopNamesTheSampleLoopThatTheGuardEnded(t *testing.T) {
	t.Parallel()
	s, options := newSite(t), loopOptions(t)
	guard := s.guard("guard", "", options.Namespaces()...)
	fleet := deploy(t, options)
	fleet.Drift("shop", 25)
	cluster.Eventually(t, waitLimit, func() error {
		if guard.Sum(t, "bundleguard_writes_total", "class=resample", "action=absorb") == 0 {
			return errors.New("the loop has not ended yet")
		}
		return nil
	})
	require.NoError(t, fleet.Await(t.Context(), waitLimit, 0, fixture.StateModified))
	require.NoError(t, fleet.Stop())

	namesTheLoop(admin().run(t, "top", s.flag), options, fixture.AgentUser(options.ClusterNamespace(0)))
	admin().run(t, "top bundle/shop -n "+options.Namespace, s.flag).Expect(0, "GitRepo: "+options.Namespace+"/apps",
		"Since: 20", "Cause: Sample loop.")

	got := command.Decode[top.Ranking](admin().run(t, "top -o json --url", guard.AdminURL()))
	stored, avoided := guard.Sum(t, "bundleguard_stored_bytes_total"), guard.Sum(t, "bundleguard_avoided_bytes_total")
	if float64(got.StoredBytes) != stored ||
		float64(got.AvoidedBytes) != avoided {
		t.Errorf("top says %+v, the metrics %v stored and %v avoided", got.Totals, stored, avoided)
	}
	if guard.Sum(t, "bundleguard_top_object_stored_bytes_per_second", "kind=Bundle", "object_name=shop") <= 0 {
		t.Error("the Bundle is not among the top objects in the metrics")
	}
}

func TestSampleNamesTheLoopWithNoGuardAndOnlyReadAccess(t *testing.T) {
	t.Parallel()
	options := loopOptions(t)
	fleet := deploy(t, options)
	fleet.Drift("shop", 25)
	awaitRewrites(t, fleet, 1)
	viewer := grant(t, "", fixture.Group, []string{"bundles", "bundledeployments"}, "list", "watch")

	sample := viewer.start(t, "top --sample 1h -n "+options.Namespace)
	await(t, &sample.ErrOut, "Watching ")
	awaitRewrites(t, fleet, 12)
	namesTheLoop(sample.Interrupt(), options, "fleetagent")
	sample.Expect(0, "PARTIAL: The sample was interrupted", "The guard would have avoided about", "AVOIDABLE",
		"resample fleetcontroller")

	viewer.run(t, "report --sample 2s -o - -n "+options.Namespace).Expect(0, "A sample of bundles.fleet.cattle.io "+
		"and bundledeployments.fleet.cattle.io", "Only Fleet&#39;s resources were watched")
}

// This test reads etcd's counter, so it runs alone.
func TestSampleCountsWhatEtcdStores(t *testing.T) {
	namespace := shared.Namespace(t)
	bundle := fixture.NewBundle(namespace, "shop", 300_000)
	require.NoError(t, shared.Client.Create(t.Context(), bundle))
	sample := admin().start(t, "top --sample 1h -o json -n "+namespace)
	await(t, &sample.ErrOut, "Watching ")

	took := shared.EtcdTook(t, func() {
		for ready := range 10 {
			require.NoError(t, shared.Client.Status().Update(t.Context(), bundle.Progress(ready, 10)))
		}
	})
	await(t, &sample.ErrOut, "10 writes")

	got, stored := command.Decode[top.Ranking](sample.Interrupt()), float64(took.PutBytes)
	if got.Writes != 10 || math.Abs(float64(got.WrittenBytes)/stored-1) > 0.02 || got.Objects[0].Cause.ID != "fan-out" {
		t.Errorf("etcd stored %.0f bytes, and the sample says:\n%s", stored, sample.Transcript())
	}
}

// This test reads etcd's counter, so it runs alone.
func TestSampleAndItsReplayForetellWhatAGuardLeavesInEtcd(t *testing.T) {
	// Nothing refills or comes due while the test runs, so its speed does not matter.
	const settings = "budget: {bytes: 1Mi, bytesPerSecond: 1, maxDelay: 10m}"
	controller := shared.As(t, fixture.ControllerUser)
	rollOut := func(namespace string) int64 {
		bundle := fixture.NewBundle(namespace, "shop", 200_000)
		return shared.EtcdTook(t, func() {
			require.NoError(t, controller.Create(t.Context(), bundle))
			require.NoError(t, controller.Create(t.Context(), fixture.NewBundleDeployment(bundle, namespace, "east")))
			for ready := range 28 {
				require.NoError(
					t,
					controller.Status().Update(t.Context(), bundle.Progress(ready, 100),
						client.FieldOwner("fleetcontroller")),
				)
			}
		}).PutBytes
	}
	unguarded, guarded := shared.Namespace(t), shared.Namespace(t)
	config, trace := " --config "+save(t, "config", []byte(settings)), filepath.Join(t.TempDir(), "trace")

	sample := admin().start(t,
		"top --sample 1h --resource bundles,bundledeployments -o json -n "+unguarded+config+" --record "+trace)
	await(t, &sample.ErrOut, "Watching ")
	withoutGuard := rollOut(unguarded)
	await(t, &sample.ErrOut, "30 writes")
	sampled := command.Decode[top.Ranking](sample.Interrupt())
	replayed := command.Decode[top.Ranking](admin().run(t, "replay -o json "+trace+config))

	guard := shared.Guard(t,
		cluster.GuardOptions{Config: settings, Hooks: cluster.HookOptions{Namespaces: []string{guarded}}})
	withGuard := rollOut(guarded)
	live := command.Decode[top.Ranking](admin().run(t, "top -o json --url", guard.AdminURL()))
	t.Logf("etcd stored %d bytes, and %d with a guard. Foretold: %d by the sample, %d by its replay. "+
		"The guard says %d.",
		withoutGuard, withGuard, sampled.WrittenBytes-sampled.AvoidableBytes, replayed.StoredBytes, live.StoredBytes)

	require.Less(t, withGuard, withoutGuard/2)
	require.InEpsilon(t, withGuard, live.StoredBytes, 0.01)
	// The Bundle is still behind, since no controller is here to be woken. Both estimates count the write that it is
	// owed.
	inTheEnd := withGuard + live.Objects[0].Size
	for _, got := range []top.Ranking{sampled, replayed} {
		require.InEpsilon(t, withoutGuard, got.WrittenBytes, 0.01)
		require.InEpsilon(t, inTheEnd, got.WrittenBytes-got.Saved(), 0.01)
		require.Equal(t, live.Deferred, got.Deferred)
	}
}
