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

// The benchmark has the bytes. This says which objects were stored.
func TestACommitCostsWhatItChanged(t *testing.T) {
	s := newSite(t, twentyBundles(), 50)
	s.scripted.SetPace(fleetsim.Pace{}, 0)
	s.firstRollout(t)
	s.awaitRest(t)
	s.scripted.SetPace(briskPace(), 0)
	changing := []string{s.repo.bundleName(s.folders[0])}

	// storedBy names the Bundles that some work stored, or had a deployment of stored.
	storedBy := func(t *testing.T, work func(*testing.T) time.Duration) []string {
		before := s.versions(t)
		c := s.measure(t, func() {
			work(t)
			s.awaitRest(t)
		})
		assert.Empty(t, c.errors)
		return s.storedSince(t, before)
	}
	storedPolls := func(t *testing.T) int64 {
		return s.measure(t, func() { time.Sleep(2 * time.Minute) }).byResource["gitrepos"].Writes
	}

	t.Run("no guard", func(t *testing.T) {
		before := s.versions(t)
		s.emptyCommit(t)
		s.awaitRest(t)
		assert.Len(t, s.storedSince(t, before), len(s.folders))
		assert.GreaterOrEqual(t, storedPolls(t), int64(7))
	})
	t.Run(withAbsorbed, func(t *testing.T) {
		s.guards(t, 1, absorbCommits)
		assert.Empty(t, storedBy(t, s.emptyCommit))
		assert.Equal(t, changing, storedBy(t, s.changeChart))
		assert.LessOrEqual(t, storedPolls(t), int64(2))

		// A cluster shows that it is offline only once it has missed a change.
		s.offline = 3
		require.NoError(t, s.scripted.SetOffline(t.Context(), siteClusters+s.offline))
		assert.Equal(t, changing, storedBy(t, s.changeChart))
		assert.Empty(t, storedBy(t, s.emptyCommit))
	})
}

// awaitReady waits until the GitRepo and its Bundles show so many deployments ready.
func (r *repo) awaitReady(t *testing.T, ready int) {
	r.world.awaitShown(t, ready)
	require.NoError(t, r.world.scripted.AwaitGitRepo(t.Context(), waitLimit, r.key.Name, ready))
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
