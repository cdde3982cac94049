package faults

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/internal/wake"
	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
)

// storm writes one Bundle's status in rounds. Each has a change, which must be stored at the first try, and then a
// burst of progress. A refused count must be stored before Fleet's backoff would add up to two minutes. A deferred one
// is sent again only when the guard wakes the storm, through the Bundle's BundleDeployment.
type storm struct {
	t          *testing.T
	action     action
	client     client.Client
	bundle     *fixture.Bundle
	deployment *fixture.BundleDeployment
	// outage excuses errors that are not the guard's answer, while the API server itself is away.
	outage atomic.Bool

	// held counts the writes that met the action.
	rounds, held atomic.Int64
	ending       atomic.Bool
	done         chan struct{}
	// ready is the true count.
	ready int
	err   error
}

func (a action) startStorm(t *testing.T, namespace, name string) *storm {
	t.Helper()
	s := &storm{
		t:      t,
		action: a,
		client: shared.As(t, fixture.ControllerUser),
		bundle: fixture.NewBundle(namespace, name, 10_000),
		done:   make(chan struct{}),
	}
	s.deployment = fixture.NewBundleDeployment(s.bundle, namespace, "east")
	require.NoError(t, errors.Join(s.client.Create(t.Context(), s.bundle), s.client.Create(t.Context(), s.deployment)))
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
	// The agent reports first, so that a new guard knows how to wake the Bundle.
	err := errors.Join(s.write(ctx, s.deployment, fmt.Sprintf(`{"release":"app:%d"}`, n)),
		s.write(ctx, s.bundle, fmt.Sprintf(`{"observedGeneration":%d}`, n)))
	if err != nil {
		return fmt.Errorf("change %d: %w", n, err)
	}
	if stored := s.bundle.Status.ObservedGeneration; stored != int64(n) {
		return fmt.Errorf("change %d was lost: %d is stored", n, stored)
	}
	s.ready = 3 * n
	return s.progress(ctx, 3*n+2)
}

// progress sends the count until it is taken. Each refusal gives it time to move on, up to last.
func (s *storm) progress(ctx context.Context, last int) error {
	for failures, waited := 0, time.Duration(0); waited <= 2*time.Minute; failures++ {
		err := s.write(ctx, s.bundle, fmt.Sprintf(`{"summary":{"ready":%d}}`, s.ready))
		switch stored := s.bundle.Status.Summary.Ready; {
		case err == nil && stored == s.ready:
			return nil
		case err == nil && s.action == deferring:
			s.held.Add(1)
			time.Sleep(30 * time.Millisecond)
			return nil
		case err == nil:
			return fmt.Errorf("progress %d was lost: %d is stored", s.ready, stored)
		case !apierrors.IsTooManyRequests(err):
			return fmt.Errorf("progress %d: %w", s.ready, err)
		case s.action == rejecting:
			s.held.Add(1)
		}
		s.ready, waited = min(s.ready+1, last), waited+5*time.Millisecond<<failures
		time.Sleep(10 * time.Millisecond)
	}
	return fmt.Errorf("progress %d was held for more than two minutes of backoff", s.ready)
}

func (s *storm) write(ctx context.Context, object client.Object, status string) error {
	for {
		excused := s.outage.Load()
		err := s.client.Status().Patch(ctx, object,
			client.RawPatch(types.MergePatchType, []byte(`{"status":`+status+`}`)))
		if err == nil || strings.Contains(err.Error(), "bundleguard") || ctx.Err() != nil ||
			!excused && !s.outage.Load() {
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
func (s *storm) awaitHeldBack() { s.t.Helper(); s.await(&s.held, 5) }

// awaitRound waits until a whole round has begun and ended.
func (s *storm) awaitRound() { s.t.Helper(); s.await(&s.rounds, 2) }

func (s *storm) stop() {
	s.t.Helper()
	s.ending.Store(true)
	<-s.done
	require.NoError(s.t, s.err)
}

// leaveBehind runs a short storm, for a test that calls its finish after a fault. If its last count was deferred, the
// guard has recorded the name.
func (a action) leaveBehind(t *testing.T, guard *cluster.Guard, namespace string) *storm {
	t.Helper()
	s := a.startStorm(t, namespace, "quiet")
	s.awaitHeldBack()
	if a == deferring {
		cluster.Eventually(t, waitLimit, func() error {
			record, err := shared.Clientset.CoreV1().ConfigMaps(guard.Namespace).Get(t.Context(), wake.ConfigMapName,
				metav1.GetOptions{})
			if err == nil && !strings.Contains(fmt.Sprint(record.Data), "/quiet") {
				return fmt.Errorf("the record holds %q", record.Data)
			}
			return err
		})
	}
	s.stop()
	return s
}

// finish ends the storm, answers wakes as Fleet does, and reads back that the last state is the stored one.
func (s *storm) finish() {
	s.t.Helper()
	s.stop()
	ctx, stored := s.t.Context(), &fixture.Bundle{}
	cluster.Eventually(s.t, waitLimit, func() error {
		version := s.deployment.ResourceVersion
		require.NoError(s.t, s.client.Get(ctx, client.ObjectKeyFromObject(s.deployment), s.deployment))
		if s.deployment.ResourceVersion != version && s.bundle.Status.Summary.Ready != s.ready {
			require.NoError(s.t, s.progress(ctx, s.ready))
		}
		require.NoError(s.t, s.client.Get(ctx, client.ObjectKeyFromObject(s.bundle), stored))
		if rounds := s.rounds.Load(); stored.Status.ObservedGeneration != rounds ||
			stored.Status.Summary.Ready != s.ready {
			return fmt.Errorf("after %d rounds, with %d ready, the status is %+v", rounds, s.ready, stored.Status)
		}
		return nil
	})
}
