package budget

import "time"

// Action is how a write beyond its budget would be held back.
type Action int

// The actions.
const (
	// Defer holds it until there is budget, the writes stall, or Limits.Hold has passed.
	Defer Action = iota
	// Reject holds it until there is budget, or one more refusal would make its writer back off for too long.
	Reject
	// RejectSparingly is Reject, but for only a few writes a second in all.
	RejectSparingly
	// Release does not hold it, since it may answer a wake that a backlog sent ahead of the deadline.
	Release
)

// Wakes reports whether a wake follows the object's writes that are held back.
func (action Action) Wakes() bool { return action == Defer || action == Release }

// Answer is what the budgets say to a write of detail or progress.
type Answer struct {
	Allowed bool
	// Due is when the budgets, if they go as now, have room for a wake and the next such write. Deadline is when that
	// write passes regardless.
	Due, Deadline time.Time
}

// AllowRewrite decides on a write of detail or progress, and charges the budgets if it may be stored.
func (l *Ledger) AllowRewrite(w Write, limits Limits, action Action) (answer Answer) {
	l.update(w, func(a *account, t *total) {
		s, cost := t.sizes(a, w, limits), float64(w.Bytes)
		wait := func(ownCost float64) time.Duration {
			return max(a.bytes.wait(w.Time, ownCost, s.own), t.wait(a, w, s))
		}
		// It is counted from the review's time, which may be on the monotonic clock.
		answer.Deadline = w.Time.Add(a.deadline(limits).Sub(w.Time))

		switch {
		case action.Wakes() && l.passAfterStall(w, limits, a.isBehind), wait(cost) == 0, action == Release:
			answer.Allowed = true
		case action == Defer:
			answer.Allowed = !w.Time.Before(answer.Deadline)
		case !a.mayRefuse(w, limits), action == RejectSparingly && !t.mayRejectSparingly(w):
			answer.Allowed = true
		default:
			a.refusals++
			if action == RejectSparingly {
				t.noteSparingReject(w.Time)
			}
		}

		if answer.Allowed {
			a.bytes.take(cost, s.own)
			t.take(a, w, s)
			a.caughtUp(w)
			answer.Deadline = w.Time.Add(limits.Hold())
		}
		answer.Due = w.Time.Add(min(wait(cost+float64(w.WakeBytes)), answer.Deadline.Sub(w.Time)))
	})
	return answer
}

// Charge spends the object's own budget on a write that passes regardless.
func (l *Ledger) Charge(w Write, limits Limits) {
	l.update(w, func(a *account, _ *total) {
		own, cost := limits.own(w.Replicas), float64(w.Bytes)
		a.bytes.wait(w.Time, cost, own)
		a.bytes.take(cost, own)
	})
}

// Held notes the state that a write would have left, had AllowRewrite allowed it.
//
// saves says whether holding it back saves a write. A repeat of the state that is held saves nothing. Of a run of
// deferred writes one may yet be stored after a wake, so the first saves nothing, unless the run before was superseded.
func (l *Ledger) Held(w Write, action Action, state uint32) (saves bool) {
	l.update(w, func(a *account, _ *total) {
		isNew := a.lastHeld != state
		if isNew || action == Defer && !a.isBehind {
			l.noteNewStatus(w)
		}
		saves = isNew || a.refusals == 1
		if action == Defer {
			saves = isNew && (a.lastHeld != 0 || a.superseded)
			a.owed, a.superseded, a.isBehind = state, false, true
		}
		a.lastHeld = state
	})
	return saves
}

// NoteCaughtUp notes that a write with the true summary passes. state returns its fingerprint, and is called only if a
// status was deferred before.
func (l *Ledger) NoteCaughtUp(w Write, state func() uint32) {
	var owed uint32
	l.update(w, func(a *account, _ *total) { owed, a.owed = a.owed, 0 })
	if owed != 0 && owed != state() {
		l.update(w, func(a *account, _ *total) { a.superseded = true })
	}
}

// RefuseNoop reports whether a write that changes nothing may be refused. Such refusals slow the writer's later retries
// too, so they count toward the same limit.
func (l *Ledger) RefuseNoop(w Write, limits Limits) (refuse bool) {
	l.update(w, func(a *account, _ *total) {
		refuse = a.mayRefuse(w, limits)
		if refuse {
			a.noopRefusals++
		} else {
			a.noopRefusals = 0
		}
	})
	return refuse
}
