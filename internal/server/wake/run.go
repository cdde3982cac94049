package wake

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	stepEvery = 200 * time.Millisecond
	// wakesPerSecond lets 500 wakes out in the ten seconds that a deadline leaves.
	wakesPerSecond = 50
	wakesAtOnce    = 4
	// longestRetry is the longest wait after a wake that failed.
	longestRetry = 15 * time.Second
	// giveUpAfter is how many wakes of one object may fail in a row, which takes an hour. Fleet's own resync is then left.
	giveUpAfter = 240
)

// Run takes steps until ctx ends.
func (w *Waker) Run(ctx context.Context) {
	for ticks := time.Tick(stepEvery); ctx.Err() == nil; {
		w.Step(ctx)
		select {
		case <-ctx.Done():
		case <-ticks:
		case <-w.nudge:
		}
	}
}

// Close stops all deferring, and makes every wake due.
func (w *Waker) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closing = true
}

// Drain follows Close, once Run has returned. It sends the wakes that are left, for as long as ctx lasts and they get
// through. The rest stay in the record for the next guard.
func (w *Waker) Drain(ctx context.Context) {
	for w.Step(ctx); ctx.Err() == nil && w.untried(); w.Step(ctx) {
		time.Sleep(stepEvery)
	}
	w.store(ctx)
}

func (w *Waker) untried() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, e := range w.entries {
		if e.behind() && e.failures == 0 {
			return true
		}
	}
	return false
}

// Step does all that is due now. Only one may run at a time.
func (w *Waker) Step(ctx context.Context) {
	w.checkRights(ctx)
	w.adopt()
	w.store(ctx)

	var sending errgroup.Group
	sending.SetLimit(wakesAtOnce)
	for _, wake := range w.dueWakes() {
		sending.Go(func() error {
			w.send(ctx, wake)
			return nil
		})
	}
	_ = sending.Wait() // A failure is kept with its object.
}

// wake is one attempt.
type wake struct {
	ref       Ref
	targets   []Ref
	deferrals uint64
}

// dueWakes returns the wakes to send now, those with the earliest deadline first, and drops the entries that have run out.
func (w *Waker) dueWakes() (wakes []wake) {
	// A pause or a new config may mean that nothing would be deferred any more, or not for as long.
	now, config, paused := w.Now(), w.Config(), w.Paused()
	changed := config != w.config || paused != w.paused
	w.config, w.paused = config, paused

	w.mu.Lock()
	defer w.mu.Unlock()
	// A wake before the deadline only makes a count fresher, which is not worth breaking promise 4 for.
	early := w.allowance.Left(now)
	var due []Ref
	for ref, e := range w.entries {
		if changed || w.closing && e.failures == 0 {
			e.due, e.deadline = now, now
		}
		switch {
		case !e.behind() && !now.Before(e.due):
			delete(w.entries, ref)
		case e.behind() && (!now.Before(e.deadline) || early && !now.Before(e.due)):
			due = append(due, ref)
		}
	}
	slices.SortFunc(due, func(a, b Ref) int { return w.entries[a].deadline.Compare(w.entries[b].deadline) })
	for _, ref := range due {
		e := w.entries[ref]
		// Early wakes go a few at a time, so that the allowance hears of their cost before it is asked again.
		if now.Before(e.deadline) && len(wakes) >= wakesAtOnce || !w.limiter.AllowN(now, 1) {
			break
		}
		wakes = append(wakes, wake{ref, w.deployments.targets(ref, w.kinds[ref.Kind].through), e.deferrals})
	}
	return wakes
}

var errNoTarget = errors.New("none of its BundleDeployments is known")

// send tries each target until one is there.
func (w *Waker) send(ctx context.Context, wake wake) {
	bytes, err := 0, errNoTarget
	var gone []Ref
	for _, target := range wake.targets {
		if bytes, err = w.Cluster.Touch(ctx, target); !apierrors.IsNotFound(err) {
			break
		}
		if gone, err = append(gone, target), errNoTarget; target == wake.ref {
			err = nil // What is gone is not behind.
		}
	}
	if err != nil && ctx.Err() != nil {
		return
	}
	if err = w.settle(wake, gone, bytes, err); err != nil {
		w.Log.Warn("cannot wake Fleet", zap.Error(err))
	}
}

// settle notes how a wake ended, and returns a failure that is worth logging.
func (w *Waker) settle(wake wake, gone []Ref, bytes int, err error) error {
	now := w.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, target := range gone {
		w.deployments.forget(wake.ref, target)
	}
	e, health := w.entries[wake.ref], w.kinds[wake.ref.Kind]
	switch {
	case err == nil:
		w.counts.Wakes++
		w.counts.WakeBytes += int64(bytes)
		w.allowance.Spend(now, bytes)
		health.failure = nil
		if e != nil && e.deferrals == wake.deferrals {
			*e = entry{due: now.Add(w.linger())}
		}
		return nil
	case errors.Is(err, errNoTarget):
		// Most often the Bundle went with them. If not, the write that counts them out cannot be deferred.
		if e != nil && e.deferrals == wake.deferrals && w.deployments.count(wake.ref) == 0 {
			delete(w.entries, wake.ref)
		}
		return nil
	}

	w.counts.Failures++
	if e == nil || !e.behind() {
		return nil
	}
	e.due = now.Add(min(time.Second<<min(e.failures, 4), longestRetry))
	if e.failures, e.deadline = e.failures+1, e.due; e.failures >= giveUpAfter {
		delete(w.entries, wake.ref)
	}
	if e.failures > 1 {
		return nil // One object that keeps failing must not keep the others from being deferred.
	}
	health.failure, health.failedAt = fmt.Errorf("waking %s: %w", wake.ref, err), now
	return health.failure
}
