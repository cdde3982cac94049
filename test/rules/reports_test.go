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
	"k8s.io/apimachinery/pkg/util/uuid"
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

// After rancher/rancher 49017.
func TestATokenThatNotesEachUse(t *testing.T) {
	s := newScene(t, cluster.Custom{Kind: "Token", ClusterScoped: true})
	writes, work := s.ticker(
		500,
		30,
		func(tick, state int) string { return fmt.Sprintf(`{"lastUsedAt":%q,"ttl":%d}`, stamp(tick), state) },
	)
	rules, trace := s.stops(writes, work, "noise: - lastUsedAt")
	require.NotContains(t, rules, "ttl")

	file := filepath.Join(t.TempDir(), "rules.yaml")
	require.NoError(t, os.WriteFile(file, []byte(rules), 0o600))
	shared.Command(t, "", "replay", trace).Wait().Expect(0, "run this again with -o rules")
	tried := command.Decode[top.Ranking](shared.Command(t, "", "replay", trace, "--config", file, "-o", "json").Wait())
	assert.Greater(t, 10*tried.AvoidableBytes, 8*tried.WrittenBytes)

	const kind = "Token." + group
	assert.Equal(t, float64(writes-2*len(verbs)),
		s.guard.Sum(t, "bundleguard_writes_total", "kind="+kind, "class=noise", "action=absorb"))
	shared.Command(t, "", "audit", "--action", "absorb", "--url", s.guard.AdminURL()).Wait().Expect(0,
		"token."+group+"/patch")

	assert.NotContains(
		t,
		shared.Command(t, "", "top", "--url", s.guard.AdminURL()).Wait().Expect(0, "Only a timestamp").Out.String(),
		"-o rules",
	)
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
	assert.Greater(t, s.stored(work), int64(writes*500), "a pause lets all through")
}

// After longhorn/longhorn 8076.
func TestASizeThatKeepsRising(t *testing.T) {
	s := newScene(t, cluster.Custom{Kind: "Volume", StatusSubresource: true})
	status := func(tick, state int) string {
		return fmt.Sprintf(`{"status":{"actualSize":%d,"state":"attached-%d"}}`, 1_500_000_000+4096*tick, state)
	}
	writes, work := s.ticker(9000, 30, status)
	rules, _ := s.stops(writes, work, "noise: - status.actualSize")

	// However slow the machine, a write is stored if it is sent a whole refresh after the last stored one was answered.
	const refresh = time.Second
	require.NoError(t, s.guard.Hooks.Unregister(t.Context()))
	s.enforce(rules + "    refresh: 1s\n")
	volume, storedAt := s.create("refreshed", 9000), time.Time{}
	for tick, refreshes := 0, 0; refreshes < 5; tick++ {
		version, due := volume.GetResourceVersion(), time.Since(storedAt) >= refresh
		require.NoError(t, verbs["patch"](s, volume, status(tick, 0)))
		if volume.GetResourceVersion() != version {
			storedAt, refreshes = time.Now(), refreshes+1
		} else {
			require.False(t, due, "the stored size is older than refresh")
		}
	}
}

// After kyverno/kyverno 8974.
func TestReportsWithRandomNamesInManyNamespaces(t *testing.T) {
	s := newScene(t, cluster.Custom{Kind: "Report"})
	namespaces := make([]string, 40)
	for i := range namespaces {
		namespaces[i] = shared.Namespace(t)
	}
	kept := s.create("kept", 60_000)
	var refusal error
	report := func(n int) {
		s.namespace = namespaces[n%len(namespaces)]
		err := s.writer.Create(t.Context(), s.object(string(uuid.NewUUID()), 60_000))
		if apierrors.IsTooManyRequests(err) {
			refusal = err
		} else {
			require.NoError(t, err)
		}
	}
	const reports = 80
	flood := func() {
		for n := range reports {
			report(n)
		}
	}
	var without int64
	rules, trace := s.sample(reports, func() { without = s.stored(flood) })
	found := command.Decode[top.Ranking](shared.Command(t, "", "replay", trace, "-o", "json").Wait()).Findings
	require.Len(t, found, 1)
	assert.Equal(t, "80 new objects of kind Report."+group+" by manager", found[0].Subject+" by "+found[0].Writer)

	s.enforce(rules)
	for n := 0; refusal == nil; n++ {
		require.Less(t, n, 1000, "the first allowance is never spent")
		report(n)
	}
	assert.ErrorContains(t, refusal, "(rule create-budget)")
	with := s.stored(func() {
		flood()
		require.NoError(t, verbs["patch"](s, kept, `{"summary":{"fail":1}}`))
		s.expectStored(kept, `{"summary":{"fail":1}}`)
	})
	t.Logf("etcd stored %d bytes with no guard, and %d under the rules", without, with)
	assert.LessOrEqual(t, 10*with, without)
	assert.Positive(t, s.guard.Sum(t, "bundleguard_rejections_total", "kind=Report."+group, "rule=create-budget"))
}

func TestAStatusThatGrowsIsCappedAndCanStillShrinkAndGo(t *testing.T) {
	s := newScene(t, cluster.Custom{Kind: "Application", StatusSubresource: true})
	history := func(size int) string { return `{"status":{"history":"` + strings.Repeat("x", size) + `"}}` }
	app := s.create("shop", 30_000)
	rules, _ := s.sample(12, func() {
		for n := range 12 {
			require.NoError(t, verbs["patch"](s, app, history(5000*(n+1))))
		}
	})
	require.Contains(t, rules, "size: {limit: 96Ki}")
	require.NoError(t, verbs["patch"](s, app, history(90_000)))
	require.NoError(t, s.patch(app, types.MergePatchType, `{"metadata":{"finalizers":["example.com/a"]}}`))

	s.enforce(rules)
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
