//go:build realfleet && linux

package realfleet

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/internal/cmd/check"
	"github.com/bundleguard/bundleguard/test/command"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/fleetsim"
)

// check runs the command on the work tree, with Fleet's own CLI and the GitRepo as the cluster has it.
func (r *repo) check(t *testing.T, config string, args ...string) check.Result {
	dir := t.TempDir()
	manifest, configFile := filepath.Join(dir, "gitrepo.json"), filepath.Join(dir, "config.yaml")
	stored := &unstructured.Unstructured{}
	stored.SetGroupVersionKind(fixture.GVK("GitRepo"))
	require.NoError(t, r.world.Client.Get(t.Context(), r.key, stored))
	text, err := stored.MarshalJSON()
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(manifest, text, 0o600))
	require.NoError(t, os.WriteFile(configFile, []byte(cmp.Or(config, "{}")), 0o600))
	require.NoError(t, os.Symlink(filepath.Join(os.Getenv("FLEET_BIN"), "fleetcli"), filepath.Join(dir, "fleet")))

	run := r.world.Command(t, "",
		append([]string{"check", r.dir, "--gitrepo", manifest, "--config", configFile, "-o", "json"}, args...)...)
	run.Env = []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "HOME=" + dir, "TMPDIR=" + dir}
	return command.Decode[check.Result](run.Wait())
}

// smallBundles are charts of 5 kB, each with five objects.
func smallBundles(n int) (folders []commit) {
	for i := range n {
		name := fmt.Sprintf("part%03d", i)
		folders = append(folders, commit{bundle: name, namespace: name, version: 1, configMaps: 5, size: 4000})
	}
	return folders
}

// With the guard, the estimate comes within a quarter of what is stored.
// With no guard, what Fleet stores depends on how much CPU it has, so that estimate is only logged.
func TestCheckEstimatesACommitWithinAQuarter(t *testing.T) {
	for _, shape := range []struct {
		folders  []commit
		clusters int
	}{{twentyBundles(), 50}, {smallBundles(200), 10}, {twentyBundles()[:3], 100}} {
		t.Run(fmt.Sprintf("%d Bundles on %d clusters", len(shape.folders), shape.clusters), func(t *testing.T) {
			s := newSite(t, shape.folders, shape.clusters)
			s.scripted.SetPace(fleetsim.Pace{}, 0)
			s.firstRollout(t)
			s.awaitRest(t)
			s.scripted.SetPace(s.agents.Pace, 0)

			t.Run("no guard", func(t *testing.T) { s.compareEstimates(t, "mode: observe") })
			for _, guard := range [][2]string{{"the defaults", ""}, {withAbsorbed, absorbCommits}} {
				name, config := guard[0], guard[1]
				t.Run(name, func(t *testing.T) {
					s.guards(t, 1, config)
					for _, c := range s.compareEstimates(t, config) {
						assert.InEpsilon(t, c.stored, c.GuardedBytes, 0.25)
					}
				})
			}
		})
	}
}

// A comparison is one commit's estimate, and what etcd stored for it.
type comparison struct {
	*check.Estimate
	stored int64
}

// compareEstimates makes two commits.
func (s *site) compareEstimates(t *testing.T, config string) (all []comparison) {
	compare := func(name string, push func(*testing.T) time.Duration) {
		result := s.repo.check(t, config, "--base", "HEAD", "--clusters", fmt.Sprint(s.joined))
		estimate, explain := result.Merge.Stores, s.repo.watchWrites(t)
		c := s.measure(t, func() {
			push(t)
			s.awaitRest(t)
		})
		// A poll that finds nothing stores the GitRepo with or without the commit.
		gitRepo := c.byResource["gitrepos"]
		stored := c.bytes - int64(explain()["lastPollingTriggered"])*gitRepo.Bytes/gitRepo.Writes
		t.Logf("%s: check estimated %.2f to %.2f MB, and etcd stored %.2f besides polls", name,
			mb(estimate.GuardedBytes), mb(estimate.StalledBytes), mb(stored))
		all = append(all, comparison{estimate, stored})
	}
	next := s.folders[0]
	next.version++
	next.write(t, filepath.Join(s.repo.dir, next.bundleName()))
	compare("changed chart", s.changeChart)
	compare("empty commit", s.emptyCommit)
	return all
}

func TestCheckForeseesTheSizeOfAHelmRelease(t *testing.T) {
	w := newWorld(t, false)
	w.startAgent(t)
	w.joinAgent(t)
	r := w.serve(t, 3*time.Second, commit{bundle: "data", version: 1, configMaps: 1, size: 1000})
	bundle := client.ObjectKey{Namespace: workspace, Name: "shop-data-app"}
	push := func(size int) check.Object {
		noise := make([]byte, size*3/4)
		_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
		manifest := "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: noise}\n" +
			"data:\n  noise: " + base64.StdEncoding.EncodeToString(noise) + "\n"
		require.NoError(t, os.WriteFile(filepath.Join(r.dir, "data-app", "noise.yaml"), []byte(manifest), 0o600))
		r.push(t)
		return r.check(t, "").Objects[0]
	}

	fits := push(380 << 10)
	assert.Equal(t, check.OK, fits.Verdict)
	w.await(t, bundle, "1/1", "")
	var releases corev1.SecretList
	deployed := client.MatchingLabels{"owner": "helm", "status": "deployed", "name": bundle.Name}
	require.NoError(t, w.Client.List(t.Context(), &releases, deployed))
	require.Len(t, releases.Items, 1)
	stored := len(releases.Items[0].Data["release"])
	t.Logf("check estimated %d bytes, and the release takes %d", fits.ReleaseBytes, stored)
	assert.InEpsilon(t, stored, fits.ReleaseBytes, 0.1)

	assert.Equal(t, check.Large, push(559<<10).Verdict)
	w.await(t, bundle, "0/1", fixture.StateErrApplied)
}
