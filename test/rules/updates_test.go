package rules

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/bundleguard/bundleguard/test/cluster"
)

var (
	loopRefresh    = flag.Duration("loop-refresh", 0, "refresh for the loops (default: the length of a run)")
	loopLength     = flag.Duration("loop-length", 0, "the least length of a loop's run")
	loopRetryAfter = flag.Bool("loop-retry-after", false, "add Retry-After to each 429, to measure what that does")
)

// looper is a controller with one worker and client-go's plain queue, in which no object can overtake another. It sets
// status.value to what want returns, and each stored write wakes it. An object named healthy gets its generation there,
// and so comes to rest.
type looper struct {
	*scene
	cached client.Client
	want   func() string
	// attempts counts the passes that came as far as a write. A real controller would repeat its outside calls in each.
	attempts, stored, healthyFailures atomic.Int64
	stop                              func()
}

func valueOf(o *unstructured.Unstructured) string {
	value, _, _ := unstructured.NestedString(o.Object, "status", "value")
	return value
}

func (l *looper) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	o := l.object(request.Name, 0)
	if err := l.cached.Get(ctx, request.NamespacedName, o); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	want, isHealthy := l.want(), request.Name == "healthy"
	if isHealthy {
		want = fmt.Sprint(o.GetGeneration())
	}
	if valueOf(o) == want {
		return reconcile.Result{}, nil
	}
	l.attempts.Add(1)
	status := fmt.Appendf(nil, `{"status":{"value":%q}}`, want)
	err := l.cached.Status().Patch(ctx, o, client.RawPatch(types.MergePatchType, status))
	if err == nil {
		l.stored.Add(1)
	} else if isHealthy {
		l.healthyFailures.Add(1)
	}
	return reconcile.Result{}, err
}

type addRetryAfter struct{ http.RoundTripper }

func (a addRetryAfter) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := a.RoundTripper.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusTooManyRequests {
		response.Header.Set("Retry-After", "1")
	}
	return response, err
}

func (s *scene) startLooper(user string, want func() string) *looper {
	credentials, err := shared.ConfigFor(user)
	require.NoError(s.t, err)
	credentials.QPS, credentials.Burst = 200, 1
	if *loopRetryAfter {
		credentials.Wrap(func(next http.RoundTripper) http.RoundTripper { return addRetryAfter{next} })
	}
	log.SetLogger(logr.Discard())
	runner, err := manager.New(credentials, manager.Options{
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Client:     client.Options{Cache: &client.CacheOptions{Unstructured: true}},
		Controller: config.Controller{SkipNameValidation: new(true), UsePriorityQueue: new(false)},
	})
	require.NoError(s.t, err)
	l := &looper{scene: s, cached: runner.GetClient(), want: want}
	require.NoError(s.t, builder.ControllerManagedBy(runner).For(s.object("", 0)).Complete(l))

	ctx, cancel := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(s.t, runner.Start(ctx)) })
	l.stop = func() { cancel(); running.Wait() }
	s.t.Cleanup(l.stop)
	return l
}

// awaitValue waits until each of the objects has that value in etcd.
func (s *scene) awaitValue(limit time.Duration, want string, objects ...*unstructured.Unstructured) {
	s.t.Helper()
	for _, o := range objects {
		cluster.Eventually(s.t, limit, func() error {
			err := shared.Client.Get(s.t.Context(), client.ObjectKeyFromObject(o), o)
			if err == nil && valueOf(o) != want {
				return fmt.Errorf("%s has %q, not %q", o.GetName(), valueOf(o), want)
			}
			return err
		})
	}
}

// The run with no guard lasts for a number of writes, and the run with it as long. So a slow machine changes the length
// of both, and refresh with it, but not the result.
func TestUpdatesSlowALoopAndLoseNothing(t *testing.T) {
	t.Parallel()
	now := func() string { return time.Now().Format(time.RFC3339Nano) }
	always := func(value string) func() string { return func() string { return value } }
	for name, c := range map[string]struct {
		kind            string
		objects, writes int
		// wants has what each controller wants the value to be.
		wants []func() string
	}{
		"a fight over a field":     {"Contest", 1, 400, []func() string{always("a"), always("b")}},
		"a loop that wakes itself": {"Echo", 1, 400, []func() string{now}},
		"500 objects":              {"Swarm", 500, 5600, []func() string{now}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, cluster.Custom{Kind: c.kind, StatusSubresource: true})
			healthy := s.create("healthy", 2000)
			require.NoError(t, verbs["patch"](s, healthy, `{"status":{"value":"1"}}`))
			var objects []*unstructured.Unstructured
			for i := range c.objects {
				objects = append(objects, s.create(fmt.Sprint("loop-", i), 2000))
			}
			var ended atomic.Bool
			start := func() (loopers []*looper) {
				for i, want := range c.wants {
					loopers = append(loopers, s.startLooper(fmt.Sprint(operator, i), func() string {
						if ended.Load() {
							return "last"
						}
						return want()
					}))
				}
				return loopers
			}

			var plain, guarded []*looper
			var length time.Duration
			without := s.stored(func() {
				began := time.Now()
				plain = start()
				cluster.Eventually(t, 5*waitLimit, func() error {
					length = time.Since(began)
					if stored := plain[0].stored.Load(); stored < int64(c.writes) || length < *loopLength {
						return fmt.Errorf("%d writes were stored", stored)
					}
					return nil
				})
				for _, l := range plain {
					l.stop()
				}
			})

			refresh := cmp.Or(*loopRefresh, length.Truncate(time.Second)+2*time.Second)
			s.declare(fmt.Sprintf("refresh: %s, updates: {bytes: 16Ki, bytesPerSecond: 1}", refresh))
			with := s.stored(func() {
				guarded = start()
				time.Sleep(length)
			})
			t.Logf("in %s etcd stored %d bytes with no guard, and %d with it; a controller tried %d and %d writes",
				length.Round(time.Second), without, with, plain[0].attempts.Load(), guarded[0].attempts.Load())
			assert.LessOrEqual(t, 10*with, without)

			edited := time.Now()
			require.NoError(t, verbs["patch"](s, healthy, `{"spec":{"replicas":2}}`))
			s.awaitValue(5*waitLimit, "2", healthy)
			t.Logf("the healthy object was reconciled after %s", time.Since(edited).Round(time.Millisecond))
			assert.Zero(t, guarded[0].healthyFailures.Load(), "the healthy object was refused")

			ended.Store(true)
			s.awaitValue(4*refresh+waitLimit, "last", objects...)
		})
	}
}
