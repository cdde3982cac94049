package cluster_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
)

var shared *cluster.Cluster

func TestMain(m *testing.M) { cluster.Main(m, &shared, cluster.Options{}) }

func TestEtcdCountsAWrite(t *testing.T) {
	const size = 300_000
	bundle := fixture.NewBundle(shared.Namespace(t), "app", size)
	got := shared.EtcdTook(t, func() {
		require.NoError(t, shared.Client.Create(t.Context(), bundle))
	})
	if got.PutBytes < size || got.PutBytes > size*1.1 || got.Puts < 1 || got.Revision < 1 {
		t.Errorf("one write of %d bytes was counted as %+v", size, got)
	}
}

func TestFixturesAreStoredAsBuilt(t *testing.T) {
	ctx, namespace := t.Context(), shared.Namespace(t)
	strict := client.WithFieldValidation(shared.Client, "Strict")
	bundle := fixture.NewBundle(namespace, "app", 5000)
	deployment := fixture.NewBundleDeployment(bundle, namespace, "east")
	require.NoError(t, strict.Create(ctx, bundle))
	require.NoError(t, strict.Create(ctx, deployment))
	deployment.Status.Resources = fixture.Deployed(25)
	deployment.Report(fixture.Sample(rand.New(rand.NewPCG(1, 1)), fixture.Drift(25)), fixture.Starting(2))
	bundle.Summarize(deployment)
	wantBundle, wantDeployment := bundle.DeepCopy(), deployment.DeepCopy()
	require.NoError(t, strict.Status().Update(ctx, deployment))
	require.NoError(t, strict.Status().Update(ctx, bundle))
	if !reflect.DeepEqual(bundle.Status, wantBundle.Status) ||
		!reflect.DeepEqual(deployment.Status, wantDeployment.Status) {
		t.Errorf("stored\n%+v\n%+v\nwant\n%+v\n%+v", bundle.Status, deployment.Status, wantBundle.Status,
			wantDeployment.Status)
	}
}

func TestServiceAccountTokenHasOnlyItsOwnRights(t *testing.T) {
	config, err := shared.ServiceAccountConfig(t.Context(), shared.Namespace(t), "default")
	require.NoError(t, err)
	account, err := cluster.NewClient(config)
	require.NoError(t, err)
	if err := account.List(t.Context(), &corev1.SecretList{}); !apierrors.IsForbidden(err) {
		t.Errorf("listing Secrets: got %v, want Forbidden", err)
	}
}

func TestHooksSeeOnlyTheirNamespaceAndOnlyWhileRegistered(t *testing.T) {
	var mu sync.Mutex
	var seen []string
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			t.Error(err)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		if review.Request.Name == "app" {
			seen = append(seen,
				fmt.Sprint(r.URL.Path, " ", review.Request.Operation, " ", review.Request.UserInfo.Username))
		}
		review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		if err := json.NewEncoder(w).Encode(review); err != nil {
			t.Error(err)
		}
	}))
	var err error
	server.TLS, err = shared.CA.ServerTLS()
	require.NoError(t, err)
	server.StartTLS()
	defer server.Close()

	ctx, namespace, writer := t.Context(), shared.Namespace(t), shared.As(t, fixture.ControllerUser)
	hooks, err := shared.Register(ctx, server.URL,
		cluster.HookOptions{Namespaces: []string{namespace}, SkipIdentical: true})
	require.NoError(t, err)
	bundle := fixture.NewBundle(namespace, "app", 0)
	require.NoError(t, writer.Create(ctx, fixture.NewBundle(shared.Namespace(t), "app", 0)))
	require.NoError(t, writer.Create(ctx, bundle))
	require.NoError(t, writer.Status().Update(ctx, bundle.Progress(1, 3)))
	require.NoError(t, writer.Status().Update(ctx, bundle))
	require.NoError(t, hooks.Unregister(ctx))
	require.NoError(t, writer.Status().Update(ctx, bundle.Progress(2, 3)))

	mu.Lock()
	defer mu.Unlock()
	user := " " + fixture.ControllerUser
	if want := []string{"/validate CREATE" + user, "/mutate UPDATE" + user}; !slices.Equal(seen, want) {
		t.Errorf("the hooks saw %q, want %q", seen, want)
	}
}

func TestObjectsSurviveARestartOfTheAPIServer(t *testing.T) {
	bundle := fixture.NewBundle(shared.Namespace(t), "app", 0)
	require.NoError(t, shared.Client.Create(t.Context(), bundle))
	require.NoError(t, shared.RestartAPIServer(t.Context()))
	cluster.Eventually(t, time.Minute, func() error {
		return shared.Client.Get(t.Context(), client.ObjectKeyFromObject(bundle), &fixture.Bundle{})
	})
}
