//go:build realfleet && linux

package realfleet

import (
	"cmp"
	"encoding/base64"
	"errors"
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
	"github.com/bundleguard/bundleguard/test/cluster"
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
	require.NoError(
		t,
		errors.Join(
			err,
			os.WriteFile(manifest, text, 0o600),
			os.WriteFile(configFile, []byte(cmp.Or(config, "{}")), 0o600),
			os.Symlink(filepath.Join(os.Getenv("FLEET_BIN"), "fleetcli"), filepath.Join(dir, "fleet")),
		),
	)

	run := r.world.Command(t, "",
		append([]string{"check", r.dir, "--gitrepo", manifest, "--config", configFile, "-o", "json"}, args...)...)
	run.Env = []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "HOME=" + dir, "TMPDIR=" + dir}
	return command.Decode[check.Result](run.Wait())
}

// The model is of a Fleet v0.16.1 that keeps up with its clusters. On a busy machine it stores far less with no guard.
func TestCheckEstimatesACommitWithinAQuarter(t *testing.T) {
	const clusters = 50
	w, folders := newWorld(t, false), twentyBundles()
	w.addScripted(t, fleetsim.Options{Namespace: workspace, Clusters: clusters})
	r := w.serve(t, 15*time.Second, folders...)
	ready := len(folders) * clusters
	r.awaitRest(t, ready)
	w.scripted.SetPace(fleetsim.RecordedPace(), 0)

	merge := func(t *testing.T, config string, estimated func(*check.Estimate) int64, changed ...commit) {
		for _, c := range changed {
			c.write(t, filepath.Join(r.dir, c.bundleName()))
		}
		estimate := estimated(r.check(t, config, "--base", "HEAD", "--clusters", fmt.Sprint(clusters)).Merge.Stores)
		explain, readied := r.watchWrites(t), w.scripted.Journal().Readied
		c := w.measure(t, func() {
			r.push(t)
			cluster.Eventually(t, 2*waitLimit, func() error {
				if n := w.scripted.Journal().Readied - readied; n < len(changed)*clusters {
					return fmt.Errorf("%d clusters are ready", n)
				}
				return nil
			})
			r.awaitRest(t, ready)
		})
		// A poll that finds nothing stores the GitRepo with or without the commit.
		gitRepo := c.byResource["gitrepos"]
		stored := c.bytes - int64(explain()["lastPollingTriggered"])*gitRepo.Bytes/gitRepo.Writes
		t.Logf("check estimated %.2f MB, and etcd stored %.2f MB besides polls: %+.0f%%", float64(estimate)/1e6,
			float64(stored)/1e6, 100*float64(estimate-stored)/float64(stored))
		assert.InEpsilon(t, stored, estimate, 0.25)
	}
	both := func(t *testing.T, config string, estimated func(*check.Estimate) int64) {
		folders[0].version++
		t.Run("one Bundle changes", func(t *testing.T) { merge(t, config, estimated, folders[0]) })
		t.Run("empty commit", func(t *testing.T) { merge(t, config, estimated) })
	}

	t.Run("no guard", func(t *testing.T) { both(t, "", func(e *check.Estimate) int64 { return e.Bytes }) })
	for _, guard := range []struct{ name, config string }{{"default config", ""}, {"absorb", absorbCommits}} {
		t.Run(guard.name, func(t *testing.T) {
			w.guards(t, 1, guard.config)
			both(t, guard.config, func(e *check.Estimate) int64 { return e.GuardedBytes })
		})
	}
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
		manifest := "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " +
			"noise}\ndata:\n  noise: " + base64.StdEncoding.EncodeToString(
			noise,
		) + "\n"
		require.NoError(t, os.WriteFile(filepath.Join(r.dir, "data-app", "noise.yaml"), []byte(manifest), 0o600))
		r.push(t)
		return r.check(t, "").Objects[0]
	}

	fits := push(380 << 10)
	assert.Equal(t, check.OK, fits.Verdict)
	w.await(t, bundle, "1/1", "")
	var releases corev1.SecretList
	require.NoError(
		t,
		w.Client.List(
			t.Context(),
			&releases,
			client.MatchingLabels{"owner": "helm", "status": "deployed", "name": bundle.Name},
		),
	)
	require.Len(t, releases.Items, 1)
	stored := len(releases.Items[0].Data["release"])
	t.Logf("check estimated %d bytes, and the release takes %d", fits.ReleaseBytes, stored)
	assert.InEpsilon(t, stored, fits.ReleaseBytes, 0.1)

	assert.Equal(t, check.Large, push(559<<10).Verdict)
	w.await(t, bundle, "0/1", fixture.StateErrApplied)
}
