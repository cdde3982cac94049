package certs

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/bundleguard/bundleguard/internal/kube"
)

const (
	testNamespace = "guard"
	testDNSName   = "bundleguard.guard.svc"
	testOverlap   = time.Minute
)

var errFull = errors.New("database space exceeded")

// world is an API server with a clock, one Secret and one hook. Like a real one, it refuses a write that is based on
// an old reading.
type world struct {
	typedcorev1.SecretInterface
	now      time.Time
	secret   *corev1.Secret
	caBundle []byte
	// hookVersion and writes count the writes of the hook, and of both objects.
	hookVersion, writes int
	full                bool
}

func newWorld() *world { return &world{now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)} }

func (w *world) admit(sent, stored string) error {
	switch {
	case w.full:
		return errFull
	case sent != stored:
		return apierrors.NewConflict(corev1.Resource("objects"), kube.GuardName, errors.New("modified"))
	}
	w.writes++
	return nil
}

func (w *world) Apply(
	context.Context,
	*applycorev1.SecretApplyConfiguration,
	metav1.ApplyOptions,
) (*corev1.Secret, error) {
	if w.secret == nil {
		if err := w.admit("", ""); err != nil {
			return nil, err
		}
		w.store(nil)
	}
	return w.secret, nil
}

func (w *world) Update(_ context.Context, secret *corev1.Secret, _ metav1.UpdateOptions) (*corev1.Secret, error) {
	if w.secret == nil {
		return nil, apierrors.NewNotFound(corev1.Resource("secrets"), SecretName)
	}
	if err := w.admit(secret.ResourceVersion, w.secret.ResourceVersion); err != nil {
		return nil, err
	}
	w.store(secret.Data)
	return w.secret, nil
}

func (w *world) store(data map[string][]byte) {
	w.secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{ResourceVersion: strconv.Itoa(w.writes)}, Data: data}
}

func (w *world) patchHook(_ context.Context, body []byte) error {
	var patch hookList
	if err := json.Unmarshal(body, &patch); err != nil {
		return err
	}
	if err := w.admit(patch.Metadata.ResourceVersion, strconv.Itoa(w.hookVersion)); err != nil {
		return err
	}
	w.caBundle = patch.Webhooks[0].ClientConfig.CABundle
	w.hookVersion++
	return nil
}

// accepts checks a leaf as the API server would.
func (w *world) accepts(leaf *tls.Certificate) error {
	_, err := leaf.Leaf.Verify(
		x509.VerifyOptions{Roots: readBundle(w.caBundle).pool(), DNSName: testDNSName, CurrentTime: w.now},
	)
	return err
}

// reconciler returns one that sees the world through view, which may be an old copy of it.
func (w *world) reconciler(view *world) *reconciler {
	read := func() (hooks hookList) {
		hooks.Metadata.ResourceVersion = strconv.Itoa(view.hookVersion)
		service := &admissionv1.ServiceReference{Namespace: testNamespace, Name: kube.GuardName}
		hooks.add("hook", admissionv1.WebhookClientConfig{Service: service, CABundle: view.caBundle}, testNamespace)
		return hooks
	}
	return &reconciler{
		Cluster: Cluster{Namespace: testNamespace, Overlap: testOverlap, Log: zap.NewNop()},
		publisher: &publisher{
			overlap:        testOverlap,
			log:            zap.NewNop(),
			configurations: []configuration{{read: read, patch: w.patchHook}},
		},
	}
}

func (w *world) replica(view *world) *Managed {
	stored := func() (*corev1.Secret, bool) { return view.secret, view.secret != nil }
	return &Managed{
		reconciler: w.reconciler(view),
		secret:     &caSecret{client: w, namespace: testNamespace, stored: stored, log: zap.NewNop()},
	}
}

// pass lets time go by in steps, and returns the last step's error.
func (w *world) pass(t *testing.T, total, each time.Duration, step func(context.Context, time.Time) error) (err error) {
	for end := w.now.Add(total); w.now.Before(end); {
		w.now = w.now.Add(each)
		err = step(t.Context(), w.now)
	}
	return err
}

func mustAuthority(t *testing.T, now time.Time) (*authority, map[string][]byte) {
	t.Helper()
	ca, err := newAuthority(now)
	require.NoError(t, err)
	data, err := ca.data()
	require.NoError(t, err)
	return ca, data
}
