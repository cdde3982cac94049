package wake

import (
	"cmp"
	"time"
)

// maxEntries bounds the objects that are behind or about to be. It leaves room for the GitRepos of 10,000 busy Bundles.
const maxEntries = 15_000

// entry is an object that is behind, was so a moment ago, or whose next write would be deferred. The last sort is
// recorded too, so that the name is in etcd before a write is held.
type entry struct {
	*known
	// behindSince is zero while the object is not behind.
	behindSince time.Time
	// deadline is when the object's next write passes, whatever the budgets say. turn is when its wake goes out, which
	// a backlog moves away from the deadline. Both outlast the wake, and end when a write is stored.
	deadline, turn time.Time
	// summary is a hash of the stored summary for which the turn was booked, or zero if no write was seen.
	summary uint64
	// due is when a wake before the turn is worth sending, and hurried sends it whatever it costs.
	due     time.Time
	hurried bool
	// stalled, if set, is when the object's writes count as stopped. From then on its wake goes out whatever it costs.
	stalled time.Time
	// answerBy is set while Fleet has time to answer a wake with a write.
	answerBy time.Time
	// keepUntil is when the entry may go, unless the object is behind.
	keepUntil time.Time
	// owner is the GitRepo or HelmOp that sums the object up, if there is one.
	owner Ref
	// news only ever rises. It tells whether anything was learned while a wake was on its way.
	news uint64
	// failure is why the last wake failed.
	failure error
}

func (e *entry) behind() bool { return !e.behindSince.IsZero() }

// unfinished reports whether the object or its owner may still need a wake.
func (e *entry) unfinished() bool { return e.behind() || !e.answerBy.IsZero() }

func (e *entry) hasTurn() bool { return !e.turn.IsZero() }

// enter returns an object's entry, and makes one if need be. The caller must see to it that the queue has it.
func (w *Waker) enter(ref Ref) *entry {
	if w.entries[ref] == nil {
		w.entries[ref] = &entry{known: w.know(ref)}
		w.askToRecord(ref)
	}
	return w.entries[ref]
}

// fallBehind notes that an object's stored status may be wrong, and must be right by the deadline. A wake is worth
// sending from due on. summary is that of the stored status, if a write has shown it.
func (w *Waker) fallBehind(ref Ref, summary uint64, now, due, stalled, deadline time.Time) *entry {
	e := w.enter(ref)
	// Another summary was let through by another replica, which has made the old turn void.
	void := summary != 0 && summary != e.summary || summary == 0 && !e.behind()
	if !e.hasTurn() || void || e.deadline.Sub(deadline) > time.Second {
		w.endTurn(e)
		e.deadline, e.turn, e.summary = deadline, w.calendar.book(now, deadline), summary
	}
	if !e.behind() {
		e.behindSince = now
	}
	e.due, e.stalled, e.answerBy = due, stalled, time.Time{}
	e.news++
	if e.failure == nil {
		w.queue.AddAfter(ref, e.nextChance(e.due).Sub(now))
	}
	return e
}

// nextChance returns the first time at which the entry's wake may go out, if the budget lets it from due on.
func (e *entry) nextChance(due time.Time) time.Time {
	return earlier(earlier(due, cmp.Or(e.stalled, due)), e.turn)
}

func (e *entry) hasStalled(now time.Time) bool { return !e.stalled.IsZero() && !now.Before(e.stalled) }

// rest notes that an object needs no wake. Its name stays for a while, since the next write may start another burst.
func (w *Waker) rest(ref Ref, e *entry, now time.Time) {
	e.behindSince, e.answerBy, e.hurried, e.failure = time.Time{}, time.Time{}, false, nil
	e.news++
	w.queue.Forget(ref)
	w.keep(ref, e, now, now.Add(w.linger()))
}

func (w *Waker) keep(ref Ref, e *entry, now, until time.Time) {
	e.keepUntil = later(e.keepUntil, until)
	w.queue.AddAfter(ref, e.keepUntil.Sub(now))
}

func (w *Waker) endTurn(e *entry) {
	if e.hasTurn() {
		w.calendar.cancel(e.turn)
	}
	e.deadline, e.turn = time.Time{}, time.Time{}
}

func (w *Waker) drop(ref Ref, e *entry) {
	w.endTurn(e)
	w.queue.Forget(ref)
	delete(w.entries, ref)
	w.seen.Add(ref, e.known)
	w.record.surplus = true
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
