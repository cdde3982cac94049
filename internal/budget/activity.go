package budget

import "time"

// Name is a hash of a kind and a namespace/name, which is all that a label says of an object. Zero names nothing.
type Name uint64

// NameOf takes a kind and a namespace/name, which may be empty.
func NameOf(kind, name string) Name {
	if name == "" {
		return 0
	}
	return Name(hashOf(kind, name))
}

// activity says when an object's rollout last moved. Its parts are the objects that it sums up, and an owner is a
// GitRepo or HelmOp. All times are Unix nanoseconds.
type activity struct {
	stalls stalls
	// ownAt is when a new status of the object was last held back. partAt is when that happened to one of its Bundles,
	// or when one of its BundleDeployments changed.
	ownAt, partAt int64
	// partStalledAt is when one of its Bundles was last stored after a stall.
	partStalledAt int64
	// passed is how many writes have been let through for the last stall.
	passed  uint8
	isOwner bool
}

// followsParts reports whether the object's own writes say nothing about a stall. Fleet writes an owner only after one
// of its Bundles was stored, so those writes come late, and stop whenever the Bundles are deferred. But one of several
// replicas does not see all of the parts' writes.
func (a *activity) followsParts(now time.Time, limits Limits, replicas int) bool {
	return a.isOwner && replicas <= 1 && since(now, a.partAt) < limits.Hold()
}

func (a *activity) stallTime(now time.Time, limits Limits, replicas int) time.Time {
	wait, quietFrom := a.stalls.wait(now, limits, replicas), max(a.partAt, a.stalls.at)
	switch {
	case !a.followsParts(now, limits, replicas):
		quietFrom = max(quietFrom, a.ownAt)
	case since(now, a.partStalledAt) < wait && a.stalls.recent(now, limits) == 0:
		// An owner follows one stalled Bundle while others go on. It does so only once, and so keeps its other short
		// waits for the end of the rollout.
		return now
	}
	return now.Add(wait - since(now, quietFrom))
}

func (a *activity) noteStall(now time.Time, limits Limits) {
	a.stalls.add(now, limits)
	a.passed = 0
}

// awaitsWrite reports whether the last stall is recent, and has yet to bring the true status. An owner may take two
// writes for that, its counts and then its copy of a Bundle's message, unless the rollout has gone on meanwhile.
func (a *activity) awaitsWrite(now time.Time, limits Limits, replicas int) bool {
	isRecent := since(now, a.stalls.at) < a.stalls.wait(now, limits, replicas)
	return isRecent && (a.passed == 0 || a.passed == 1 && a.isOwner && a.partAt < a.stalls.at)
}

func since(now time.Time, at int64) time.Duration { return time.Duration(now.UnixNano() - at).Abs() }

// StallTime returns from when an object counts as stalled, unless it or one of its parts moves before then.
func (l *Ledger) StallTime(name Name, now time.Time, limits Limits, replicas int) time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	a, _ := l.activities.Peek(name)
	return a.stallTime(now, limits, replicas)
}

// NoteStall counts a stall for which the object is being woken. The answer then passes, even if a report overtakes it.
func (l *Ledger) NoteStall(name Name, now time.Time, limits Limits) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.updateActivity(name, false, func(a *activity) { a.noteStall(now, limits) })
}

// NoteReport notes that a BundleDeployment has changed. Its rollout goes on, even if a busy Fleet is slow to sum it up.
func (l *Ledger) NoteReport(w Write) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.noteNewStatus(w)
}

// The methods below need the lock held.

func (l *Ledger) noteNewStatus(w Write) {
	now := w.Time.UnixNano()
	l.updateActivity(w.Name, w.DryRun, func(a *activity) { a.ownAt = now })
	l.updateActivity(w.Bundle, w.DryRun, func(a *activity) { a.partAt = now })
	l.updateActivity(w.Owner, w.DryRun, func(a *activity) { a.partAt, a.isOwner = now, true })
}

// passAfterStall reports whether the write follows a stall, and so passes whatever the budgets say.
func (l *Ledger) passAfterStall(w Write, limits Limits, isBehind bool) (passes bool) {
	l.updateActivity(w.Name, w.DryRun, func(a *activity) {
		mayStall := isBehind || a.followsParts(w.Time, limits, w.Replicas)
		passes = a.awaitsWrite(w.Time, limits, w.Replicas)
		if !passes && mayStall && !w.Time.Before(a.stallTime(w.Time, limits, w.Replicas)) {
			a.noteStall(w.Time, limits)
			passes = true
		}
		if passes {
			a.passed++
		}
	})
	if passes {
		l.updateActivity(w.Owner, w.DryRun, func(a *activity) { a.partStalledAt = w.Time.UnixNano() })
	}
	return passes
}

// updateActivity lets change work on a copy, which it keeps unless this is a dry run.
func (l *Ledger) updateActivity(name Name, dryRun bool, change func(*activity)) {
	if name == 0 {
		return
	}
	a, _ := l.activities.Peek(name)
	change(&a)
	if !dryRun {
		l.activities.Add(name, a)
	}
}
