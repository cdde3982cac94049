package diagnose

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/internal/cmd/top"
	"github.com/bundleguard/bundleguard/test/command"
	"github.com/bundleguard/bundleguard/test/fixture"
)

// meanwhile repeats a write until the test ends.
func meanwhile(t *testing.T, write func(ctx context.Context, n int) error) {
	done := make(chan struct{})
	t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		n := 0
		wait.UntilWithContext(t.Context(), func(ctx context.Context) {
			if err := write(ctx, n); err != nil && ctx.Err() == nil {
				t.Error(err)
			}
			n++
		}, 10*time.Millisecond)
	}()
}

func bindings(t *testing.T, namespace string, count int) (reorder func(ctx context.Context, n int) error) {
	t.Helper()
	all := make([]*rbacv1.RoleBinding, count)
	for i := range all {
		all[i] = &rbacv1.RoleBinding{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprintf("team-%c", 'a'+i)},
			RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: "none"},
			Subjects:   []rbacv1.Subject{{Kind: "User", Name: marker}, {Kind: "User", Name: "other"}},
		}
		require.NoError(t, shared.Client.Create(t.Context(), all[i]))
	}
	return func(ctx context.Context, n int) error {
		binding := all[n%count]
		binding.Subjects[0], binding.Subjects[1] = binding.Subjects[1], binding.Subjects[0]
		return shared.Client.Update(ctx, binding, client.FieldOwner("rancher"))
	}
}

// This test reads etcd's counter, so it runs alone.
func TestSampleOfEveryResourceCountsWhatEtcdStoresOfABuiltInKind(t *testing.T) {
	namespace := shared.Namespace(t)
	reorder := bindings(t, namespace, 2)
	sample := admin().start(t, "top --sample 1d --resource all -o json -n "+namespace)
	await(t, &sample.ErrOut, "Watching ")
	took := shared.EtcdTook(t, func() {
		for n := range 40 {
			require.NoError(t, reorder(t.Context(), n))
		}
	})
	await(t, &sample.ErrOut, `\b4\d writes`) // The API server's lease counts too.
	got := command.Decode[top.Ranking](sample.Interrupt())
	t.Logf("etcd stored %d bytes, and the sample says %d", took.PutBytes, got.WrittenBytes)
	require.Equal(t, []string{"all resources"}, got.Of)
	require.InEpsilon(t, took.PutBytes, got.WrittenBytes, 0.05)
}

// This test reads the API server's request counters, so it runs alone.
func TestSampleFindsLoopingRoleBindingsAndItsTraceReplays(t *testing.T) {
	namespace, trace := shared.Namespace(t), filepath.Join(t.TempDir(), "trace.jsonl")
	meanwhile(t, bindings(t, namespace, 4))
	found := []string{
		"(and 3 more objects): List in another order each time",
		"subjects[].name, and its writer rancher",
		"team-d",
	}

	sample := admin().run(t, "top --sample 3s -n "+namespace+" --record "+trace).Expect(0,
		append(found, " rolebindings.rbac.authorization.k8s.io", "Recorded ")...)
	require.NotRegexp(t, "AVOID|would have avoided|fleet.yaml", sample.Out.String())
	admin().run(t, "replay "+trace).Expect(0, found...)
	text, err := os.ReadFile(trace)
	require.NoError(t, err)
	require.NotContains(t, string(text), marker)
}

func TestAmbiguousResourceSaysWhichItTook(t *testing.T) {
	t.Parallel()
	withRancher := behindProxy(t, func(w http.ResponseWriter, r *http.Request) bool {
		group := func(name string) string {
			return fmt.Sprintf(`{"name":%q,"versions":[{"groupVersion":"%[1]s/v1alpha1","version":"v1alpha1"}]}`, name)
		}
		w.Header().Set("Content-Type", "application/json")
		switch r.URL.Path {
		case "/apis":
			fmt.Fprintf(w, `{"kind":"APIGroupList","groups":[%s,%s]}`, group(fixture.Group),
				group("provisioning.cattle.io"))
		case "/apis/provisioning.cattle.io/v1alpha1":
			fmt.Fprint(w, `{"groupVersion":"provisioning.cattle.io/v1alpha1","resources":[{"name":"clusters",`+
				`"kind":"Cluster","verbs":["list","watch"]}]}`)
		default:
			w.Header().Del("Content-Type")
			return false
		}
		return true
	})
	withRancher.run(t, "top --sample 1s --resource clusters").Expect(0,
		`"clusters" was taken for clusters.fleet.cattle.io. It could also mean clusters.provisioning.cattle.io`)
}

