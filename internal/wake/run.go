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
	// These two, with the chart's shutdown delay, stay within a pod's 30 seconds of grace.
	drainTimeout, lastWriteTimeout = 12 * time.Second, 3 * time.Second
)

// Start sends the wakes and writes the checkpoint. When ctx ends, it first wakes all that is still behind.
func (w *Waker) Start(ctx context.Context) error {
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() {
		defer stop()
		draining, cancel := context.WithTimeout(running, drainTimeout)
		defer cancel()
		w.drain(draining)
	})
	w.run(running)
	return nil
}

// run works until ctx ends. Each job has a goroutine of its own, so that a slow answer to one holds up no other. What
// is still behind at the end stays in the checkpoint for the next guard.
func (w *Waker) run(ctx context.Context) {
	context.AfterFunc(ctx, w.queue.ShutDown)
	checkpointer := &checkpointer{Waker: w}
	var jobs sync.WaitGroup
	jobs.Go(func() { w.runWorker(ctx) })
	jobs.Go(func() { wait.UntilWithContext(ctx, w.checkRights, time.Second) })
	jobs.Go(func() { w.watchSettings(ctx) })
	jobs.Go(func() { checkpointer.run(ctx) })
	jobs.Wait()

	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWriteTimeout)
	defer cancel()
	checkpointer.writeLast(last)
}

// watchSettings wakes all that is behind when a pause begins or ends, or the config changes. The new settings may allow
// a shorter hold, or none.
func (w *Waker) watchSettings(ctx context.Context) {
	config, paused := w.Config(), w.Paused()
	wait.Until(func() {
		nowConfig, nowPaused := w.Config(), w.Paused()
		if nowConfig != config || nowPaused != paused {
			config, paused = nowConfig, nowPaused
			w.wakeAll()
		}
	}, pollEvery, ctx.Done())
}

// wakeAll queues all that is behind, in the order of the schedule.
func (w *Waker) wakeAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	bySchedule := func(a, b Ref) int { return w.entries[a].scheduledAt.Compare(w.entries[b].scheduledAt) }
	for _, ref := range slices.SortedFunc(maps.Keys(w.entries), bySchedule) {
		if e := w.entries[ref]; e.isBehind() {
			e.affordable, e.urgent = time.Time{}, true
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
	w.wakeAll()
}

func (w *Waker) isClosed(now time.Time) bool { return now.Before(w.closedUntil) }

// drain closes a waker that still runs, and waits until every wake has been tried or ctx ends.
func (w *Waker) drain(ctx context.Context) {
	w.Close()
	_ = await(ctx, w.drained) // What is left stays in the checkpoint.
}

// DrainAll waits until the waker has been closed, and then until everything that any replica has saved has been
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
			w.adopt(key, value, time.Now())
		}
	}
	w.wakeAll()
	if err := await(ctx, w.drained); err != nil {
		return fmt.Errorf("some wakes are still to be sent: %w", err)
	}
	return nil
}

func await(ctx context.Context, done func() bool) error {
	return wait.PollUntilContextCancel(ctx, pollEvery/4, true,
		func(context.Context) (bool, error) { return done(), nil })
}

func (w *Waker) drained() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, e := range w.entries {
		if e.mayNeedWake() && e.failure == nil {
			return false
		}
	}
	return true
}
