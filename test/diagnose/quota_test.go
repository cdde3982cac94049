package diagnose

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
)

// asK3s sees the cluster with the version of a k3s, which has no etcd node unless a test makes one.
func asK3s(t *testing.T) user {
	return behindProxy(t, func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/version" {
			_, _ = io.WriteString(w, `{"gitVersion": "v1.30.1+k3s1"}`)
		}
		return r.URL.Path == "/version"
	})
}

// This test needs a cluster with no etcd node, so it runs alone.
func TestEverythingGoesByOneQuota(t *testing.T) {
	k3s, err := clientcmd.BuildConfigFromFlags("", string(asK3s(t)))
	require.NoError(t, err)
	for name, c := range map[string]struct {
		options        cluster.GuardOptions
		metric         float64
		status, report string
	}{
		"etcd":   {cluster.GuardOptions{}, 2 << 30, "2.00 GiB, which is assumed", "of an assumed quota of 2.00 GiB"},
		"none":   {cluster.GuardOptions{Config: "etcd: {quota: none}"}, math.Inf(1), "with no quota", "with no quota"},
		"SQLite": {cluster.GuardOptions{Credentials: k3s}, math.Inf(1), "with no quota", "with no quota"},
		"k3s on an external etcd": {
			cluster.GuardOptions{Credentials: k3s, Config: "etcd: {quota: 8Gi}"},
			8 << 30, "of a quota of 8.00 GiB", "of a quota of 8.00 GiB",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c.options.Unregistered, c.options.Flags = true, []string{"--read-etcd-every=2s"}
			guard := shared.Guard(t, c.options)
			url := "--url=" + guard.AdminURL()
			admin().says(t, c.report, "report --since 1d -o -", url)
			require.Equal(t, c.metric, guard.Sum(t, "bundleguard_etcd_quota_bytes"))
			require.Contains(t, admin().run(t, "status --interval 0 -o json", url).Printed(), c.status)
		})
	}
	require.Contains(t, admin().run(t, "status --interval 0 --quota none -o json").Printed(), "with no quota")
}

// This test needs a cluster with no etcd node, so it runs alone.
func TestEverythingGoesByOneRequestLimit(t *testing.T) {
	k3s := asK3s(t)
	credentials, err := clientcmd.BuildConfigFromFlags("", string(k3s))
	require.NoError(t, err)
	namespace := shared.Namespace(t)
	guard := shared.Guard(t, cluster.GuardOptions{
		Credentials: credentials, Flags: []string{"--read-etcd-every=2s"},
		Hooks: cluster.HookOptions{Namespaces: []string{namespace}},
	})
	url := "--url=" + guard.AdminURL()
	admin().says(t, "noQuota", "top -o json", url)
	bundle := fixture.NewBundle(namespace, "shop", 1_400_000)
	require.NoError(t, shared.Client.Create(t.Context(), bundle))
	defer func() { require.NoError(t, shared.Client.Delete(t.Context(), bundle)) }()
	admin().run(t, "top -o json", url).Expect(0, fmt.Sprint(`"etcdLimit": `, 2<<20))

	findings := func(u user) string {
		return u.run(t, "usage -o json -n", namespace, "--guard-namespace", namespace).Expect(0).Printed()
	}
	require.Contains(t, findings(admin()), "of the 1.50 MiB that etcd takes by default")
	require.NotContains(t, findings(k3s), "near-size-limit")
	require.NoError(t, shared.Client.Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "bundleguard"},
		Data:       map[string]string{"config.yaml": "size: {etcdLimit: 1.6Mi}"},
	}))
	require.Contains(t, findings(admin()), "of the 1.60 MiB that this cluster's datastore takes")
}
