package faults

import (
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/cmstore"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/kube"
	"github.com/bundleguard/bundleguard/internal/wake"
	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/spread"
	"github.com/bundleguard/bundleguard/webhook"
)

// hooksInProcess registers the guard's hooks from inside the test, for faults that cannot be brought about in the
// binary.
func (a action) hooksInProcess(
	t *testing.T,
	now func() time.Time,
	observer admission.Observer,
) (registered *cluster.Hooks, namespace string) {
	t.Helper()
	settings, err := config.Parse([]byte(a.config()), nil)
	require.NoError(t, err)
	current := func() *config.Config { return settings }
	own, err := kube.NewCluster(shared.Config, shared.Namespace(t))
	require.NoError(t, err)
	behind := cmstore.New(own.ConfigMaps(), wake.ConfigMapName)
	ledger := budget.NewLedger(10)
	waker := steadyWaker{wake.New(wake.Options{
		Cluster: &wake.APIServer{Cluster: own}, Store: behind, Key: "test", Config: current,
		Paused: func() bool { return false }, Log: zap.NewNop(), Ledger: ledger,
	})}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { _ = behind.Start(t.Context()) })
	running.Go(func() { _ = waker.Start(t.Context()) })

	observer.Decided = func(d *admission.Decision, _ time.Duration) { waker.OnDecision(onRealClock(d)) }
	hooks := webhook.Wire(&admission.Engine{Config: current, Ledger: ledger, Now: now, Waker: waker},
		observer)
	mux := http.NewServeMux()
	mux.Handle("/mutate", hooks.Mutate)
	mux.Handle("/validate", hooks.Validate)
	server, err := spread.Serve(shared, mux)
	require.NoError(t, err)
	t.Cleanup(server.Close)

	namespace = shared.Namespace(t)
	registered, err = shared.Register(t.Context(), server.URL, cluster.HookOptions{Namespaces: []string{namespace}})
	require.NoError(t, err)
	return registered, namespace
}

// steadyWaker keeps to the real clock while the test steps the engine's, as the binary's keeps to the monotonic one.
type steadyWaker struct{ *wake.Waker }

func (w steadyWaker) WakeState(d *admission.Decision) admission.WakeState {
	return w.Waker.WakeState(onRealClock(d))
}

func onRealClock(d *admission.Decision) *admission.Decision {
	moved := *d
	moved.Time = time.Now()
	if !d.Deadline.IsZero() {
		moved.Due, moved.Deadline = moved.Time.Add(d.Due.Sub(d.Time)), moved.Time.Add(d.Deadline.Sub(d.Time))
	}
	return &moved
}

// The binary reads the monotonic clock, which cannot step. Round(0) strips that reading.
func TestClockSteppedInMidStorm(t *testing.T) {
	t.Parallel()
	eachAction(t, func(t *testing.T, a action) {
		var offset atomic.Int64
		_, namespace := a.hooksInProcess(t,
			func() time.Time { return time.Now().Round(0).Add(time.Duration(offset.Load())) }, admission.Observer{})

		s := a.startStorm(t, namespace, "app")
		const year = 365 * 24 * time.Hour
		for _, step := range []time.Duration{-time.Hour, year, -50 * year, 0} {
			s.awaitHeldBack()
			offset.Store(int64(step))
			s.awaitRound()
		}
		s.finish()
	})
}

func TestPanicsInMidStormAreAnsweredAndCounted(t *testing.T) {
	t.Parallel()
	eachAction(t, func(t *testing.T, a action) {
		var broken atomic.Bool
		var panics atomic.Int64
		hooks, namespace := a.hooksInProcess(t, func() time.Time {
			if broken.Load() {
				panic("a bug")
			}
			return time.Now()
		}, admission.Observer{Failed: func(failure admission.Failure, _ error) {
			if failure == admission.Panicked {
				panics.Add(1)
			}
		}})

		s := a.startStorm(t, namespace, "app")
		s.awaitHeldBack()
		broken.Store(true)
		s.awaitRound()
		broken.Store(false)
		s.awaitHeldBack()
		s.finish()
		if unanswered, err := hooks.FailedOpen(t.Context()); err != nil || unanswered > 0 || panics.Load() < 2 {
			t.Errorf("%d panics counted, and %d calls unanswered: %v", panics.Load(), unanswered, err)
		}
	})
}
