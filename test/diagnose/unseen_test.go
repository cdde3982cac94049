package diagnose

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/command"
	"github.com/bundleguard/bundleguard/test/fixture"
)

func TestSampleSaysThatWritesOfAResourceAreFailing(t *testing.T) {
	t.Parallel()
	kind := cluster.Custom{Group: "example.com", Kind: "Scan"}
	require.NoError(t, shared.Define(t.Context(), kind))
	scan := &unstructured.Unstructured{}
	require.NoError(t, scan.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion":"example.com/v1alpha1","kind":"Scan",`+
		`"metadata":{"namespace":%q,"name":"shop"},"spec":{"text":%q}}`,
		shared.Namespace(t), strings.Repeat("x", 1_700_000))))

	sample := admin().start(t, "top --sample 1d --resource scans")
	await(t, &sample.ErrOut, "Watching ")
	for range 4 {
		require.ErrorContains(t, shared.Client.Create(t.Context(), scan.DeepCopy()), "too large")
	}
	sample.Interrupt().Expect(0, "Writes of scans.example.com are failing", "refused 4 with HTTP ")
}

func TestSampleSeesAConfigMapGainKeysNearItsLimit(t *testing.T) {
	t.Parallel()
	large := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: shared.Namespace(t), Name: "state"},
		Data:       map[string]string{"bulk": strings.Repeat("x", 986<<10)},
	}
	require.NoError(t, shared.Client.Create(t.Context(), large))
	sample := admin().start(t, "top --sample 1d --resource configmaps -n "+large.Namespace)
	await(t, &sample.ErrOut, "Watching ")
	for n := range 5 {
		large.Data[fmt.Sprint(n)] = ""
		require.NoError(t, shared.Client.Update(t.Context(), large))
	}
	await(t, &sample.ErrOut, "5 writes")
	sample.Interrupt().Expect(0, "Object that grows towards its limit", "it is near its kind's limit of 1.00 MiB")
}

func TestSampleDoesNotBlameAFieldsSetterForRemovingIt(t *testing.T) {
	t.Parallel()
	contested := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: shared.Namespace(t), Name: "contested"},
		Data:       map[string]string{"kept": ""},
	}
	require.NoError(t, shared.Client.Create(t.Context(), contested))
	sample := admin().start(t, "top --sample 1d --resource configmaps -n "+contested.Namespace)
	await(t, &sample.ErrOut, "Watching ")
	for range 6 {
		contested.Data["team"] = "shop"
		require.NoError(t, shared.Client.Update(t.Context(), contested, client.FieldOwner("composer")))
		delete(contested.Data, "team")
		require.NoError(t, shared.Client.Update(t.Context(), contested, client.FieldOwner("cleaner")))
	}
	await(t, &sample.ErrOut, "12 writes")
	sample.Interrupt().Expect(0, "between (unknown) and composer", "its writer is unknown, and may be a second one",
		"No rule of the guard helps")
}

// This test compacts etcd, so it runs alone.
func TestASampleAndASnapshotPriceACommitWithNoGuard(t *testing.T) {
	bundle := fixture.NewBundle(shared.Namespace(t), "shop-web", 100_000)
	require.NoError(t, shared.Client.Create(t.Context(), bundle))
	bundle.Progress(3, 3).Status.ObservedGeneration = bundle.Generation
	require.NoError(t, shared.Client.Status().Update(t.Context(), bundle))
	deployment := fixture.NewBundleDeployment(bundle, bundle.Namespace, "east")
	require.NoError(t, shared.Client.Create(t.Context(), deployment))
	require.NoError(t, shared.Compact(t.Context()))

	sample := admin().start(t, "top --sample 1d --resource bundles,bundledeployments -n "+bundle.Namespace)
	await(t, &sample.ErrOut, "Watching ")
	bundle.Labels[fixture.CommitLabel], deployment.Labels[fixture.CommitLabel] = "next", "next"
	require.NoError(t, shared.Client.Update(t.Context(), bundle, client.FieldOwner("fleet")))
	require.NoError(t, shared.Client.Update(t.Context(), deployment, client.FieldOwner("fleetcontroller")))
	await(t, &sample.ErrOut, "2 writes")
	snapshot, err := shared.SaveSnapshot(t.Context())
	require.NoError(t, err)
	for _, run := range []*command.Run{
		sample.Interrupt(), admin().run(t, "top -n "+bundle.Namespace+" --snapshot "+snapshot),
	} {
		run.Expect(0, "GitRepo "+bundle.Namespace+"/apps: Busy repository", "Each commit stores about ",
			"would have avoided 101 KiB", "--set noop.commits=absorb")
		require.NotContains(t, run.Out.String(), "cause unknown")
	}
}

func TestTopNamesWhatTheGuardIsNotSentAndUpdatesThatChangeNothing(t *testing.T) {
	s, namespace := newSite(t), shared.Namespace(t)
	s.guard("guard", "", namespace)
	settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "settings"}}
	require.NoError(t, shared.Client.Create(t.Context(), settings))
	var changing atomic.Bool
	meanwhile(t, func(ctx context.Context, n int) error {
		if changing.Load() {
			settings.Data = map[string]string{"n": fmt.Sprint(n)}
		}
		return shared.Client.Update(ctx, settings)
	})
	const identical = "updates of configmaps that changed nothing"
	admin().run(t, "top", s.flag).Expect(0, identical)
	admin().run(t, "top --sample 3s --resource configmaps").Expect(0, identical)

	changing.Store(true)
	got := admin().run(t, "top", s.flag).Expect(0, "No write was seen.", "The guard is sent only the kinds Bundle, ",
		"busiest with configmaps", "bundleguard top --sample 60s")
	require.NotContains(t, got.Out.String(), "changed nothing")
}
