//go:build realfleet && linux

package realfleet

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/fleetsim"
)

const absorbCommits = "noop: {commits: absorb}"

// twentyBundles are five charts of 0.7 MB and fifteen of 30 kB, each with 25 objects in a namespace of its own.
func twentyBundles() (folders []commit) {
	for i := range 20 {
		c := commit{bundle: fmt.Sprintf("part%02d", i), version: 1, configMaps: 25, size: 26_000}
		c.namespace = c.bundle
		if i < 5 {
			c.size, c.ballast = 618_000, 72_000
		}
		folders = append(folders, c)
	}
	return folders
}

// The same commits are made with no guard, with the default config, and with noop.commits: absorb. The targets are set
// for Fleet v0.16.1.
func TestACommitCostsWhatItChanged(t *testing.T) {
	const clusters, offline = 50, 3
	w, folders := newWorld(t, false), twentyBundles()
	w.addScripted(t, fleetsim.Options{Namespace: workspace, Clusters: clusters})
	r := w.serve(t, 15*time.Second, folders...) // Fleet's default
	ready, changing := len(folders)*clusters, folders[0]
	r.awaitRest(t, ready)

	// step measures some work until Fleet is at rest again, and names the Bundles that were stored or had a deployment
	// stored.
	step := func(t *testing.T, work func()) (c cost, stored []string) {
		before, explain := w.versions(t), r.watchWrites(t)
		c = w.measure(t, func() {
			work()
			r.awaitRest(t, ready)
		})
		t.Logf("the GitRepo's writes, by the fields that they changed: %v", explain())
		return c, w.storedSince(t, before)
	}
	emptyCommit := func(t *testing.T, absorbed bool) {
		c, stored := step(t, func() { t.Logf("the job took %.1f s", r.push(t).took.Seconds()) })
		if !absorbed {
			assert.Len(t, stored, len(folders))
			return
		}
		assert.Zero(t, c.byResource["bundles"].Writes+c.byResource["bundledeployments"].Writes)
		assert.Empty(t, c.errors)
	}
	changeOne := func(t *testing.T, absorbed bool) {
		changing.version++
		c, stored := step(t, func() {
			readied := w.scripted.Journal().Readied
			job := r.push(t, changing)
			cluster.Eventually(t, waitLimit, func() error {
				if n := w.scripted.Journal().Readied - readied; n < ready-(len(folders)-1)*clusters {
					return fmt.Errorf("%d clusters are ready", n)
				}
				return nil
			})
			t.Logf("the job took %.1f s, and the last cluster had the new chart %.1f s after its start",
				job.took.Seconds(), w.scripted.Journal().DeliveredAt.Sub(job.start).Seconds())
		})
		if !absorbed {
			assert.Len(t, stored, len(folders))
			return
		}
		assert.Equal(t, []string{r.bundleName(changing)}, stored)
		assert.Empty(t, c.errors)
	}
	idle := func(t *testing.T) int64 {
		c, stored := step(t, func() { time.Sleep(2 * time.Minute) })
		assert.Empty(t, stored)
		return c.byResource["gitrepos"].Writes
	}

	w.scripted.SetPace(fleetsim.RecordedPace(), 0)
	t.Run("no guard", func(t *testing.T) {
		t.Run("empty commit", func(t *testing.T) { emptyCommit(t, false) })
		t.Run("one Bundle changes", func(t *testing.T) { changeOne(t, false) })
		t.Run("no commit", func(t *testing.T) { assert.GreaterOrEqual(t, idle(t), int64(7)) })
	})
	t.Run("default config", func(t *testing.T) {
		w.guards(t, 1, "")
		t.Run("empty commit", func(t *testing.T) { emptyCommit(t, false) })
		t.Run("one Bundle changes", func(t *testing.T) { changeOne(t, false) })
		t.Run("no commit", func(t *testing.T) { assert.LessOrEqual(t, idle(t), int64(2)) })
	})
	t.Run("absorb", func(t *testing.T) {
		w.guards(t, 1, absorbCommits)
		t.Run("empty commit", func(t *testing.T) { emptyCommit(t, true) })
		t.Run("one Bundle changes", func(t *testing.T) { changeOne(t, true) })

		// A cluster shows that it is offline only once it has missed a change.
		w.scripted.SetPace(briskPace(), 0)
		require.NoError(t, w.scripted.SetOffline(t.Context(), offline))
		ready -= offline
		t.Run("three clusters miss a change", func(t *testing.T) { changeOne(t, true) })
		t.Run("empty commit with three offline", func(t *testing.T) { emptyCommit(t, true) })
	})
	t.Run("no guard with three offline", func(t *testing.T) { emptyCommit(t, false) })
}

