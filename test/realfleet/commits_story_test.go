//go:build realfleet && linux

package realfleet

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/fleetsim"
)

// A turn is one step in the life of a GitRepo.
type turn struct {
	name string
	play func(*testing.T, *repo)
	// stored names the Bundles that may be stored, or have a deployment stored, with noop.commits: absorb. Those that
	// are labelled get the newest commit.
	stored, labelled []string
}

func TestAbsorbedCommitsDeployTheSameAsNoGuard(t *testing.T) {
	web := commit{bundle: "web", version: 1, configMaps: 3, size: 3000}
	api := commit{bundle: "api", version: 1, configMaps: 2, size: 2000, fleetYAML: "helm: {values: {replicas: 2}}\n"}
	old := commit{bundle: "old", version: 1, configMaps: 1, size: 1000}
	docs := commit{bundle: "docs", version: 1, configMaps: 1, size: 1000}

	states := map[string][]string{}
	tell := func(t *testing.T, w *world, afterEach func(t *testing.T, turn string)) {
		w.startAgent(t)
		// Agents that answer at once can leave a stale count in a Bundle, since Fleet patches against its cache.
		w.addScripted(t,
			fleetsim.Options{Namespace: workspace, Clusters: 4, Objects: 3, Release: fleetsim.V011, Pace: briskPace()})
		r := w.serve(t, 2*time.Second, web, api, old, docs)
		r.awaitReady(t, 16)
		w.awaitQuiet(t)
		for _, turn := range turns(r.head(t), web, api, old, docs) {
			ok := t.Run(turn.name, func(t *testing.T) {
				before := w.versions(t)
				w.measure(t, func() {
					turn.play(t, r)
					afterEach(t, turn.name)
				})
				if w.guard != nil {
					assert.Subset(t, turn.stored, w.storedSince(t, before))
					assert.Subset(t, w.labelledWith(t, r.head(t)), turn.labelled)
				}
			})
			if !ok {
				t.FailNow() // Each turn starts from the one before.
			}
		}
		t.Logf("the agent ran Helm %d times", w.helmRuns())
	}
	withoutLabels := func(state []string) []string {
		return slices.DeleteFunc(state, func(line string) bool { return strings.HasPrefix(line, labelLine) })
	}

	if !t.Run("no guard", func(t *testing.T) {
		w := newWorld(t, false)
		tell(t, w, func(t *testing.T, turn string) { states[turn] = withoutLabels(w.settled(t, 5*time.Second)) })
	}) {
		return
	}
	t.Run("absorb", func(t *testing.T) {
		w := newWorld(t, false)
		w.guard = w.Guard(t, cluster.GuardOptions{Config: absorbCommits})
		tell(t, w, func(t *testing.T, turn string) {
			cluster.Eventually(t, maxDelay,
				func() error { return difference(withoutLabels(w.settled(t, 5*time.Second)), states[turn]) })
		})
		w.requireSoundGuard(t)
	})
}

