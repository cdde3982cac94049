package wake

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/internal/fleet"
)

const (
	// checkEvery is how often the right to wake is checked, and recheckEvery how often while it is in doubt.
	checkEvery   = time.Minute
	recheckEvery = 5 * time.Second
	// limitShows is how long a limit is reported after it last kept a write from being deferred.
	limitShows = time.Minute
)

var (
	errUnchecked = errors.New("the right to wake has not been checked yet")
	errTooMany   = fmt.Errorf("%d objects are behind or about to be, which is the most that one replica keeps. "+
		"Raise totalBudget, or find the cause with `bundleguard top`", maxEntries)
	errTooSlow = fmt.Errorf("as many objects are behind as %d wakes a second can reach within budget.maxDelay. "+
		"Raise budget.maxDelay", fastPace)
)

// health is whether wakes work.
type health struct {
	// rights says for each kind why it may not be woken, or holds nil.
	rights    map[schema.GroupKind]error
	checkedAt time.Time
	// doubted means that a right was missing at the last check, or a wake has failed since.
	doubted bool
	// limit is the last that was reached, and limitAt is when.
	limit   error
	limitAt time.Time
	counts  Counts
}

func (h *health) right(kind schema.GroupKind) error {
	if err, checked := h.rights[kind]; checked {
		return err
	}
	return errUnchecked
}

func (h *health) recentLimit(now time.Time) error {
	if now.Sub(h.limitAt) < limitShows {
		return h.limit
	}
	return nil
}

// limit says why there is no room for an object to fall behind, or returns nil.
func (w *Waker) limit(ref Ref) error {
	switch e := w.entries[ref]; {
	case e == nil && len(w.entries) >= maxEntries:
		return errTooMany
	case (e == nil || !e.isScheduled()) && w.schedule.total >= capacity(w.limits(ref).Hold()):
		return errTooSlow
	}
	return nil
}

func (w *Waker) noteLimit(limit error, now time.Time) {
	if limit == nil {
		return
	}
	if w.health.recentLimit(now) == nil {
		w.Log.Warn("reached a limit, so further objects are not deferred", zap.Error(limit))
	}
	w.health.limit, w.health.limitAt = limit, now
}

// checkRights asks the API server, if it is time to.
func (w *Waker) checkRights(ctx context.Context) {
	w.mu.Lock()
	before := w.health
	w.mu.Unlock()
	if since := time.Since(before.checkedAt); since < recheckEvery || since < checkEvery && !before.doubted {
		return
	}

	rights, doubted := map[schema.GroupKind]error{}, false
	for _, kind := range w.Config().Kinds.Where((*fleet.Kind).Deferred) {
		err := w.Cluster.MayTouch(ctx, w.through(kind.GroupKind()))
		if ctx.Err() != nil {
			return
		}
		if err != nil && before.rights[kind.GroupKind()] == nil {
			w.Log.Warn("cannot wake Fleet, so this kind is not deferred", zap.Stringer("kind", kind), zap.Error(err))
		}
		rights[kind.GroupKind()], doubted = err, doubted || err != nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.health.rights, w.health.checkedAt, w.health.doubted = rights, time.Now(), doubted
}

// Ready fails until the rights have been checked once, whatever came of it. A nil Waker has none to check.
func (w *Waker) Ready() error {
	if w == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.health.rights == nil {
		return errUnchecked
	}
	return nil
}