// awaitReady waits until the GitRepo and its Bundles show so many deployments ready.
func (r *repo) awaitReady(t *testing.T, ready int) {
	r.world.awaitShown(t, ready)
	require.NoError(t, r.world.scripted.AwaitGitRepo(t.Context(), waitLimit, r.key.Name, ready))
}

// awaitRest also waits until Fleet has stopped writing.
func (r *repo) awaitRest(t *testing.T, ready int) {
	r.awaitReady(t, ready)
	r.world.awaitQuiet(t)
}

// awaitShown waits until all Bundles together show so many deployments ready.
func (w *world) awaitShown(t *testing.T, ready int) {
	cluster.Eventually(t, 4*waitLimit, func() error {
		n, err := w.scripted.ShownReady(t.Context())
		if err == nil && n != ready {
			err = fmt.Errorf("the Bundles show %d deployments ready, want %d", n, ready)
		}
		return err
	})
}

// awaitQuiet waits until no Bundle or BundleDeployment has been stored for five seconds.
func (w *world) awaitQuiet(t *testing.T) {
	last := w.versions(t)
	cluster.Eventually(t, waitLimit, func() error {
		time.Sleep(5 * time.Second)
		previous := last
		last = w.versions(t)
		if !maps.Equal(last, previous) {
			return fmt.Errorf("Fleet still writes %v", w.storedSince(t, previous))
		}
		return nil
	})
}

// versions has the resourceVersion of every Bundle and BundleDeployment. A deployment has the name of its Bundle.
func (w *world) versions(t *testing.T) map[client.ObjectKey]string {
	versions := map[client.ObjectKey]string{}
	for _, kind := range []string{"BundleList", "BundleDeploymentList"} {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(fixture.GVK(kind))
		require.NoError(t, w.Client.List(t.Context(), list))
		for _, object := range list.Items {
			versions[client.ObjectKeyFromObject(&object)] = object.ResourceVersion
		}
	}
	return versions
}

// storedSince names the Bundles that have been stored since, or have had a deployment stored.
func (w *world) storedSince(t *testing.T, before map[client.ObjectKey]string) (names []string) {
	for key, version := range w.versions(t) {
		if before[key] != version {
			names = append(names, key.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// watchWrites follows the GitRepo until explain is called, which counts its stored writes by the status fields that
// they changed.
func (r *repo) watchWrites(t *testing.T) (explain func() map[string]int) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(fixture.GVK("GitRepoList"))
	watch, err := r.world.Client.Watch(t.Context(), list, client.InNamespace(r.key.Namespace))
	require.NoError(t, err)
	done := make(chan map[string]int, 1)
	go func() {
		writes := map[string]int{}
		var before map[string]any
		for event := range watch.ResultChan() {
			if object, ok := event.Object.(*unstructured.Unstructured); ok {
				status, _ := object.Object["status"].(map[string]any)
				if before != nil {
					same := func(field string) bool { return reflect.DeepEqual(before[field], status[field]) }
					writes[strings.Join(slices.DeleteFunc(slices.Sorted(maps.Keys(status)), same), "+")]++
				}
				before = status
			}
		}
		done <- writes
	}()
	return func() map[string]int {
		watch.Stop()
		return <-done
	}
}
