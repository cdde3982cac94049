package wake

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	pollEvery = 200 * time.Millisecond
	// lastStoreTimeout is how long the last write of the record may hold up the exit.
	lastStoreTimeout = 3 * time.Second
)

// Run sends the wakes and keeps the record until ctx ends. Each job has a goroutine of its own, so that a slow answer
// to one holds up no other. What is still behind at the end stays in the record for the next guard.
func (w *Waker) Run(ctx context.Context) {
	context.AfterFunc(ctx, w.queue.ShutDown)
	var jobs sync.WaitGroup
	jobs.Go(func() { w.work(ctx) })
	jobs.Go(func() { wait.UntilWithContext(ctx, w.checkRights, time.Second) })
	jobs.Go(func() { w.followSwitches(ctx) })
	keeper := &keeper{Waker: w}
	keeper.run(ctx)
	jobs.Wait()

	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastStoreTimeout)
	defer cancel()
	keeper.finish(last)
}

// followSwitches wakes everything after a pause or a new config, under which it may not be deferred, or not for as
// long.
func (w *Waker) followSwitches(ctx context.Context) {
	config, paused := w.Config(), w.Paused()
	wait.Until(func() {
		if nowConfig, nowPaused := w.Config(), w.Paused(); nowConfig != config || nowPaused != paused {
			config, paused = nowConfig, nowPaused
			w.hurry()
		}
	}, pollEvery, ctx.Done())
}

// hurry queues all that is behind, the earliest turn first.
func (w *Waker) hurry() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, ref := range slices.SortedFunc(maps.Keys(w.entries), func(a, b Ref) int { return w.entries[a].turn.Compare(w.entries[b].turn) }) {
		if e := w.entries[ref]; e.behind() {
			e.due, e.hurried = time.Time{}, true
			w.queue.Add(ref)
		}
	}
}

// Close stops all deferring for good, and makes every wake due.
func (w *Waker) Close() { w.CloseFor(math.MaxInt64) }

// CloseFor does the same for a while.
func (w *Waker) CloseFor(length time.Duration) {
	w.mu.Lock()
	w.closedUntil = later(w.closedUntil, time.Now().Add(length))
	w.mu.Unlock()
	w.hurry()
}

func (w *Waker) isClosed(now time.Time) bool { return now.Before(w.closedUntil) }

// Drain closes a waker that still runs, and waits until every wake has been tried or ctx ends.
func (w *Waker) Drain(ctx context.Context) {
	w.Close()
	_ = await(ctx, w.drained) // What is left stays in the record.
}

// DrainAll waits until the waker has been closed, and then until everything that any replica has recorded has been
// woken.
func (w *Waker) DrainAll(ctx context.Context) error {
	isClosed := func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return w.isClosed(time.Now())
	}
	if err := await(ctx, isClosed); err != nil {
		return fmt.Errorf("the guard has not stopped deferring: %w", err)
	}
	for key, value := range w.Store.Values() {
		if key != w.Key {
			w.adoptValue(key, value, time.Now())
		}
	}
	w.hurry()
	if err := await(ctx, w.drained); err != nil {
		return fmt.Errorf("some wakes are still to be sent: %w", err)
	}
	return nil
}

func await(ctx context.Context, done func() bool) error {
	return wait.PollUntilContextCancel(
		ctx,
		pollEvery/4,
		true,
		func(context.Context) (bool, error) { return done(), nil },
	)
}

func (w *Waker) drained() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, e := range w.entries {
		if e.unfinished() && e.failure == nil {
			return false
		}
	}
	return true
}