func turns(first string, web, api, old, docs commit) []turn {
	const webName, apiName, oldName, docsName = "shop-web-app", "shop-api-app", "shop-old-app", "shop-docs-app"
	const movedName = "shop-manual-app"
	all := []string{webName, apiName, oldName, docsName}
	web2 := web
	web2.version++
	empty := func(t *testing.T, r *repo) { r.push(t) }
	offline := func(t *testing.T, r *repo, n int) { require.NoError(t, r.world.scripted.SetOffline(t.Context(), n)) }
	deployed := func(t *testing.T, r *repo, folders ...commit) {
		for _, c := range folders {
			r.world.awaitDeployed(t, c, c.configMaps)
		}
	}

	return []turn{
		{"empty commit", empty, nil, nil},
		{"new cluster", func(t *testing.T, r *repo) {
			r.world.joinAgent(t)
			deployed(t, r, web, api, old, docs)
			r.awaitReady(t, 20)
		}, all, nil},
		{"one Bundle changes while three clusters are offline", func(t *testing.T, r *repo) {
			offline(t, r, 3)
			r.push(t, web2)
			deployed(t, r, web2)
			r.awaitReady(t, 17)
		}, []string{webName}, []string{webName}},
		{"empty commit while they are offline", empty, nil, nil},
		{"they come back", func(t *testing.T, r *repo) {
			offline(t, r, 0)
			r.awaitReady(t, 20)
		}, []string{webName}, nil},
		{"Force Update", func(t *testing.T, r *repo) {
			runs := r.world.helmRuns()
			r.awaitJob(t, func() {
				require.NoError(
					t,
					r.world.Client.Patch(t.Context(), r.get(t),
						client.RawPatch(types.MergePatchType, []byte(`{"spec":{"forceSyncGeneration":1}}`))),
				)
			})
			cluster.Eventually(t, waitLimit, func() error {
				if n := r.world.helmRuns() - runs; n < len(all) {
					return fmt.Errorf("the agent has run Helm %d times", n)
				}
				return nil
			})
			r.awaitReady(t, 20)
		}, all, all},
		{"deleted folder", func(t *testing.T, r *repo) {
			r.git(t, "rm", "-r", old.bundleName())
			r.push(t)
			r.world.awaitDeployed(t, old, 0)
		}, []string{oldName}, nil},
		{"failing Bundle", func(t *testing.T, r *repo) {
			unknown := "{apiVersion: example.invalid/v1, kind: Unknown, metadata: {name: unknown}}"
			require.NoError(t,
				os.WriteFile(filepath.Join(r.dir, api.bundleName(), "unknown.yaml"), []byte(unknown), 0o600))
			r.push(t)
			r.world.await(t, client.ObjectKey{Namespace: workspace, Name: apiName}, "4/5", fixture.StateErrApplied)
		}, []string{apiName}, []string{apiName}},
		{"empty commit while it fails", empty, []string{apiName}, []string{apiName}},
		{"rollback to the first commit", func(t *testing.T, r *repo) {
			r.awaitJob(t, func() { r.git(t, "reset", "--hard", first) })
			deployed(t, r, web, api, old, docs)
			r.awaitReady(t, 20)
		}, []string{webName, apiName, oldName}, []string{webName, apiName, oldName}},
		{"moved folder", func(t *testing.T, r *repo) {
			moved := docs
			r.git(t, "mv", docs.bundleName(), "manual-app")
			if handsObjectsOver(t) {
				r.push(t)
			} else {
				moved.bundle = "manual"
				r.git(t, "rm", "-r", "--force", moved.bundleName())
				r.push(t, moved)
			}
			r.world.await(t, client.ObjectKey{Namespace: workspace, Name: movedName}, "5/5", "")
			deployed(t, r, moved)
		}, []string{docsName, movedName}, []string{movedName}},
		{"setting turned off", func(t *testing.T, r *repo) {
			if guard := r.world.guard; guard != nil {
				guard.Reconfigure(t, waitLimit, "")
			}
			r.push(t)
		}, []string{webName, apiName, oldName, movedName}, []string{webName, apiName, oldName, movedName}},
	}
}

// handsObjectsOver is true from Fleet v0.15. Before that, the old and the new Bundle of a moved folder race for its
// objects, with no guard too, so the story gives those new names.
func handsObjectsOver(t *testing.T) bool {
	crds, err := os.ReadFile(os.Getenv("FLEET_CRDS"))
	require.NoError(t, err)
	return strings.Contains(string(crds), " overwrites:")
}

// labelledWith names the Bundles that have this commit in their label, as do all their deployments.
func (w *world) labelledWith(t *testing.T, commit string) (names []string) {
	var bundles fixture.BundleList
	var deployments fixture.BundleDeploymentList
	require.NoError(
		t,
		errors.Join(w.Client.List(t.Context(), &bundles, client.MatchingLabels{fixture.CommitLabel: commit}),
			w.Client.List(t.Context(), &deployments)),
	)
	for _, b := range bundles.Items {
		behind := func(d fixture.BundleDeployment) bool {
			return d.Name == b.Name && d.Labels[fixture.CommitLabel] != commit
		}
		if !slices.ContainsFunc(deployments.Items, behind) {
			names = append(names, b.Name)
		}
	}
	return names
}
