package diagnose

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
)

// grant returns a new user with those rights alone: in one namespace, or for an empty one in all.
func grant(t *testing.T, namespace, group string, resources []string, verbs ...string) user {
	t.Helper()
	meta := metav1.ObjectMeta{Name: "user-" + rand.String(8)}
	role := &rbacv1.ClusterRole{
		ObjectMeta: meta,
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{group}, Resources: resources, Verbs: verbs}},
	}
	ref, subjects := rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name},
		[]rbacv1.Subject{{Kind: rbacv1.UserKind, Name: meta.Name}}
	var binding client.Object = &rbacv1.ClusterRoleBinding{ObjectMeta: meta, RoleRef: ref, Subjects: subjects}
	meta.Namespace = namespace
	if namespace != "" {
		binding = &rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: ref, Subjects: subjects}
	}
	require.NoError(t, shared.Client.Create(t.Context(), role))
	require.NoError(t, shared.Client.Create(t.Context(), binding))

	cluster.Eventually(t, waitLimit, func() error {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: meta.Name,
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: namespace,
				Group:     group,
				Resource:  resources[0],
				Verb:      verbs[0],
			},
		}}
		if err := shared.Client.Create(t.Context(), review); err != nil || !review.Status.Allowed {
			return fmt.Errorf("the right is not in force yet: %w", err)
		}
		return nil
	})
	return unprivileged(t, meta.Name)
}

// behindProxy returns the administrator, with each request first offered to intercept, which may answer it.
func behindProxy(t *testing.T, intercept func(http.ResponseWriter, *http.Request) (answered bool)) user {
	t.Helper()
	target, err := url.Parse(shared.Config.Host)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.FlushInterval = -1
	config := rest.CopyConfig(shared.Config)
	config.NextProtos = []string{"http/1.1"} // for upgrades
	proxy.Transport, err = rest.TransportFor(config)
	require.NoError(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !intercept(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return userOf(t, &rest.Config{Host: server.URL})
}

func TestSampleTakesAnyResourceAndSurvivesAnExpiredWatch(t *testing.T) {
	t.Parallel()
	namespace := shared.Namespace(t)
	busy := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "busy"},
		Data:       map[string]string{"counter": "0"},
	}
	require.NoError(t, shared.Client.Create(t.Context(), busy))
	require.NoError(
		t,
		shared.Client.Create(t.Context(),
			&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "quiet"}}),
	)
	write := func(n int) {
		busy.Data = map[string]string{"counter": fmt.Sprint(n)}
		require.NoError(t, shared.Client.Update(t.Context(), busy, client.FieldOwner("operator")))
	}

	// The first watch hangs until it is told that it has expired, as the API server tells one that fell behind.
	var watches atomic.Int32
	expire, resumed := make(chan struct{}), make(chan struct{})
	someone := behindProxy(t, func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Query().Get("watch") != "true" {
			return false
		}
		if n := watches.Add(1); n > 1 {
			if n == 2 {
				close(resumed)
			}
			return false
		}
		select {
		case <-expire:
		case <-r.Context().Done():
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintln(w, `{"type":"ERROR","object":{"kind":"Status","apiVersion":"v1","status":"Failure",`+
			`"reason":"Expired","code":410}}`)
		return true
	})

	sample := someone.start(t, "top --sample 1h --resource cm -n "+namespace)
	await(t, &sample.ErrOut, "Watching 2 objects")
	write(1)
	write(2)
	close(expire)
	select {
	case <-resumed:
	case <-time.After(waitLimit):
		t.Fatal("the sample did not watch again")
	}
	write(3)
	write(4)
	await(t, &sample.ErrOut, "3 writes")
	sample.Interrupt().Expect(0, "A sample of configmaps", "PARTIAL: The watch on configmaps expired 1 time.",
		"3 writes to 1 object", "configmap/busy", "3 change operator - data.counter", "cause unknown")
}

func TestSampleNeedsNoMoreThanOneNamespace(t *testing.T) {
	t.Parallel()
	namespace := shared.Namespace(t)
	viewer := grant(t, namespace, fixture.Group, []string{"bundles", "bundledeployments"}, "list", "watch")
	viewer.run(t, "top --sample 1s -n "+namespace).Expect(0, "No write was seen.",
		"PARTIAL: You may read bundledeployments.fleet.cattle.io only in "+namespace)
	viewer.run(t, "top --sample 1s").Fails("in all namespaces", "or pass -n")
	viewer.run(t, "top --sample 1s --resource nonsense").Fails(`no resource "nonsense"`, "kubectl api-resources")
}

func TestMissingCRDsAreNamed(t *testing.T) {
	t.Parallel()
	withoutFleet := behindProxy(t, func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case r.URL.Path == "/apis":
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"kind":"APIGroupList","groups":[]}`)
		case r.URL.Path == "/metrics", strings.HasPrefix(r.URL.Path, "/apis/"+fixture.Group),
			strings.HasPrefix(r.URL.Path, "/apis/k3s"):
			http.NotFound(w, r)
		default:
			return false
		}
		return true
	})
	withoutFleet.run(t, "top --sample 1s").Fails("Fleet's CRDs are missing", "--context")
	withoutFleet.run(t, "snapshots").Fails("this cluster has no such resource", "RKE2 or k3s")
	withoutFleet.run(t, "status --interval 0").Expect(1, "called PROBLEM", "Fleet's CRDs or that namespace are missing")
}
