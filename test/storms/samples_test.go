package storms

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/fleetsim"
)

const megabyte = 1_000_000

func TestSampleLoopEndsAndNoWriterSeesAnError(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	options := fleetsim.Options{
		Clusters: 1,
		Release:  fleetsim.V011,
		Pace:     fleetsim.Pace{Compare: fleetsim.RecordedPace().Compare},
	}
	plain := simulate(t, options)
	guarded, guard := simulateGuarded(t, options, "")
	for _, fleet := range []*fleetsim.Fleet{plain, guarded} {
		require.NoError(t, fleet.Apply(ctx, "app", megabyte))
		require.NoError(t, fleet.Await(ctx, waitLimit, 1, ""))
	}
	deployed := guarded.Journal()
	plain.Drift("app", 25)
	guarded.Drift("app", 25)
	require.NoError(t, guarded.Await(ctx, waitLimit, 0, fixture.StateModified))

	// The loop with no guard is the clock. The other has ended once its writers send nothing for five turns of that
	// one.
	writes, since := -1.0, 0
	cluster.Eventually(t, waitLimit, func() error {
		turns := len(plain.Journal().Rewrites)
		if now := guard.Sum(t, "bundleguard_writes_total"); now != writes {
			writes, since = now, turns
		}
		if turns < since+5 {
			return fmt.Errorf("no rest after %v writes; the loop with no guard has made %d turns", writes, turns)
		}
		return nil
	})
	require.NoError(t, plain.Stop())

	journal := guarded.Journal()
	t.Logf("the loop ended after %d rewrites of the Bundle", len(journal.Rewrites)-len(deployed.Rewrites))
	if guard.Sum(t, "bundleguard_writes_total", "class=resample", "action=absorb") == 0 {
		t.Error("the loop ended, but not by an absorbed sample")
	}
	if err := errors.Join(journal.Errors[len(deployed.Errors):]...); err != nil {
		t.Errorf("writers saw errors: %v", err)
	}
	if listed := journal.Shown().Summary.NonReadyResources[0].ModifiedStatus; len(listed) != fixture.ListLimit {
		t.Errorf("the Bundle lists %d drifted objects, want ten", len(listed))
	}

	guarded.Drift("app", 0)
	require.NoError(t, guarded.Await(ctx, 2*time.Minute, 1, ""))
}

func TestWriterThatKeepsSamplingStoresAtLeast95PercentLess(t *testing.T) {
	ctx, controller := t.Context(), shared.As(t, fixture.ControllerUser)
	sendSamples := func(namespace string) float64 {
		rng := rand.New(rand.NewPCG(1, 2))
		bundle := fixture.NewBundle(namespace, "app", megabyte)
		deployment := fixture.NewBundleDeployment(bundle, namespace, "east")
		require.NoError(t, controller.Create(ctx, bundle))
		return float64(shared.EtcdTook(t, func() {
			for range 120 {
				before := &fixture.Bundle{ObjectMeta: bundle.ObjectMeta, Status: bundle.Status}
				bundle.Summarize(deployment.Report(fixture.Sample(rng, fixture.Drift(25)), nil))
				after := &fixture.Bundle{ObjectMeta: bundle.ObjectMeta, Status: bundle.Status}
				require.NoError(t, controller.Status().Patch(ctx, after, client.MergeFrom(before)))
				bundle = after
			}
		}).PutBytes)
	}
	without := sendSamples(shared.Namespace(t))
	namespace := shared.Namespace(t)
	// Nothing refills, so it does not matter how long the samples take.
	shared.Guard(
		t,
		cluster.GuardOptions{
			Config: "budget: {sampleEvery: 24h}",
			Hooks:  cluster.HookOptions{Namespaces: []string{namespace}},
		},
	)
	with := sendSamples(namespace)

	t.Logf("etcd stored %.1f MB without the guard and %.1f MB with it: %.1f%% less", without/megabyte, with/megabyte,
		100-100*with/without)
	if without < 115*megabyte || with > 0.05*without {
		t.Error("want about 120 MB without the guard, and at least 95% less with it")
	}
}
