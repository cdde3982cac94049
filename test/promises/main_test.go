// Package promises proves the guard's six promises on a real API server and etcd, for each way of writing.
package promises

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
)

const (
	waitLimit  = time.Minute
	bundleSize = 50_000

	// spareWith leaves a Bundle one rewrite after its first status, and a BundleDeployment one sample. It never
	// refills.
	spareWith = "size: {limit: 100Ki, warn: 60Ki}\n" +
		"budget:\n  samples: 1\n  sampleEvery: 24h\n  bytes: 120Ki\n  bytesPerSecond: 1\n"
	// spare refuses what is beyond that, and deferring defers it for longer than any test lasts.
	spare     = spareWith + "  action: reject\n"
	deferring = spareWith + "  maxDelay: 1h\n"
	// strict refuses all that a config can.
	strict = spare + "noop: {action: reject}\n"
)

var shared *cluster.Cluster

func TestMain(m *testing.M) { cluster.Main(m, &shared, cluster.Options{}) }

// scene is a guard in a namespace of its own.
type scene struct {
	cluster   *cluster.Cluster
	namespace string
	guard     *cluster.Guard
}

func newScene(t *testing.T, config string) scene {
	t.Helper()
	return newSceneIn(t, shared, cluster.GuardOptions{Config: config})
}

func newSceneIn(t *testing.T, c *cluster.Cluster, options cluster.GuardOptions) scene {
	t.Helper()
	s := scene{cluster: c, namespace: c.Namespace(t)}
	options.Hooks.Namespaces = []string{s.namespace}
	s.guard = c.Guard(t, options)
	return s
}

// eachVerb runs a test for each way of writing, one after the other.
func (s scene) eachVerb(t *testing.T, test func(t *testing.T, w *writer)) {
	for _, v := range []verb{update, mergePatch, apply} {
		t.Run(string(v), func(t *testing.T) { test(t, s.writer(t, v)) })
	}
}

// writer returns Fleet's controller.
func (s scene) writer(t *testing.T, v verb) *writer {
	return (&writer{t: t, scene: s, verb: v, rng: rand.New(rand.NewPCG(1, 1))}).as(fixture.ControllerUser)
}

// newBundle stores a Bundle in mid-rollout.
func (w *writer) newBundle(name string) *fixture.Bundle {
	w.t.Helper()
	b := fixture.NewBundle(w.namespace, name+"-"+string(w.verb), bundleSize)
	require.NoError(w.t, w.create(b))
	require.NoError(w.t, w.writeStatus(b, b.DeepCopy().Progress(1, 100)))
	return b
}

// newDeployment stores a BundleDeployment that reports ten of its drifted objects.
func (w *writer) newDeployment(b *fixture.Bundle) *fixture.BundleDeployment {
	w.t.Helper()
	d := fixture.NewBundleDeployment(b, w.namespace, "east")
	require.NoError(w.t, w.create(d))
	require.NoError(w.t, w.writeStatus(d, w.resampled(d)))
	return d
}

func (w *writer) resampled(d *fixture.BundleDeployment) *fixture.BundleDeployment {
	return d.DeepCopy().Report(fixture.Sample(w.rng, fixture.Drift(40)), nil)
}

func advanced(b *fixture.Bundle) *fixture.Bundle {
	return b.DeepCopy().Progress(b.Status.Summary.Ready+1, 100)
}

func touched(b *fixture.Bundle) *fixture.Bundle {
	next := b.DeepCopy()
	last, _ := time.Parse(time.RFC3339, b.Status.Conditions[0].LastUpdateTime)
	fixture.Touch(next.Status.Conditions, last.Add(time.Second))
	return next
}

func oversized(b *fixture.Bundle) *fixture.Bundle {
	next := b.DeepCopy()
	next.Spec.Resources = append(next.Spec.Resources,
		fixture.File{Name: "charts/old.tgz", Content: fixture.ChartText(1, 100_000)})
	return next
}

// heldBack sends progress, and reports whether it was refused or deferred.
func (w *writer) heldBack(b *fixture.Bundle) bool {
	w.t.Helper()
	version := b.ResourceVersion
	if err := w.writeStatus(b, advanced(b)); !apierrors.IsTooManyRequests(err) {
		require.NoError(w.t, err)
	}
	return b.ResourceVersion == version
}

// eachAction runs a test with the strictest config that refuses, and with the strictest that defers.
func eachAction(t *testing.T, test func(t *testing.T, w *writer)) {
	t.Parallel()
	for name, config := range map[string]string{"reject": strict, "defer": deferring + "noop: {action: reject}\n"} {
		t.Run(name, func(t *testing.T) { newScene(t, config).eachVerb(t, test) })
	}
}

// spentBundle stores a Bundle whose budget has just been seen to be spent, and a BundleDeployment to wake it through.
func (w *writer) spentBundle(name string) *fixture.Bundle {
	w.t.Helper()
	b := w.newBundle(name)
	d := fixture.NewBundleDeployment(b, w.namespace, "west")
	d.Name += "-west"
	require.NoError(w.t, w.create(d))
	require.False(w.t, w.heldBack(b))
	require.True(w.t, w.heldBack(b), "the budget is not spent")
	return b
}

// spentDeployment stores a BundleDeployment whose samples have just been seen to be spent.
func (w *writer) spentDeployment(b *fixture.Bundle) *fixture.BundleDeployment {
	w.t.Helper()
	d := w.newDeployment(b)
	require.NoError(w.t, w.writeStatus(d, w.resampled(d)))
	version := d.ResourceVersion
	require.NoError(w.t, w.writeStatus(d, w.resampled(d)))
	if d.ResourceVersion != version {
		w.t.Fatal("the samples are not spent")
	}
	return d
}

// awaitMetric waits until the sum of a metric's series is want.
func (s scene) awaitMetric(t *testing.T, want float64, name string, labels ...string) {
	t.Helper()
	cluster.Eventually(t, waitLimit, func() error {
		if got := s.guard.Sum(t, name, labels...); got != want {
			return fmt.Errorf("%s%q is %v, not %v", name, labels, got, want)
		}
		return nil
	})
}

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func isGone(t *testing.T, object client.Object) bool {
	return apierrors.IsNotFound(shared.Client.Get(t.Context(), client.ObjectKeyFromObject(object), object))
}
