package faults

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/internal/admission/budget"
	"github.com/bundleguard/bundleguard/internal/admission/config"
	"github.com/bundleguard/bundleguard/internal/admission/policy"
	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/spread"
	"github.com/bundleguard/bundleguard/webhook"
)

// hooksInProcess registers the guard's hooks from inside the test, for faults that cannot be brought about in the binary.
func hooksInProcess(t *testing.T, now func() time.Time, observer policy.Observer) (registered *cluster.Hooks, namespace string) {
	t.Helper()
	settings, err := config.Parse([]byte(spare), nil)
	require.NoError(t, err)
	hooks := webhook.Wire(&policy.Engine{Config: func() *config.Config { return settings }, Ledger: budget.NewLedger(10), Now: now}, observer)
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

// The binary reads the monotonic clock, which cannot step. Round(0) strips that reading.
func TestClockSteppedInMidStorm(t *testing.T) {
	t.Parallel()
	var offset atomic.Int64
	_, namespace := hooksInProcess(t, func() time.Time { return time.Now().Round(0).Add(time.Duration(offset.Load())) }, policy.Observer{})

	s := startStorm(t, namespace, "app")
	const year = 365 * 24 * time.Hour
	for _, step := range []time.Duration{-time.Hour, year, -50 * year, 0} {
		s.awaitHeldBack()
		offset.Store(int64(step))
		s.awaitRound()
	}
	s.finish()
}

func TestPanicsInMidStormAreAnsweredAndCounted(t *testing.T) {
	t.Parallel()
	var broken atomic.Bool
	var panics atomic.Int64
	hooks, namespace := hooksInProcess(t, func() time.Time {
		if broken.Load() {
			panic("a bug")
		}
		return time.Now()
	}, policy.Observer{Failed: func(failure policy.Failure, _ error) {
		if failure == policy.Panicked {
			panics.Add(1)
		}
	}})

	s := startStorm(t, namespace, "app")
	s.awaitHeldBack()
	broken.Store(true)
	s.awaitRound()
	broken.Store(false)
	s.awaitHeldBack()
	s.finish()
	if unanswered, err := hooks.FailedOpen(t.Context()); err != nil || unanswered > 0 || panics.Load() < 2 {
		t.Errorf("%d panics counted, and %d calls unanswered: %v", panics.Load(), unanswered, err)
	}
}
