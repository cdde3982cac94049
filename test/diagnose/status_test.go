package diagnose

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/internal/cmd/status"
	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/command"
	"github.com/bundleguard/bundleguard/test/fixture"
)

// statusBecomes runs status until it says the text, since the API server and the guard both take changes up in their
// own time.
func statusBecomes(t *testing.T, s *site, text string) *command.Run {
	t.Helper()
	return admin().says(t, text, "status --interval 0", s.flag)
}

// This test registers the chart's webhook configuration, which would aim the dry run of status in the others, so it
// runs alone.
func TestStatusTellsACalledGuardFromOneThatOnlyRuns(t *testing.T) {
	ctx, s, namespace := t.Context(), newSite(t), shared.Namespace(t)
	guard := s.guard("guard", "mode: warn", namespace)
	admin().run(t, "status --interval 0", s.flag).Expect(1, "called PROBLEM", `no webhook configuration "bundleguard"`,
		"replicas ok")

	// As the chart registers it: once, and under its fixed name.
	var mutating admissionv1.MutatingWebhookConfiguration
	require.NoError(t, shared.Client.Get(ctx, client.ObjectKey{Name: guard.Hooks.Name}, &mutating))
	require.NoError(
		t,
		shared.Client.Update(ctx,
			&admissionv1.MutatingWebhookConfiguration{ObjectMeta: *mutating.ObjectMeta.DeepCopy()}),
	)
	mutating.ObjectMeta = metav1.ObjectMeta{Name: "bundleguard"}
	require.NoError(t, shared.Client.Create(ctx, &mutating))
	defer func() { require.NoError(t, shared.Client.Delete(ctx, &mutating)) }()
	statusBecomes(t, s, "called ok a dry run in "+namespace+" reached /validate in mode warn; "+
		"there is no Bundle there to try /mutate with")

	bundle := fixture.NewBundle(namespace, "shop", 0)
	require.NoError(t, shared.Client.Create(ctx, bundle))
	statusBecomes(t, s, "called ok a dry run in "+namespace+" reached /mutate and /validate in mode warn").
		Expect(0, "mode ok warn, so nothing is avoided", "pause ok not paused", "certificate ok valid until",
			"No problem found")
	var bundles fixture.BundleList
	require.NoError(t, shared.Client.List(ctx, &bundles, client.InNamespace(namespace)))
	if len(bundles.Items) != 1 || bundles.Items[0].ResourceVersion != bundle.ResourceVersion {
		t.Error("a dry run was stored")
	}

	other, err := cluster.NewCA()
	require.NoError(t, err)
	mutating.Webhooks[0].ClientConfig.CABundle = other.PEM
	require.NoError(t, shared.Client.Update(ctx, &mutating))
	statusBecomes(t, s, "called PROBLEM").Expect(1, "reached only /validate, so the other hook is bypassed")

	require.NoError(t, guard.SetConfig("mode: sideways"))
	statusBecomes(t, s, "config PROBLEM").Expect(1, "the last good config stays in force")

	guard.Kill()
	admin().run(t, "status --interval 1s -o wide", s.flag).Expect(1,
		"reached no hook, so writes pass unguarded", "replicas PROBLEM guard did not answer",
		"fail-open PROBLEM the API server gave up on")
}

// This test makes etcd's file grow, which status would report in the others, so it runs alone.
func TestStatusGivesEtcdsGrowthAndTimeLeft(t *testing.T) {
	namespace := shared.Namespace(t)
	bundle := fixture.NewBundle(namespace, "shop", 1_000_000)
	require.NoError(t, shared.Client.Create(t.Context(), bundle))

	// The second reading waits for the writes, however slow the machine is.
	var readings atomic.Int32
	written := make(chan struct{})
	someone := behindProxy(t, func(_ http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/metrics" && readings.Add(1) == 2 {
			select {
			case <-written:
			case <-r.Context().Done():
			}
		}
		return false
	})
	run := someone.start(t, "status --interval 1s --quota 100Mi -o json")
	await(t, &run.ErrOut, "Measuring etcd's growth")
	for ready := range 20 {
		require.NoError(t, shared.Client.Status().Update(t.Context(), bundle.Progress(ready, 20)))
	}
	close(written)

	etcd := command.Decode[status.Report](run.Wait().Expect(1, "says who is writing")).Etcd
	grown := *etcd.GrowthRate * etcd.IntervalSeconds
	// The file grows in steps of 16 MiB.
	if left := float64(100<<20-etcd.Bytes) / *etcd.GrowthRate; grown < 20e6-16<<20 || grown > 22e6+16<<20 ||
		*etcd.SecondsLeft != left {
		t.Errorf("20 MB were written, and the file is said to have grown by %.0f bytes", grown)
	}
}

func TestStatusWarnsOfNoQuotaOnK3sWithoutEtcd(t *testing.T) {
	t.Parallel()
	k3s := asK3s(t)
	etcd := func(flags ...string) *status.Etcd {
		return command.Decode[status.Report](k3s.run(t, "status --interval 0 -o json", flags...)).Etcd
	}
	require.True(t, etcd().Kine)
	require.False(t, etcd("--quota", "8Gi").Kine, "a quota is given for an external etcd")

	member := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:   "k3s-server",
			Labels: map[string]string{"node-role.kubernetes.io/etcd": "true"},
		},
	}
	require.NoError(t, shared.Client.Create(t.Context(), member))
	defer func() { require.NoError(t, shared.Client.Delete(t.Context(), member)) }()
	require.EqualValues(t, 2<<30, etcd().QuotaBytes)
}
