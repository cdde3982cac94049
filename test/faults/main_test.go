// Package faults breaks the guard and its surroundings in mid-storm, while a writer checks that no change is ever
// refused or lost, and that the last state lands.
package faults

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
)

const (
	waitLimit = 2 * time.Minute
	// spare is spent by one rewrite, and never refills. It refuses, so that the storm can tell when the guard is at work.
	// test/storms has the faults that only a guard that defers can meet.
	spare = "budget: {bytes: 4Ki, bytesPerSecond: 1, action: reject}"
)

var shared *cluster.Cluster

func TestMain(m *testing.M) { cluster.Main(m, &shared, cluster.Options{}) }

// guarded starts a guard with spare budgets in a new namespace.
func guarded(t *testing.T, options cluster.GuardOptions) (*cluster.Guard, string) {
	t.Helper()
	namespace := shared.Namespace(t)
	options.Config, options.Hooks.Namespaces = spare, []string{namespace}
	return shared.Guard(t, options), namespace
}

// storm writes one Bundle's status in rounds. Each has a change, which must be stored at the first try, and then a
// burst of progress, whose last state must be stored before Fleet's backoff would add up to two minutes.
type storm struct {
	t      *testing.T
	client client.Client
	bundle *fixture.Bundle
	// outage excuses errors that are not the guard's answer, while the API server itself is away.
	outage atomic.Bool

	rounds, refusals atomic.Int64
	ending           atomic.Bool
	done             chan struct{}
	err              error
}

func startStorm(t *testing.T, namespace, name string) *storm {
	t.Helper()
	s := &storm{t: t, client: shared.As(t, fixture.ControllerUser), bundle: fixture.NewBundle(namespace, name, 10_000), done: make(chan struct{})}
	require.NoError(t, s.client.Create(t.Context(), s.bundle))
	go func() {
		defer close(s.done)
		for !s.ending.Load() && s.err == nil {
			s.err = s.round(t.Context(), int(s.rounds.Load())+1)
			s.rounds.Add(1)
		}
	}()
	t.Cleanup(func() { <-s.done })
	return s
}

func (s *storm) round(ctx context.Context, n int) error {
	if err := s.write(ctx, fmt.Sprintf(`{"observedGeneration":%d}`, n)); err != nil {
		return fmt.Errorf("change %d: %w", n, err)
	}
	if stored := s.bundle.Status.ObservedGeneration; stored != int64(n) {
		return fmt.Errorf("change %d was lost: %d is stored", n, stored)
	}

	// The count moves twice, and then stays for the retries.
	for failures, waited := 0, time.Duration(0); waited <= 2*time.Minute; failures++ {
		ready := 3*n + min(failures, 2)
		err := s.write(ctx, fmt.Sprintf(`{"summary":{"ready":%d}}`, ready))
		switch {
		case err == nil && s.bundle.Status.Summary.Ready == ready:
			return nil
		case err == nil:
			return fmt.Errorf("progress %d was lost: %d is stored", ready, s.bundle.Status.Summary.Ready)
		case !apierrors.IsTooManyRequests(err):
			return fmt.Errorf("progress %d: %w", ready, err)
		}
		s.refusals.Add(1)
		waited += 5 * time.Millisecond << failures
		time.Sleep(10 * time.Millisecond)
	}
	return fmt.Errorf("the progress of round %d was held for more than two minutes of backoff", n)
}

func (s *storm) write(ctx context.Context, status string) error {
	for {
		excused := s.outage.Load()
		err := s.client.Status().Patch(ctx, s.bundle, client.RawPatch(types.MergePatchType, []byte(`{"status":`+status+`}`)))
		if err == nil || strings.Contains(err.Error(), "bundleguard") || ctx.Err() != nil || !excused && !s.outage.Load() {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// await waits for a counter of the storm to go up by n.
func (s *storm) await(counter *atomic.Int64, n int64) {
	s.t.Helper()
	want := counter.Load() + n
	cluster.Eventually(s.t, waitLimit, func() error {
		select {
		case <-s.done:
			s.t.Fatalf("the storm has ended: %v", s.err)
		default:
		}
		if got := counter.Load(); got < want {
			return fmt.Errorf("the storm is at %d of %d", got, want)
		}
		return nil
	})
}

// awaitHeldBack waits until the guard is at work.
func (s *storm) awaitHeldBack() { s.t.Helper(); s.await(&s.refusals, 5) }

// awaitRound waits until a whole round has begun and ended.
func (s *storm) awaitRound() { s.t.Helper(); s.await(&s.rounds, 2) }

// finish ends the storm, and reads back that its last state is the stored one.
func (s *storm) finish() {
	s.t.Helper()
	s.ending.Store(true)
	<-s.done
	require.NoError(s.t, s.err)
	stored := &fixture.Bundle{}
	require.NoError(s.t, s.client.Get(s.t.Context(), client.ObjectKeyFromObject(s.bundle), stored))
	if rounds := s.rounds.Load(); stored.Status.ObservedGeneration != rounds || int64(stored.Status.Summary.Ready/3) != rounds {
		s.t.Errorf("after %d rounds the status is %+v", rounds, stored.Status)
	}
}

func awaitCount(t *testing.T, guard *cluster.Guard, name string, labels ...string) {
	t.Helper()
	cluster.Eventually(t, waitLimit, func() error {
		if guard.Sum(t, name, labels...) == 0 {
			return fmt.Errorf("%s%q is still 0", name, labels)
		}
		return nil
	})
}

func failedOpen(t *testing.T, guard *cluster.Guard) int {
	t.Helper()
	count, err := guard.Hooks.FailedOpen(t.Context())
	require.NoError(t, err)
	return count
}
