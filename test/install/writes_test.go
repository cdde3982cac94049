package install_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
)

var noiseClock atomic.Int64

// writeNoise moves a Bundle's timestamps, and reports whether etcd got a revision for that.
func (s *site) writeNoise(ctx context.Context, bundle *fixture.Bundle) (stored bool, err error) {
	before := bundle.ResourceVersion
	fixture.Touch(bundle.Status.Conditions, time.Unix(noiseClock.Add(1), 0))
	err = s.Client.Status().Update(ctx, bundle)
	return bundle.ResourceVersion != before, err
}

// writeChange changes a label, which must be stored as sent.
func (s *site) writeChange(ctx context.Context, bundle *fixture.Bundle, commit string) error {
	bundle.Labels = map[string]string{"fleet.cattle.io/commit": commit}
	if err := s.Client.Update(ctx, bundle); err != nil {
		return err
	}
	if got := bundle.Labels["fleet.cattle.io/commit"]; got != commit {
		return fmt.Errorf("wrote the commit %s, and %s was stored", commit, got)
	}
	return nil
}

// gaps is what got past the guard.
type gaps struct{ storedNoise, failedCalls int }

// underSteadyWrites sends changes and noise by turns from before the event until after it. Any write that fails, fails
// the test.
func (s *site) underSteadyWrites(t *testing.T, event func()) gaps {
	t.Helper()
	bundle, failedBefore := s.newBundle(t, 0), s.failedOpen(t)
	var (
		found  gaps
		rounds atomic.Int64
		done   = make(chan struct{})
	)
	writing, stop := context.WithCancel(t.Context())
	finish := func() { stop(); <-done }
	defer finish()
	go func() {
		defer close(done)
		ticker := time.NewTicker(40 * time.Millisecond)
		defer ticker.Stop()
		for ; writing.Err() == nil; <-ticker.C {
			if err := s.writeChange(t.Context(), bundle, strconv.Itoa(int(rounds.Load()))); err != nil {
				t.Errorf("a change failed: %v", err)
			}
			if stored, err := s.writeNoise(t.Context(), bundle); err != nil {
				t.Errorf("a write of noise failed: %v", err)
			} else if stored {
				found.storedNoise++
			}
			rounds.Add(1)
		}
	}()
	someRounds := func() {
		want := rounds.Load() + 5
		cluster.Eventually(t, waitLimit, func() error {
			if rounds.Load() < want {
				return fmt.Errorf("the writer is stuck at round %d", rounds.Load())
			}
			return nil
		})
	}
	someRounds()
	event()
	someRounds()
	finish()
	found.failedCalls = s.failedOpen(t) - failedBefore
	t.Logf("%d writes, %+v", 2*rounds.Load(), found)
	return found
}

// withoutGap also requires that the guard judged every one of the writes.
func (s *site) withoutGap(t *testing.T, event func()) {
	t.Helper()
	if found := s.underSteadyWrites(t, event); found != (gaps{}) {
		t.Errorf("writes got past the guard: %+v", found)
	}
}

// storm plays the sample loop: an agent reports a random ten of its drifted objects, and the controller copies what
// was stored into the Bundle. It returns the bytes that etcd took for it.
func (s *site) storm(t *testing.T) int64 {
	t.Helper()
	ctx, drift, rng := t.Context(), fixture.Drift(25), rand.New(rand.NewPCG(1, 2))
	bundle := s.newBundle(t, 150<<10)
	deployment := fixture.NewBundleDeployment(bundle, workspace, "edge")
	require.NoError(t, s.Client.Create(ctx, deployment))

	return s.EtcdTook(t, func() {
		for range 50 {
			require.NoError(t, s.Client.Status().Update(ctx, deployment.Report(fixture.Sample(rng, drift), nil)))
			if err := s.Client.Status().Update(ctx, bundle.Summarize(deployment)); !apierrors.IsTooManyRequests(err) {
				require.NoError(t, err)
			}
		}
	}).PutBytes
}
