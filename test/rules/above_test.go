package rules

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bundleguard/bundleguard/test/cluster"
)

const (
	smallQuota = 24 << 20
	stormBytes = 200_000
	// stormPace fills that quota within the time for which compaction leaves etcd's history.
	stormPace = 80 * time.Millisecond
)

// smallEtcd returns a scene on a cluster of its own, which compacts.
func smallEtcd(t *testing.T) (*cluster.Cluster, *scene) {
	c := cluster.New(t, cluster.Options{
		EtcdFlags:      []string{fmt.Sprint("--quota-backend-bytes=", smallQuota)},
		APIServerFlags: []string{"--etcd-compaction-interval=30s"},
	})
	s := &scene{t: t, Custom: cluster.Custom{Group: group, Kind: "Storm"}, namespace: metav1.NamespaceDefault}
	require.NoError(t, c.Define(t.Context(), s.Custom))
	s.writer = c.As(t, operator)
	s.create("contested", stormBytes)
	return c, s
}

// storm makes up to limit writes at the storm's pace, and returns how many it took to fill etcd, or zero.
func (s *scene) storm(limit int, write func(*scene, int) error) (filledAfter int) {
	pace := time.NewTicker(stormPace)
	defer pace.Stop()
	for n := 1; n <= limit; n++ {
		<-pace.C
		err := write(s, n)
		if err != nil && strings.Contains(err.Error(), "database space exceeded") {
			return n
		}
		require.True(s.t, err == nil || apierrors.IsTooManyRequests(err), "got %v", err)
	}
	return 0
}

func TestAboveKeepsEtcdFromFillingForTenTimesAsLong(t *testing.T) {
	t.Parallel()
	for name, write := range map[string]func(*scene, int) error{
		"a fight": func(s *scene, n int) error {
			return verbs["patch"](s, s.object("contested", 0), fmt.Sprintf(`{"spec":{"replicas":%d}}`, n%2))
		},
		"a flood of creates": func(s *scene, n int) error {
			return s.writer.Create(s.t.Context(), s.object(fmt.Sprint("leak-", n), stormBytes))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			plain, s := smallEtcd(t)
			filledAfter := s.storm(1000, write)
			require.Positive(t, filledAfter, "with no guard, etcd did not fill")
			plain.Stop()

			c, s := smallEtcd(t)
			const entry = "above: 50%, updates: {bytes: 1Mi, bytesPerSecond: 4Ki}, creates: {bytes: 1Mi, " +
				"bytesPerSecond: 4Ki}"
			guard := c.Guard(
				t,
				cluster.GuardOptions{
					Config: fmt.Sprintf("etcd: {quota: %d}\n", smallQuota) + entryFor(s.Custom, entry),
				},
			)
			status := func() string {
				run := c.Command(t, c.Kubeconfig, "status", "--interval=0", "--url", guard.AdminURL()).Wait()
				return strings.Join(strings.Fields(run.Printed()), " ")
			}
			assert.Zero(t, guard.Sum(t, "bundleguard_kind_armed"))
			assert.Contains(t, status(), "not armed")

			assert.Zero(t, s.storm(10*filledAfter, write), "with the guard, etcd filled")
			stored := guard.Sum(t, "bundleguard_stored_bytes_total")
			t.Logf("no guard: full after %d writes. With it, ten times as many stored %.1f MB", filledAfter, stored/1e6)
			assert.Greater(t, stored, 0.3*smallQuota, "writes were refused while there was no danger")
			assert.Equal(t, 1.0, guard.Sum(t, "bundleguard_kind_armed"))
			assert.Contains(t, status(), "armed because etcd is above 50%")
		})
	}
}
