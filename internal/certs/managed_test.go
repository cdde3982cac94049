package certs

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"maps"
	mathrand "math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	certutil "k8s.io/client-go/util/cert"
)

// settled returns a world in which one replica is serving.
func settled(t *testing.T) (*world, *Managed) {
	t.Helper()
	w := newWorld()
	m := w.replica(w)
	require.NoError(t, w.pass(t, 3*time.Second, time.Second, m.step))
	require.NoError(t, errors.Join(m.Ready(), w.accepts(m.Certificate())))
	return w, m
}

// Three replicas, whose watches lag, live through years in which the CA ages, its Secret is deleted and they restart.
func TestEveryReadyReplicaIsAlwaysTrusted(t *testing.T) {
	for seed := range uint64(4) {
		rng, w := mathrand.New(mathrand.NewPCG(seed, 0)), newWorld()
		views, replicas := make([]world, 3), make([]*Managed, 3)
		for i := range replicas {
			replicas[i] = w.replica(&views[i])
		}
		issuers, checks := map[string]bool{}, 0
		for range 30 {
			w.now = w.now.Add(time.Duration(rng.IntN(25)) * day)
			if i := rng.IntN(20); i < len(replicas) {
				views[i] = *w
				replicas[i] = w.replica(&views[i])
			} else if i == len(replicas) {
				w.secret = nil
			}
			for range 40 {
				w.now = w.now.Add(15 * time.Second)
				for i, m := range replicas {
					if rng.IntN(4) > 0 {
						views[i] = *w
					}
					err := m.step(t.Context(), w.now)
					if err != nil && !apierrors.IsConflict(err) &&
						!apierrors.IsNotFound(err) {
						t.Fatal(err)
					}
					if m.Ready() == nil {
						require.NoError(t, w.accepts(m.Certificate()))
						issuers[m.Certificate().Leaf.Issuer.CommonName] = true
						checks++
					}
				}
			}
			if trusted := readBundle(w.caBundle); len(trusted) != 1 {
				t.Fatalf("seed %d: %d CAs are trusted ten minutes after a change", seed, len(trusted))
			}
		}
		if len(issuers) < 2 || checks < 3000 {
			t.Errorf("seed %d tested little: %d CAs, %d checks", seed, len(issuers), checks)
		}
	}
}

func TestLoserOfTheRaceAdoptsTheWinnersCA(t *testing.T) {
	w := newWorld()
	w.store(nil)
	stale := *w
	winner, loser := w.replica(w), w.replica(&stale)
	require.NoError(t, winner.step(t.Context(), w.now))
	if err := loser.step(t.Context(), w.now); !apierrors.IsConflict(err) || loser.Certificate() != nil {
		t.Fatalf("the loser got %v, and serves %v", err, loser.Certificate())
	}
	stale = *w
	require.NoError(t, loser.step(t.Context(), w.now))
	if !loser.issuer.cert.Equal(winner.issuer.cert) {
		t.Error("the two serve from different CAs")
	}
}

func TestNewCAIsServedOnlyAfterTheOverlap(t *testing.T) {
	w, m := settled(t)
	old := m.Certificate()
	w.secret = nil
	require.NoError(t, w.pass(t, testOverlap, time.Second, m.step))
	if m.Certificate() != old || len(readBundle(w.caBundle)) != 2 {
		t.Fatalf("during the overlap, the leaf changed or %d CAs are trusted", len(readBundle(w.caBundle)))
	}
	require.NoError(t, w.pass(t, 3*time.Second, time.Second, m.step))
	if m.Certificate() == old {
		t.Fatal("the old leaf is still served")
	}
	require.NoError(t, w.accepts(old))
	require.NoError(t, w.pass(t, (retireAfter+1)*testOverlap, time.Second, m.step))
	if w.accepts(old) == nil {
		t.Error("the old CA is still trusted")
	}
}

func TestNothingIsWrittenUntilTheCAIsOld(t *testing.T) {
	w, m := settled(t)
	before := w.writes
	for range 239 {
		require.NoError(t, w.pass(t, day, day, m.step))
		if left := m.Certificate().Leaf.NotAfter.Sub(w.now); left < 29*day {
			t.Fatalf("the leaf has only %s left", left)
		}
	}
	if w.writes != before {
		t.Errorf("%d writes in 239 days", w.writes-before)
	}
}

