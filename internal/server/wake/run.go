package wake

import (
	"context"
	"maps"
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

// Run sends the wakes and keeps the record until ctx ends. Each job has a goroutine of its own, so that a slow answer to
// one holds up no other. What is still behind at the end stays in the record for the next guard.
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

// followSwitches wakes everything after a pause or a new config, under which it may not be deferred, or not for as long.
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

// Close stops all deferring, and makes every wake due.
func (w *Waker) Close() {
	w.mu.Lock()
	w.closing = true
	w.mu.Unlock()
	w.hurry()
}

// Drain closes a waker that still runs, and waits until every wake has been tried or ctx ends.
func (w *Waker) Drain(ctx context.Context) {
	w.Close()
	_ = wait.PollUntilContextCancel(ctx, pollEvery/4, true, func(context.Context) (bool, error) { return w.drained(), nil })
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
