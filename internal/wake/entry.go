package wake

import "time"

// maxEntries leaves room for 10,000 busy Bundles and their GitRepos.
const maxEntries = 15_000

// entry is an object that is behind. So that its name is in the checkpoint before its next write is deferred, one also
// has an entry if it was behind a moment ago, has spent its budget, or owns a Bundle that is deferred.
type entry struct {
	*objectInfo
	// behindSince is zero while the object is not behind.
	behindSince time.Time
	// markedAt is the latest time at which it was found to be behind.
	markedAt time.Time
	// owner is the GitRepo or HelmOp that sums the object up, if there is one.
	owner Ref

	wakeTimes
	// scheduledAt is when the wake goes out at the latest. That is the deadline, unless a backlog has moved it. Both
	// stay set after the wake, until a write is stored.
	scheduledAt time.Time
	// summary is a hash of the stored summary when the wake was scheduled, or zero if no write has shown it.
	summary uint64
	// urgent lets the wake go out even if the allowance is spent.
	urgent bool

	// answerBy is set after a wake, while Fleet has time to answer it with a write.
	answerBy time.Time
	// retainUntil is when an entry that is not behind may be dropped.
	retainUntil time.Time
	// generation rises whenever the object falls behind or catches up. If it differs after a wake, a write has come
	// meanwhile.
	generation uint64
	// failure is why the last wake failed.
	failure error
}

// wakeTimes decide when a wake goes out, unless the object stalls first.
type wakeTimes struct {
	// affordable is when the budgets have room again.
	affordable time.Time
	// deadline is when the hold ends, which is shortly before budget.maxDelay does.
	deadline time.Time
}

func (e *entry) isBehind() bool { return !e.behindSince.IsZero() }

// mayNeedWake reports whether the object, or else its owner, may still have to be woken.
func (e *entry) mayNeedWake() bool { return e.isBehind() || !e.answerBy.IsZero() }

func (e *entry) isScheduled() bool { return !e.scheduledAt.IsZero() }

// nextLook returns when to see again whether the wake can go out: at the first of its times that is still to come. Once
// one of them has passed, only the allowance or the pace holds the wake back, and those are polled.
func (e *entry) nextLook(now, stalled time.Time) time.Time {
	next := e.scheduledAt
	for _, at := range []time.Time{e.affordable, stalled} {
		if !at.After(now) {
			at = now.Add(quiet)
		}
		next = earlier(next, at)
	}
	return next
}

// ensureEntry returns an object's entry, and makes one if need be. The caller must add the object to the queue, since
// only the queue's worker drops entries.
func (w *Waker) ensureEntry(ref Ref) *entry {
	if w.entries[ref] == nil {
		w.entries[ref] = &entry{objectInfo: w.ensureInfo(ref)}
		w.requestCheckpoint(ref)
	}
	return w.entries[ref]
}

// markBehind notes that an object's stored status may be wrong, and schedules its wake. summary is the hash of the
// stored summary, or zero if no write has shown it.
func (w *Waker) markBehind(ref Ref, summary uint64, now time.Time, times wakeTimes) *entry {
	e := w.ensureEntry(ref)
	// If another replica has let a write through, the hold has started afresh.
	holdRestarted := summary != 0 && summary != e.summary || summary == 0 && !e.isBehind()
	deadlineIsEarlier := e.deadline.Sub(times.deadline) > time.Second
	if !e.isScheduled() || holdRestarted || deadlineIsEarlier {
		w.unschedule(e)
		e.deadline, e.summary = times.deadline, summary
		e.scheduledAt = w.schedule.add(now, times.deadline)
	}
	if !e.isBehind() {
		e.behindSince = now
	}
	e.markedAt = now
	e.affordable, e.answerBy = times.affordable, time.Time{}
	e.generation++
	// A failing wake is in the queue already, with its backoff.
	if e.failure == nil {
		w.queue.Add(ref)
	}
	return e
}

// markNotBehind notes that an object needs no wake. Its entry stays for a while, since the next write may start another
// burst.
func (w *Waker) markNotBehind(ref Ref, e *entry, now time.Time) {
	e.behindSince, e.answerBy, e.urgent, e.failure = time.Time{}, time.Time{}, false, nil
	e.generation++
	w.queue.Forget(ref)
	w.retain(ref, e, now, now.Add(w.retention()))
}

func (w *Waker) retain(ref Ref, e *entry, now, until time.Time) {
	e.retainUntil = later(e.retainUntil, until)
	w.queue.AddAfter(ref, e.retainUntil.Sub(now))
}

func (w *Waker) unschedule(e *entry) {
	if e.isScheduled() {
		w.schedule.remove(e.scheduledAt)
	}
	e.deadline, e.scheduledAt = time.Time{}, time.Time{}
}

func (w *Waker) dropEntry(ref Ref, e *entry) {
	w.unschedule(e)
	w.queue.Forget(ref)
	delete(w.entries, ref)
	w.infos.Add(ref, e.objectInfo)
	w.checkpoint.hasSurplus = true
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
