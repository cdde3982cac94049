package wake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/bundleguard/bundleguard/internal/fleet"
)

const (
	// wakesPerSecond has room for the calendar's fastest pace, and for the early wakes beside it.
	wakesPerSecond = fastestPace + gentlePace
	// answerBytes bounds the memory for the answers that are awaited, each of which counts as leastAnswer or more. So
	// 160 wakes can be on their way. That is 100 a second while an answer takes 1.5 s, and more would swamp a slow API
	// server.
	answerBytes, leastAnswer = 16_000_000, 100_000

	firstRetry, longestRetry = time.Second, 15 * time.Second
	// giveUpAfter is how many wakes of one object may fail in a row, which takes an hour. Fleet's own resync is then
	// left.
	giveUpAfter = 240
)

var errNoTarget = errors.New("none of its BundleDeployments is known")

// wake is one attempt.
type wake struct {
	ref     Ref
	through *fleet.Kind
	targets []Ref
	// news is the entry's when the wake set out, and bytes is what the allowance was charged then.
	news  uint64
	bytes int
}

// outcome is how it ended.
type outcome struct {
	touched fleet.Object
	bytes   int
	// gone counts the targets that were not found. The next one was touched, or failed with err.
	gone int
	err  error
}

// work takes entries from the queue until ctx ends.
func (w *Waker) work(ctx context.Context) {
	pace, answers := rate.NewLimiter(wakesPerSecond, gentlePace), semaphore.NewWeighted(answerBytes)
	var sending sync.WaitGroup
	defer sending.Wait()
	for {
		ref, shutDown := w.queue.Get()
		if shutDown {
			return
		}
		wake := w.visit(ref, time.Now())
		if wake == nil {
			w.queue.Done(ref)
			continue
		}
		weight := int64(min(max(wake.bytes, leastAnswer), answerBytes))
		if pace.Wait(ctx) != nil || answers.Acquire(ctx, weight) != nil {
			return
		}
		sending.Go(func() {
			defer w.queue.Done(ref)
			defer answers.Release(weight)
			if result := w.send(ctx, wake); result.err == nil || ctx.Err() == nil {
				w.settle(wake, result, time.Now())
			}
		})
	}
}

// visit returns the wake to send for an entry now, if any. The queue keeps only the earliest time that it was given for
// an entry, so one that has to wait is put back here.
func (w *Waker) visit(ref Ref, now time.Time) *wake {
	w.mu.Lock()
	defer w.mu.Unlock()
	e := w.entries[ref]
	switch {
	case e == nil:
		return nil
	case !e.behind():
		w.tidy(ref, e, now)
		return nil
	case w.isClosed(now) || e.failure != nil || !now.Before(e.turn):
		// The wake cannot wait.
	case !w.takeEarlyPlace(e, now):
		retry := now.Add(quiet)
		next := e.nextChance(later(e.due, retry))
		if !next.After(now) {
			next = earlier(retry, e.turn) // It has stalled, and too many others have as well.
		}
		w.queue.AddAfter(ref, next.Sub(now))
		return nil
	}
	w.allowance.Spend(now, e.bytes)
	through := w.through(ref.Kind)
	return &wake{ref, through, e.targets(ref, through.GroupKind()), e.news, e.bytes}
}

// takeEarlyPlace lets a wake go before its turn. While the writes go on, that only makes a count fresher, so the wake
// must fit in the allowance for the guard's own writes.
func (w *Waker) takeEarlyPlace(e *entry, now time.Time) bool {
	isWorthSending := !now.Before(e.due) && (e.hurried || w.allowance.Left(now))
	if !isWorthSending && !e.hasStalled(now) {
		return false
	}
	return w.early.AllowN(now, 1)
}

// tidy sees to an entry that is not behind.
func (w *Waker) tidy(ref Ref, e *entry, now time.Time) {
	if now.Before(e.answerBy) {
		w.queue.AddAfter(ref, e.answerBy.Sub(now))
		return
	}
	if !e.answerBy.IsZero() {
		e.answerBy = time.Time{}
		w.wakeOwner(e, now)
	}
	if now.Before(e.keepUntil) {
		w.queue.AddAfter(ref, e.keepUntil.Sub(now))
		return
	}
	w.drop(ref, e)
}

// send tries each target until one is there.
func (w *Waker) send(ctx context.Context, wake *wake) (o outcome) {
	for _, target := range wake.targets {
		if o.touched, o.bytes, o.err = w.Cluster.Touch(ctx, wake.through, target); !apierrors.IsNotFound(o.err) {
			return o
		}
		o.gone++
	}
	o.err = errNoTarget
	return o
}

// settle notes how a wake ended. The entry is still there, since only a visit drops one.
func (w *Waker) settle(wake *wake, o outcome, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	ref, e := wake.ref, w.entries[wake.ref]
	for _, target := range wake.targets[:o.gone] {
		e.forget(deploymentOf(target))
	}
	switch {
	case o.err == nil:
		w.health.counts.Wakes++
		w.health.counts.WakeBytes += int64(o.bytes)
		w.allowance.Spend(now, max(0, o.bytes-wake.bytes))
		e.summedAt, e.owner = now, cmp.Or(ownerOf(ref, o.touched), e.owner)
	case !errors.Is(o.err, errNoTarget):
		e.tryLast(deploymentOf(wake.targets[o.gone]))
		w.retry(ref, e, o.err, now)
		return
	case len(e.deployments) > 0:
		// Another BundleDeployment has been seen meanwhile.
		w.queue.Add(ref)
		return
	default:
		// Most often the object is gone. If not, the write that counts its BundleDeployments out cannot be deferred.
	}

	if e.news != wake.news {
		// A write came while the wake was on its way, and Fleet may have answered before it.
		e.failure = nil
		w.queue.Add(ref)
		return
	}
	w.rest(ref, e, now)
	if e.owner != (Ref{}) {
		e.answerBy = now.Add(w.answerTime(ref))
		w.queue.AddAfter(ref, e.answerBy.Sub(now))
	}
}

// retry follows a failure, which stops the deferring of this object alone. If the guard has lost its right to wake, the
// next check finds that out.
func (w *Waker) retry(ref Ref, e *entry, err error, now time.Time) {
	w.health.counts.Failures++
	w.health.doubted = true
	if !e.behind() {
		return
	}
	if e.failure == nil {
		w.Log.Warn("cannot wake Fleet for this object, so it is not deferred until a wake gets through",
			zap.Stringer("object", ref), zap.Error(err))
		w.wakeOwner(e, now)
	}
	e.failure = fmt.Errorf("waking %s: %w", ref, err)
	if w.queue.NumRequeues(ref) < giveUpAfter {
		w.queue.AddRateLimited(ref)
		return
	}
	w.Log.Warn("gave up waking Fleet for this object; its status is stale until Fleet next writes it",
		zap.Stringer("object", ref), zap.Error(err))
	w.rest(ref, e, now)
}
