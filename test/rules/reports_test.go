package rules

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/internal/cmd/top"
	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/command"
)

// ticker returns work that writes an object of each verb so many times, with one real update in the middle.
func (s *scene) ticker(size, times int, fields func(tick, state int) string) (writes int, work func()) {
	objects := map[string]*unstructured.Unstructured{}
	for name := range verbs {
		objects[name] = s.create(name, size)
	}
	tick, state := 0, 0
	return len(verbs) * times, func() {
		for i := range times {
			tick++
			if i == times/2 {
				state++
			}
			for name, write := range verbs {
				require.NoError(s.t, write(s, objects[name], fields(tick, state)))
				if i == times/2 {
					s.expectStored(objects[name], fields(tick, state))
				}
			}
		}
	}
}

// After rancher/rancher 41202.
func TestConditionsThatTickInAClusterScopedKindWithNoStatusSubresource(t *testing.T) {
	s := newScene(t, cluster.Custom{Kind: "Site", ClusterScoped: true})
	writes, work := s.ticker(20_000, 30, func(tick, state int) string {
		conditions := []string{
			fmt.Sprintf(`{"type":"Ready","status":"%v","lastUpdateTime":%q}`, state%2 == 0, stamp(tick)),
			fmt.Sprintf(`{"type":"Updated","status":"True","lastUpdateTime":%q}`, stamp(tick)),
		}
		return fmt.Sprintf(`{"status":{"conditions":[%s,%s]}}`, conditions[tick%2], conditions[1-tick%2])
	})
	s.stops(writes, work, "kind: Site resource: sites mode: observe noise: "+
		"- status.conditions[].lastUpdateTime unordered: - status.conditions")
}

// After rancher/rancher 49017. Beside the hot field stands a slow clock, like the one by which KEDA scales to zero.
func TestATokenThatNotesEachUse(t *testing.T) {
	s := newScene(t, cluster.Custom{Kind: "Token", ClusterScoped: true})
	const size = 20_000
	writes, work := s.ticker(size, 30, func(tick, state int) string {
		return fmt.Sprintf(`{"lastUsedAt":%q,"lastActiveTime":%q}`, stamp(tick), stamp(30*state))
	})
	rules, trace := s.stops(writes, work, "noise: - lastUsedAt refresh: ")
	require.NotContains(t, rules, "lastActiveTime")

	file := filepath.Join(t.TempDir(), "rules.yaml")
	require.NoError(t, os.WriteFile(file, []byte(rules), 0o600))
	shared.Command(t, "", "replay", trace).Wait().Expect(0, "run this again with -o rules")
	tried := command.Decode[top.Ranking](shared.Command(t, "", "replay", trace, "--config", file, "-o", "json").Wait())
	assert.Greater(t, 10*tried.AvoidableBytes, 8*tried.WrittenBytes)

	const kind = "Token." + group
	assert.Positive(t, s.guard.Sum(t, "bundleguard_writes_total", "kind="+kind, "class=noise", "action=absorb"))
	shared.Command(t, "", "audit", "--action", "absorb", "--url", s.guard.AdminURL()).Wait().Expect(0,
		"token."+group+"/patch")

	ranking := shared.Command(t, "", "top", "--url", s.guard.AdminURL()).Wait().Expect(0, "Only a timestamp")
	assert.NotContains(t, ranking.Out.String(), "-o rules")
	shared.Command(t, "", "top", "-o", "rules", "--url", s.guard.AdminURL()).Wait().Expect(0, "Installed already.",
		"mode: enforce noise: - lastUsedAt")

	shared.Command(t, shared.Kubeconfig, "pause", "--guard-namespace", s.guard.Namespace, "--for",
		"1h").Wait().Expect(0)
	cluster.Eventually(t, waitLimit, func() error {
		if s.guard.Sum(t, "bundleguard_paused") == 0 {
			return errors.New("not paused")
		}
		return nil
	})
	assert.Greater(t, s.stored(work), int64(writes*size), "a pause lets all through")
}

func TestACounterThatKeepsRising(t *testing.T) {
	s := newScene(t, cluster.Custom{Kind: "Tunnel", StatusSubresource: true})
	status := func(tick, state int) string {
		return fmt.Sprintf(`{"status":{"bytesReceived":%d,"state":"connected-%d"}}`, 1_500_000_000+4096*tick, state)
	}
	writes, work := s.ticker(20_000, 30, status)
	rules, _ := s.stops(writes, work, "noise: - status.bytesReceived")

	// However slow the machine, a write is stored if it is sent a whole refresh after the last stored one was answered.
	const refresh = time.Second
	require.NoError(t, s.guard.Hooks.Unregister(t.Context()))
	s.enforce(withRefresh(rules, "1s"))
	tunnel, storedAt := s.create("refreshed", 9000), time.Time{}
	for tick, refreshes := 0, 0; refreshes < 5; tick++ {
		version, due := tunnel.GetResourceVersion(), time.Since(storedAt) >= refresh
		require.NoError(t, verbs["patch"](s, tunnel, status(tick, 0)))
		if tunnel.GetResourceVersion() != version {
			storedAt, refreshes = time.Now(), refreshes+1
		} else {
			require.False(t, due, "the stored count is older than refresh")
		}
	}
}

func TestAStatusThatGrowsIsCappedAndCanStillShrinkAndGo(t *testing.T) {
	s := newScene(t, cluster.Custom{Kind: "Application", StatusSubresource: true})
	history := func(size int) string { return `{"status":{"history":"` + strings.Repeat("x", size) + `"}}` }
	app := s.create("shop", 30_000)
	require.NoError(t, verbs["patch"](s, app, history(90_000)))
	require.NoError(t, s.patch(app, types.MergePatchType, `{"metadata":{"finalizers":["example.com/a"]}}`))

	s.guard = shared.Guard(t, cluster.GuardOptions{
		Config: "kinds: [{group: " + group + ", kind: Application, resource: applications, size: {limit: 96Ki}}]",
	})
	assert.Zero(t, s.stored(func() {
		err := verbs["patch"](s, app, history(95_000))
		assert.True(t, apierrors.IsRequestEntityTooLargeError(err))
		assert.ErrorContains(t, err, `Its largest field is "status.history"`)
	}))
	require.NoError(t, verbs["patch"](s, app, history(80_000)))
	require.NoError(t,
		s.patch(app, types.MergePatchType, `{"metadata":{"finalizers":["example.com/a","example.com/b"]}}`))
	require.NoError(t, s.writer.Delete(t.Context(), app))
	require.NoError(t, s.patch(app, types.MergePatchType, `{"metadata":{"finalizers":null}}`))
	assert.True(t, apierrors.IsNotFound(s.writer.Get(t.Context(), client.ObjectKeyFromObject(app), app)))
}