// This test reads the API server's request counters, so it runs alone.
func TestTopSaysWhenFleetExplainsLittleAndWatches(t *testing.T) {
	s, namespace := newSite(t), shared.Namespace(t)
	guard := s.guard("guard", "", namespace)
	require.NoError(t, shared.Client.Create(t.Context(), fixture.NewBundle(namespace, "shop", 2000)))
	require.NotContains(t, admin().run(t, "top", s.flag).Expect(0, "bundle/shop").Out.String(), "explains little")

	watch := admin().start(t, "top --watch --interval 100ms -o csv --url "+guard.AdminURL())
	await(t, &watch.Out, ",shop,")
	require.NoError(t, shared.Client.Create(t.Context(), fixture.NewBundle(namespace, "later", 2000)))
	await(t, &watch.Out, ",later,")
	require.Equal(t, 1, strings.Count(watch.Interrupt().Expect(0).Out.String(), "kind,namespace,name,"))

	large := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "large"}}
	require.NoError(t, shared.Client.Create(t.Context(), large))
	meanwhile(t, func(ctx context.Context, n int) error {
		large.Data = map[string]string{"text": fmt.Sprint(n, strings.Repeat("x", 50_000))}
		return shared.Client.Update(ctx, large)
	})
	admin().run(t, "top", s.flag).Expect(0, "Fleet explains little of etcd's growth", "resources are configmaps")
}

// This test compacts etcd and reads its counter, so it runs alone.
func TestSnapshotsHistoryNamesWritersAndCauses(t *testing.T) {
	namespace := shared.Namespace(t)
	contested := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "contested"},
		Data:       map[string]string{"mode": ""},
	}
	bundle := fixture.NewBundle(namespace, "shop", 200_000)
	for _, object := range []client.Object{contested, bundle, fixture.NewBundle(namespace, "untouched", 1000)} {
		require.NoError(t, shared.Client.Create(t.Context(), object))
	}
	require.NoError(t, shared.Compact(t.Context()))

	took := shared.EtcdTook(t, func() {
		for n := range 10 {
			contested.Data = map[string]string{"mode": fmt.Sprint(marker, n%2)}
			require.NoError(t,
				shared.Client.Update(t.Context(), contested, client.FieldOwner([]string{"argo", "operator"}[n%2])))
			require.NoError(
				t,
				shared.Client.Status().Update(t.Context(), bundle.Progress(n, 10),
					client.FieldOwner("fleetcontroller")),
			)
		}
		for range 40 {
			token := &corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "token-"},
				StringData: map[string]string{marker: marker},
			}
			require.NoError(t, shared.Client.Create(t.Context(), token, client.FieldOwner("issuer")))
		}
	})
	snapshot, err := shared.SaveSnapshot(t.Context())
	require.NoError(t, err)
	source := " -n " + namespace + " --snapshot " + snapshot

	nobody := user(os.DevNull)
	table := nobody.run(t, "top"+source).Expect(0, "60 writes to 42 objects", "shop: Rollout fan-out",
		"its writer fleetcontroller",
		"contested: Two writers undo each other", "data.mode, between argo and operator",
		"token-* (40 objects): Objects made and never removed", "The writer is issuer")
	page := nobody.run(t, "report -o -"+source).Expect(0, "Two writers undo each other", "A snapshot has no times")
	for _, c := range []*command.Run{table, page} {
		require.NotRegexp(t, marker+`|untouched|/min|1980|[aA]void(ed|able)<|AVOID`, c.Out.String())
	}
	got := command.Decode[top.Ranking](nobody.run(t, "top -o json"+source))
	t.Logf("etcd stored %d bytes, and the snapshot says %d", took.PutBytes, got.WrittenBytes)
	require.InEpsilon(t, took.PutBytes, got.WrittenBytes, 0.005)
}
