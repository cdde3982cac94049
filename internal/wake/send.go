package wake

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/bundleguard/bundleguard/internal/fleet"
)

const (
	firstRetry, longestRetry = time.Second, 15 * time.Second
	// maxRetries take about an hour. After that the object is left to Fleet's own resync.
	maxRetries = 240
)

// attempt is one try to wake an object.
type attempt struct {
	ref Ref
	// targets are objects of the kind through. Touching any one of them wakes the object.
	through *fleet.Kind
	targets []Ref
	// generation is the entry's when the attempt began, and bytes what the allowance was charged for it.
	generation uint64
	bytes      int
}

// send touches the first target that still exists, and notes what came of it.
func (w *Waker) send(ctx context.Context, a *attempt) {
	for _, target := range a.targets {
		touched, bytes, err := w.Cluster.Touch(ctx, a.through, target)
		switch {
		case err == nil:
			w.onSent(a, touched, bytes)
			return
		case ctx.Err() != nil:
			return // The object stays behind, and the checkpoint names it for the next guard.
		case apierrors.IsNotFound(err):
			w.onTargetGone(a, target)
		default:
			w.onFailed(a, target, err)
			return
		}
	}
	w.onAllTargetsGone(a)
}

// The entry of an attempt always exists below: only process drops entries, and the queue does not hand an object to it
// while that object's wake is in flight.

func (w *Waker) onSent(a *attempt, touched fleet.Object, bytes int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now, e := time.Now(), w.entries[a.ref]
	w.health.counts.Wakes++
	w.health.counts.WakeBytes += int64(bytes)
	w.allowance.Spend(now, max(0, bytes-a.bytes))
	e.summedAt = now
	e.owner = cmp.Or(ownerOf(a.ref, touched), e.owner)
	w.endAttempt(a, now)
}

func (w *Waker) onTargetGone(a *attempt, target Ref) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.entries[a.ref].removeDeployment(deploymentOf(target))
}

// onAllTargetsGone most often means that the object is gone too. If it is not, Fleet's next write counts its
// BundleDeployments out, and that write is never deferred.
func (w *Waker) onAllTargetsGone(a *attempt) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.entries[a.ref].deployments) > 0 {
		w.queue.Add(a.ref) // Another BundleDeployment has been seen meanwhile.
		return
	}
	w.endAttempt(a, time.Now())
}

// endAttempt notes that the object needs no further wake, and gives Fleet time to answer.
func (w *Waker) endAttempt(a *attempt, now time.Time) {
	e := w.entries[a.ref]
	if e.generation != a.generation {
		// A write came while the wake was in flight. Fleet may have answered the wake before that, so look again.
		e.failure = nil
		w.queue.Add(a.ref)
		return
	}
	w.markNotBehind(a.ref, e, now)
	if e.owner != (Ref{}) {
		e.answerBy = now.Add(w.answerTime(a.ref))
		w.queue.AddAfter(a.ref, e.answerBy.Sub(now))
	}
}

// onFailed retries with backoff. Meanwhile this one object is not deferred. If the guard has lost its right to wake,
// the next check of its rights finds that out.
func (w *Waker) onFailed(a *attempt, target Ref, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now, e := time.Now(), w.entries[a.ref]
	w.health.counts.Failures++
	w.health.doubted = true
	e.moveDeploymentLast(deploymentOf(target))
	if !e.isBehind() {
		return
	}

	log := w.Log.With(zap.Stringer("object", a.ref), zap.Error(err))
	if e.failure == nil {
		log.Warn("cannot wake Fleet for this object, so it is not deferred until a wake gets through")
		w.wakeOwner(e, now)
	}
	e.failure = fmt.Errorf("waking %s: %w", a.ref, err)
	if w.queue.NumRequeues(a.ref) < maxRetries {
		w.queue.AddRateLimited(a.ref)
		return
	}
	log.Warn("gave up waking Fleet for this object; its status is stale until Fleet next writes it")
	w.markNotBehind(a.ref, e, now)
}
