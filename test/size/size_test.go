// Package size proves what the size limit refuses and spares, and that check foresees it, on a real API server and
// etcd.
package size

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
)

const (
	smallLimit = "size: {limit: 100Ki, warn: 60Ki}"
	finalizer  = "fleet.cattle.io/bundle-finalizer"
)

// The tests read etcd's counters, so none runs in parallel.
var shared *cluster.Cluster

func TestMain(m *testing.M) { cluster.Main(m, &shared, cluster.Options{}) }

// scene is a guard in a namespace of its own, and a GitRepo's job that writes there.
type scene struct {
	t         *testing.T
	namespace string
	guard     *cluster.Guard
	job       client.Client
	warnings  *cluster.Warnings
}

func newScene(t *testing.T, config string) *scene {
	return newSceneWith(t, cluster.GuardOptions{Config: config})
}

func newSceneWith(t *testing.T, options cluster.GuardOptions) *scene {
	s := &scene{t: t, namespace: shared.Namespace(t), warnings: &cluster.Warnings{}}
	options.Hooks.Namespaces = []string{s.namespace}
	s.guard = shared.Guard(t, options)
	credentials, err := shared.ConfigFor(fixture.GitJobUser(s.namespace, fixture.Repo))
	require.NoError(t, err)
	credentials.WarningHandler = s.warnings
	s.job, err = cluster.NewClient(credentials)
	require.NoError(t, err)
	return s
}

func (s *scene) bundle(name string, size int) *fixture.Bundle {
	return fixture.NewBundle(s.namespace, name, size)
}

// stores expects a write to reach etcd, and returns its warnings.
func (s *scene) stores(size int, write func() error) string {
	s.t.Helper()
	s.warnings.Take()
	took := shared.EtcdTook(s.t, func() { require.NoError(s.t, write()) })
	assert.GreaterOrEqual(s.t, took.PutBytes, int64(size))
	return strings.Join(s.warnings.Take(), "\n")
}

// refuses expects a 413 and no Bundle in etcd, whose other writers put a few hundred bytes. It returns the message.
func (s *scene) refuses(write func() error) (message string) {
	s.t.Helper()
	took := shared.EtcdTook(s.t, func() {
		err := write()
		require.True(s.t, apierrors.IsRequestEntityTooLargeError(err), "got %v", err)
		message = err.Error()
	})
	assert.Less(s.t, took.PutBytes, int64(20_000))
	return message
}

func (s *scene) create(b *fixture.Bundle) func() error {
	return func() error { return s.job.Create(s.t.Context(), b) }
}

func (s *scene) update(b *fixture.Bundle) func() error {
	return func() error { return s.job.Update(s.t.Context(), b) }
}

// run runs the binary, and returns its exit code and all that it printed.
func run(t *testing.T, stdin []byte, args ...string) (int, string) {
	r := shared.Command(t, shared.Kubeconfig, args...)
	r.Stdin = bytes.NewReader(stdin)
	return r.Wait().Code(), r.Printed()
}

func TestTheDefaultTakesKubePrometheusStackAndTheRoomThatItStatesIsThere(t *testing.T) {
	s := newScene(t, "")
	b := s.bundle("monitoring", 1_402_600)
	assert.Contains(t, s.stores(1_402_600, s.create(b)), "leaves 166 KiB for status")
	writeStatus := func(size int) error {
		b.Status.ResourcesSHA256Sum = strings.Repeat("x", size)
		return s.job.Status().Update(t.Context(), b)
	}
	assert.Contains(t, s.stores(1_402_600, func() error { return writeStatus(165 << 10) }),
		"etcd refuses more than 1.50 MiB")
	assert.ErrorContains(t, writeStatus(167<<10), "etcdserver: request is too large")
	s.refuses(s.create(s.bundle("larger", 1441<<10)))
}

func TestNeitherFinalizersNorLabelsCarryAPayloadPastTheLimit(t *testing.T) {
	s := newScene(t, smallLimit)
	b := s.bundle("shop", 100<<10-300)
	b.Finalizers = []string{finalizer}
	s.stores(100_000, s.create(b))
	addLabels := func(b *fixture.Bundle) {
		for i := range 100 {
			b.Labels[fmt.Sprint("label-", i)] = "x"
		}
	}

	// As kubectl replace sends it, without the finalizer.
	replaced := s.bundle("shop", 1_500_000)
	replaced.ResourceVersion = b.ResourceVersion
	s.refuses(s.update(replaced))
	replaced.Finalizers = b.Finalizers
	addLabels(replaced)
	s.refuses(s.update(replaced))

	addLabels(b)
	assert.Contains(t, s.stores(100<<10, s.update(b)), "the limit is 100 KiB")
	replaced.ResourceVersion = b.ResourceVersion
	s.refuses(s.update(replaced))
	b.Finalizers = nil
	s.stores(100<<10, s.update(b))
}

