//go:build realfleet && linux

package realfleet

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
)

type scenario struct {
	name string
	play func(*testing.T, *world)
}

func story() []scenario {
	// Fleet compresses a Bundle from 1,000,000 bytes, so one just under that is the worst.
	first := commit{workspace: workspace, bundle: "shop", version: 1, configMaps: 25, size: 950_000}
	shop := first
	shop.version = 2
	healed := commit{workspace: workspace, bundle: "healed", version: 1, configMaps: 3, size: 3000}
	base := commit{workspace: workspace, bundle: "base", version: 1, configMaps: 1, size: 1000}
	addon := commit{workspace: workspace, bundle: "addon", version: 1, configMaps: 1, size: 1000,
		fleetYAML: "dependsOn: [{name: " + base.bundleName() + "}]\n"}
	wide := commit{workspace: bigWorkspace, bundle: "wide", version: 1, configMaps: 15, size: 600_000}

	return []scenario{
		{"first deploy", func(t *testing.T, w *world) { w.deploy(t, first) }},
		{"new commit", func(t *testing.T, w *world) { w.deploy(t, shop) }},
		{"drift", func(t *testing.T, w *world) { w.drift(t, shop) }},
		{"repair", func(t *testing.T, w *world) {
			w.edit(t, shop, fmt.Sprint(shop.version))
			w.await(t, shop.key(), "1/1", "")
		}},
		{"drift correction", func(t *testing.T, w *world) {
			healed := healed
			healed.fleetYAML = "correctDrift: {enabled: true}\n"
			w.deploy(t, healed, "--correct-drift")
			w.edit(t, healed, "edited")
			w.awaitDeployed(t, healed, healed.configMaps)
			w.await(t, healed.key(), "1/1", "")
		}},
		{"dependsOn waits", func(t *testing.T, w *world) {
			require.NoError(t, w.apply(t, addon))
			w.await(t, addon.key(), "0/1", fixture.StateErrApplied)
			w.awaitDeployed(t, addon, 0)
		}},
		{"dependsOn proceeds", func(t *testing.T, w *world) {
			w.deploy(t, base)
			w.awaitDeployed(t, addon, addon.configMaps)
			w.await(t, addon.key(), "1/1", "")
		}},
		{"oversized Bundle", func(t *testing.T, w *world) { w.oversize(t, base) }},
		{"rollout to 100 clusters", func(t *testing.T, w *world) { w.rollOut(t, wide, 100) }},
		{"partitioned rollout", func(t *testing.T, w *world) { w.rollOutInWaves(t, wide) }},
		{"delete", func(t *testing.T, w *world) { w.remove(t, shop, healed, addon, base, wide) }},
	}
}

func (w *world) deploy(t *testing.T, c commit, flags ...string) {
	require.NoError(t, w.apply(t, c, flags...))
	w.awaitDeployed(t, c, c.configMaps)
	w.await(t, c.key(), "1/1", "")
}

// edit changes all of a commit's ConfigMaps behind Fleet's back.
func (w *world) edit(t *testing.T, c commit, version string) {
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"data":{"version":%q}}`, version))
	for i := range c.configMaps {
		require.NoError(
			t,
			w.Client.Patch(t.Context(),
				&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: targetNamespace, Name: c.configMap(i)}},
				patch),
		)
	}
}

// drift edits more than ten objects, which starts the sample loop in a Fleet that has one, and watches for a minute and
// a half.
func (w *world) drift(t *testing.T, c commit) {
	mark, start := w.mark(), time.Now()
	t.Logf("in the first half minute: %d bytes", w.EtcdTook(t, func() {
		w.edit(t, c, "edited")
		w.await(t, c.key(), "0/1", fixture.StateModified)
		time.Sleep(time.Until(start.Add(30 * time.Second)))
	}).PutBytes)

	deployment := &fixture.BundleDeployment{}
	require.NoError(t,
		w.Client.Get(t.Context(), client.ObjectKey{Namespace: agentNamespace, Name: c.bundleName()}, deployment))
	f := &w.figures
	f.sampleLoop = !deployment.Status.IncompleteState

	bundles := &metav1.PartialObjectMetadataList{}
	bundles.SetGroupVersionKind(fixture.GVK("BundleList"))
	require.NoError(t, w.Client.List(t.Context(), bundles, client.InNamespace(workspace)))
	watch, err := w.Client.Watch(t.Context(), bundles, client.InNamespace(workspace),
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: bundles.ResourceVersion}})
	require.NoError(t, err)
	stored := w.EtcdTook(t, func() {
		timer := time.AfterFunc(time.Minute, watch.Stop)
		for event := range watch.ResultChan() {
			if _, ok := event.Object.(*metav1.PartialObjectMetadata); ok {
				f.driftRewrites++
			}
		}
		if timer.Stop() {
			t.Fatal("the watch ended early")
		}
	}).PutBytes
	f.driftBytesPerMinute, f.driftErrors = stored, w.errorsSince(mark)
	t.Logf("in the minute after that: %d bytes and %d Bundle rewrites; %d errors in all",
		f.driftBytesPerMinute, f.driftRewrites, len(f.driftErrors))
}

// oversize commits too much to a deployed Bundle. The job fails, and what was deployed stays.
func (w *world) oversize(t *testing.T, c commit) {
	ballasts := []int{1_700_000} // more than etcd takes
	if w.guard != nil {
		ballasts = append(ballasts, 1_500_000) // only the guard's size limit refuses this one
	}
	for _, ballast := range ballasts {
		big := c
		big.version, big.ballast = c.version+1, ballast
		err := w.apply(t, big)
		t.Logf("%d bytes: %v", ballast, err)
		if err == nil {
			t.Fatal("the Bundle was stored")
		}
		if w.guard != nil && !strings.Contains(err.Error(), "ballast.txt") {
			t.Error("the job's error does not name the largest file")
		}
	}
	w.awaitDeployed(t, c, c.configMaps)
}

func (w *world) remove(t *testing.T, commits ...commit) {
	for _, c := range commits {
		require.NoError(
			t,
			w.Client.Delete(t.Context(),
				&fixture.Bundle{ObjectMeta: metav1.ObjectMeta{Namespace: c.workspace, Name: c.bundleName()}}),
		)
	}
	cluster.Eventually(t, waitLimit, func() error {
		time.Sleep(time.Second)
		return difference(w.state(t), nil)
	})
}
