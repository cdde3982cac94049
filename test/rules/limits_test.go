package rules

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bundleguard/bundleguard/test/cluster"
)

// entryFor returns a config that declares a kind with these keys.
func entryFor(kind cluster.Custom, keys string) string {
	return fmt.Sprintf("kinds: [{group: %q, kind: %s, resource: %s, %s}]\n", kind.Group, kind.Kind, kind.Resource(),
		keys)
}

// declare starts a guard that enforces these keys for the scene's kind.
func (s *scene) declare(keys string) {
	s.guard = shared.Guard(s.t, cluster.GuardOptions{Config: entryFor(s.Custom, keys)})
}

func TestAPatchedHeartbeatIsStoredThoughOtherFieldsChangeMoreOften(t *testing.T) {
	s := newScene(t, cluster.Custom{Kind: "Beacon", StatusSubresource: true})
	o, patch := s.create("shop", 1000), verbs["patch"]
	s.declare("noise: [status.seenAt], refresh: 2s")
	stored, beat := map[string]bool{}, 0
	cluster.Eventually(t, waitLimit, func() error {
		beat++
		require.NoError(t, patch(s, o, fmt.Sprintf(`{"status":{"step":%d}}`, beat)))
		require.NoError(t, patch(s, o, fmt.Sprintf(`{"status":{"seenAt":%q}}`, stamp(beat))))
		stored[fmt.Sprint(o.Object["status"].(map[string]any)["seenAt"])] = true
		if absorbed := s.guard.Sum(t, "bundleguard_writes_total", "action=absorb"); len(stored) < 4 || absorbed == 0 {
			return fmt.Errorf("of %d heartbeats, %d were stored and %v absorbed", beat, len(stored), absorbed)
		}
		return nil
	})
}

func TestTheSizeLimitHoldsForNoiseAndSparesOwners(t *testing.T) {
	s := newScene(t, cluster.Custom{Kind: "Logbook", StatusSubresource: true})
	small, large, patch := s.create("small", 1000), s.create("large", 30_000), verbs["patch"]
	s.declare("noise: [status.log], size: {limit: 16Ki}")

	assert.Zero(t, s.stored(func() {
		for range 3 {
			err := patch(s, small, fmt.Sprintf(`{"status":{"log":%q}}`, strings.Repeat("x", 900_000)))
			assert.True(t, apierrors.IsRequestEntityTooLargeError(err), "got %v", err)
		}
	}))
	require.NoError(t, patch(s, small, `{"status":{"phase":"Done"}}`))

	const owner = `{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"ConfigMap","name":"a","uid":"1"}]}}`
	assert.Greater(t, s.stored(func() { require.NoError(t, patch(s, large, owner)) }), int64(30_000))
}

func TestAConfigMapIsMeasuredAsEtcdStoresIt(t *testing.T) {
	c := cluster.New(t, cluster.Options{}) // Its rule would reach the ConfigMaps of other tests.
	guard := c.Guard(t,
		cluster.GuardOptions{Config: entryFor(cluster.Custom{Kind: "ConfigMap"}, "size: {limit: 32Ki}")})
	create := func(name string, elements int) error {
		return c.Client.Create(t.Context(), &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name},
			Data:       map[string]string{"page": strings.Repeat("<a/>", elements)},
		})
	}
	took := c.EtcdTook(t, func() { require.NoError(t, create("fits", 6000)) })
	assert.InEpsilon(t, took.PutBytes, guard.Sum(t, "bundleguard_stored_bytes_total", "kind=ConfigMap"), 0.05)
	assert.ErrorContains(t, create("over", 9000), `is 35.2 KiB`)
	assert.ErrorContains(t, create("over", 9000), `"data.page" (35.2 KiB)`)
}

func TestCreatesChargeANameOnceAndOnlyIfItMatchesTheSelector(t *testing.T) {
	s := newScene(t, cluster.Custom{Kind: "Shard"})
	s.declare("creates: {bytes: 35Ki, bytesPerSecond: 1, selector: volume=leaky}")
	create := func(name, volume string) error {
		o := s.object(name, 10_000)
		o.SetLabels(map[string]string{"volume": volume})
		return s.writer.Create(t.Context(), o)
	}

	require.NoError(t, create("a", "leaky"))
	for range 13 {
		require.True(t, apierrors.IsAlreadyExists(create("a", "leaky")))
	}
	require.NoError(t, create("b", "leaky"))
	require.NoError(t, s.writer.Delete(t.Context(), s.object("b", 0)))
	require.NoError(t, create("b", "leaky"))
	assert.True(t, apierrors.IsTooManyRequests(create("c", "leaky")), "a name that was deleted is charged again")
	for i := range 10 {
		require.NoError(t, create(fmt.Sprint("rebuild-", i), "healthy"))
	}
}