func TestTheExceptionThatARefusalShowsLetsThatBundleThrough(t *testing.T) {
	s := newScene(t, smallLimit)
	_, entry, found := strings.Cut(s.refuses(s.create(s.bundle("shop", 200_000))),
		"size.exceptions in bundleguard's config: ")
	require.True(t, found)
	require.NoError(t,
		s.guard.SetConfig("size: {limit: 100Ki, exceptions: ["+strings.Replace(entry, "WHY", "being split", 1)+"]}"))
	b := s.bundle("shop", 200_000)
	cluster.Eventually(t, time.Minute,
		func() error { return shared.Client.Create(t.Context(), b.DeepCopy(), client.DryRunAll) })

	s.refuses(s.create(s.bundle("other", 200_000)))
	assert.Regexp(t, `passes by an exception until .* \("being split"\)`, s.stores(200_000, s.create(b)))
	b.Spec = s.bundle("shop", 300_000).Spec
	s.refuses(s.update(b))
}

func TestNoRefusalCostsAMovedWorkload(t *testing.T) {
	for name, c := range map[string]struct {
		options cluster.GuardOptions
		// missed has the guard miss the delete.
		missed bool
		why    string
	}{
		"a move":                   {why: "a Bundle was deleted"},
		"a restart during the job": {cluster.GuardOptions{JustStarted: true}, true, "may have missed"},
		"two replicas":             {cluster.GuardOptions{Flags: []string{"--replicas=2"}}, true, "another replica"},
	} {
		t.Run(name, func(t *testing.T) {
			c.options.Config = smallLimit
			s := newSceneWith(t, c.options)
			old, other := s.bundle("apps-old", 5000), s.bundle("apps-other", 5000)
			require.NoError(t, errors.Join(s.create(old)(), s.create(other)()))
			if c.missed {
				s.guard.Kill()
			} else {
				s.refuses(s.create(s.bundle("apps-new", 200_000)))
			}
			require.NoError(t, s.job.Delete(t.Context(), old))
			if c.missed {
				require.NoError(t, s.guard.Restart(t.Context()))
			}

			assert.Contains(t, s.stores(200_000, s.create(s.bundle("apps-new", 200_000))), c.why)
			other.Spec = s.bundle(other.Name, 200_000).Spec
			assert.Contains(t, s.stores(200_000, s.update(other)), c.why, "two folders are merged")
			s.refuses(s.create(s.bundle("apps-too-large-for-etcd", 1_600_000)))
		})
	}
}

func TestCheckForeseesEtcdsAndTheAPIServersLimits(t *testing.T) {
	raised := cluster.New(t, cluster.Options{EtcdFlags: []string{"--max-request-bytes=8388608"}})
	for _, c := range []struct {
		cluster *cluster.Cluster
		config  string
		limit   int
		refusal string
	}{
		{shared, "size: {limit: 4Mi}", 1536 << 10, "etcdserver: request is too large"},
		{raised, "size: {limit: 4Mi, etcdLimit: 8Mi}", 2 << 20, "trying to send message larger than max"},
	} {
		namespace, file := c.cluster.Namespace(t), filepath.Join(t.TempDir(), "config.yaml")
		require.NoError(t, os.WriteFile(file, []byte(c.config), 0o600))
		fits, over := fixture.NewBundle(namespace, "fits", c.limit-1024),
			fixture.NewBundle(namespace, "over", c.limit-100)
		for bundle, want := range map[*fixture.Bundle]int{fits: 0, over: 1} {
			code, printed := run(t, fixture.JSON(bundle), "check", "--config", file)
			assert.Equal(t, want, code, printed)
		}
		assert.NoError(t, c.cluster.Client.Create(t.Context(), fits))
		assert.ErrorContains(t, c.cluster.Client.Create(t.Context(), over), c.refusal)
	}
}

func TestCheckAndValidateReadTheLivePolicy(t *testing.T) {
	namespace := shared.Namespace(t)
	bundle := fixture.JSON(fixture.NewBundle("fleet-local", "shop", 200_000))
	live := func(wantCode int, want string, args ...string) {
		t.Helper()
		code, printed := run(t, bundle,
			append(args, "--live", "--kubeconfig", shared.Kubeconfig, "--guard-namespace", namespace)...)
		assert.Equal(t, wantCode, code, printed)
		assert.Contains(t, printed, want)
	}
	live(2, "the guard is not installed there", "check")
	require.NoError(t, shared.Client.Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "bundleguard"},
		Data:       map[string]string{"config.yaml": "namespaces: {small: {size: {limit: 100Ki}}}"},
	}))
	live(0, " ok ", "check")
	live(1, "too-large", "check", "-n", "small")
	live(1, "in namespace small, size.warn", "validate", "--strict")
	live(2, "access.readers", "check", "--as", "nobody")
}
