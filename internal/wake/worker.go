package wake

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
)

const (
	// wakesPerSecond has room for the schedule's fast pace, and for the early wakes beside it.
	wakesPerSecond = fastPace + slowPace
	// maxResponseBytes bounds the memory for the API server's responses to the wakes that are in flight.
	maxResponseBytes = 16_000_000
	// minResponseBytes is the least that a wake counts for. So at most 160 are in flight, which a slow API server can
	// take.
	minResponseBytes = 100_000
)

// runWorker takes objects from the queue, and sends the wakes that are due, until ctx ends.
func (w *Waker) runWorker(ctx context.Context) {
	pace, memory := rate.NewLimiter(wakesPerSecond, slowPace), semaphore.NewWeighted(maxResponseBytes)
	var inFlight sync.WaitGroup
	defer inFlight.Wait()
	for {
		ref, shutDown := w.queue.Get()
		if shutDown {
			return
		}
		attempt := w.process(ref, time.Now())
		if attempt == nil {
			w.queue.Done(ref)
			continue
		}

		weight := int64(min(max(attempt.bytes, minResponseBytes), maxResponseBytes))
		if err := pace.Wait(ctx); err != nil {
			return
		}
		if err := memory.Acquire(ctx, weight); err != nil {
			return
		}
		inFlight.Go(func() {
			defer w.queue.Done(ref)
			defer memory.Release(weight)
			w.send(ctx, attempt)
		})
	}
}

// process returns the wake to send for an object now, or nil. The queue keeps only the earliest time that it was given
// for an object, so one that has to wait longer is put back.
func (w *Waker) process(ref Ref, now time.Time) *attempt {
	w.mu.Lock()
	defer w.mu.Unlock()
	e := w.entries[ref]
	if e == nil {
		return nil
	}
	if !e.isBehind() {
		w.finishEntry(ref, e, now)
		return nil
	}

	stalled := later(w.stallTime(ref, now), e.sumExpectedBy)
	send := w.mustWake(e, now)
	if !send && w.mayWakeEarly(e, now, stalled) {
		send = w.earlyPace.AllowN(now, 1)
	}
	if !send {
		w.queue.AddAfter(ref, e.nextLook(now, stalled).Sub(now))
		return nil
	}

	if !now.Before(stalled) && !w.mustWake(e, now) {
		w.Ledger.NoteStall(ref.ledgerName(), now, w.limits(ref))
	}
	w.allowance.Spend(now, e.bytes)
	through := w.through(ref.Kind)
	targets := e.targets(ref, through.GroupKind())
	return &attempt{ref: ref, through: through, targets: targets, generation: e.generation, bytes: e.bytes}
}

// mustWake reports whether the wake cannot wait: its time has come, it is being retried, or the guard is going away.
func (w *Waker) mustWake(e *entry, now time.Time) bool {
	return !now.Before(e.scheduledAt) || e.failure != nil || w.isClosed(now)
}

// mayWakeEarly reports whether a wake before the scheduled time is worth its cost. It is if the object has stalled, or
// is urgent after a pause or a new config. Any other early wake only makes a count fresher, so it must fit in the
// budgets and in the allowance for the guard's own writes.
func (w *Waker) mayWakeEarly(e *entry, now, stalled time.Time) bool {
	if !now.Before(stalled) {
		return true
	}
	return !now.Before(e.affordable) && (e.urgent || w.allowance.Left(now))
}

// finishEntry takes an entry that is not behind through its last two steps. If Fleet has not answered its wake in time,
// its owner is woken. Once it need not be retained any longer, it is dropped.
func (w *Waker) finishEntry(ref Ref, e *entry, now time.Time) {
	if now.Before(e.answerBy) {
		w.queue.AddAfter(ref, e.answerBy.Sub(now))
		return
	}
	if !e.answerBy.IsZero() {
		e.answerBy = time.Time{}
		w.wakeOwner(e, now)
	}
	if now.Before(e.retainUntil) {
		w.queue.AddAfter(ref, e.retainUntil.Sub(now))
		return
	}
	w.dropEntry(ref, e)
}