func TestServingGoesOnWhileEtcdIsFull(t *testing.T) {
	w, _ := settled(t)
	w.full = true
	w.now = w.now.Add(250 * day)
	restarted := w.replica(w)
	if err := w.pass(t, 100*day, day, restarted.step); !errors.Is(err, errFull) {
		t.Errorf("the failed renewal gave %v", err)
	}
	require.NoError(t, errors.Join(restarted.Ready(), w.accepts(restarted.Certificate())))
}

func TestReplicaIsNotReadyUntilItIsTrusted(t *testing.T) {
	w, _ := settled(t)
	w.caBundle, w.full = nil, true
	m := w.replica(w)
	if err := w.pass(t, time.Hour, time.Minute, m.step); !errors.Is(err, errFull) || m.Ready() == nil {
		t.Errorf("with a caBundle that cannot be written, a step gives %v and readiness %v", err, m.Ready())
	}
}

func TestUnusableCAIsReplacedAndOtherKeysAreKept(t *testing.T) {
	now := newWorld().now
	ca, good := mustAuthority(t, now)
	_, other := mustAuthority(t, now)
	_, expired := mustAuthority(t, now.Add(-caLifetime-day))
	leaf, err := ca.issue(testDNSName, now)
	require.NoError(t, err)
	notCA, err := (&authority{cert: leaf.Leaf, key: leaf.PrivateKey}).data()
	require.NoError(t, err)

	for fault, data := range map[string]map[string][]byte{
		"no key":      {"ca.crt": good["ca.crt"]},
		"garbage":     {"ca.crt": []byte("x"), "ca.key": []byte("y")},
		"another key": {"ca.crt": good["ca.crt"], "ca.key": other["ca.key"]},
		"expired":     expired,
		"not a CA":    notCA,
	} {
		w := newWorld()
		w.store(maps.Clone(data))
		w.secret.Data["later"] = []byte("kept")
		m := w.replica(w)
		require.NoError(t, m.step(t.Context(), now))
		if err := w.accepts(m.Certificate()); err != nil || string(w.secret.Data["later"]) != "kept" {
			t.Errorf("%s: the leaf gets %v, and the other key is %q", fault, err, w.secret.Data["later"])
		}
	}
}

func TestHandMadeCAIsUsedAsItIs(t *testing.T) {
	w := newWorld()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	template := &x509.Certificate{
		NotBefore:             w.now,
		NotAfter:              w.now.AddDate(10, 0, 0),
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "own"
	cert, err := sign(template, template, key.Public(), key)
	require.NoError(t, err)
	data, err := (&authority{cert: cert, key: key}).data()
	require.NoError(t, err)
	windows := func(text []byte) []byte { return []byte("\ufeff" + strings.ReplaceAll(string(text), "\n", "\r\n")) }
	w.store(map[string][]byte{"ca.crt": windows(data["ca.crt"]), "ca.key": windows(data["ca.key"])})

	m := w.replica(w)
	require.NoError(t, m.step(t.Context(), w.now))
	if !bytes.Equal(w.caBundle, data["ca.crt"]) || w.accepts(m.Certificate()) != nil {
		t.Errorf("the caBundle is\n%s", w.caBundle)
	}
}

func TestCABundleIsBounded(t *testing.T) {
	w, m := settled(t)
	var strangers bundle
	for range 20 {
		ca, _ := mustAuthority(t, w.now)
		strangers = append(strangers, ca.cert)
	}
	var err error
	w.caBundle, err = certutil.EncodeCertificates(strangers...)
	require.NoError(t, errors.Join(err, m.step(t.Context(), w.now), w.accepts(m.Certificate())))
	if got := len(readBundle(w.caBundle)); got != maxSpare+1 {
		t.Errorf("%d CAs are trusted, want %d", got, maxSpare+1)
	}
}

func TestHooksThatCallSomethingElseAreLeftAlone(t *testing.T) {
	var hooks hookList
	hooks.add("url", admissionv1.WebhookClientConfig{URL: new("https://127.0.0.1")}, testNamespace)
	hooks.add(
		"namespace",
		admissionv1.WebhookClientConfig{
			Service: &admissionv1.ServiceReference{Namespace: "other", Name: "bundleguard"},
		},
		testNamespace,
	)
	hooks.add(
		"service",
		admissionv1.WebhookClientConfig{
			Service: &admissionv1.ServiceReference{Namespace: testNamespace, Name: "other"},
		},
		testNamespace,
	)
	if len(hooks.Webhooks) > 0 {
		t.Errorf("would patch %+v", hooks.Webhooks)
	}
}
