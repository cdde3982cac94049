package budget

import "time"

// Name tells one object from another by what a label can say of it. Its zero value names nothing.
type Name uint64

// NameOf takes a kind and a namespace/name, which may be empty.
func NameOf(kind, name string) Name {
	if name == "" {
		return 0
	}
	return Name(hashOf(kind, name))
}

// activity says when an object's rollout last moved. All times are Unix nanoseconds.
type activity struct {
	stalls Stalls
	// ownAt is when the object last had a new status, and partAt when one of those that it sums up had.
	ownAt, partAt int64
	// partStalledAt is when a GitRepo or HelmOp last had one of its Bundles stored after a stall.
	partStalledAt int64
	isOwner       bool
}

// followsParts reports whether the object's own writes say nothing about a stall. Fleet writes a GitRepo or HelmOp only
// after one of its Bundles was stored, so those writes come late, and stop whenever the Bundles are deferred. But one
// of several replicas does not see all of the parts' writes.
func (a activity) followsParts(now time.Time, limits Limits, replicas int) bool {
	return a.isOwner && replicas <= 1 && since(now, a.partAt) < limits.Hold()
}

func (a activity) stallTime(now time.Time, limits Limits, replicas int) time.Time {
	wait := a.stalls.Wait(now, limits, replicas)
	switch {
	case !a.followsParts(now, limits, replicas):
		return now.Add(wait - since(now, max(a.ownAt, a.partAt)))
	case since(now, a.partStalledAt) < wait && a.stalls.recent(now, limits) == 0:
		// One Bundle has stalled, though others may go on. Following only the first such leaves the owner prompt stalls
		// for the end of the rollout.
		return now
	default:
		return now.Add(wait - since(now, a.partAt))
	}
}

func since(now time.Time, at int64) time.Duration { return time.Duration(now.UnixNano() - at).Abs() }

// StallTime returns from when an object counts as stalled, unless it or one of its parts has a new status by then. Its
// next write then passes whatever the budgets say.
func (l *Ledger) StallTime(name Name, now time.Time, limits Limits, replicas int) time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	a, _ := l.activities.Peek(name)
	return a.stallTime(now, limits, replicas)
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
	l.updateActivity(w, w.Name, func(a *activity) { a.ownAt = now })
	l.updateActivity(w, w.Bundle, func(a *activity) { a.partAt = now })
	l.updateActivity(w, w.Owner, func(a *activity) { a.partAt, a.isOwner = now, true })
}

// takeStall reports whether the write follows a stall, and counts that.
func (l *Ledger) takeStall(w Write, limits Limits, isBehind bool) (stalled bool) {
	a, _ := l.activities.Peek(w.Name)
	mayStall := isBehind || a.followsParts(w.Time, limits, w.Replicas)
	if !mayStall || w.Time.Before(a.stallTime(w.Time, limits, w.Replicas)) {
		return false
	}
	l.updateActivity(w, w.Name, func(a *activity) { a.stalls.Add(w.Time, limits) })
	l.updateActivity(w, w.Owner, func(a *activity) { a.partStalledAt = w.Time.UnixNano() })
	return true
}

func (l *Ledger) updateActivity(w Write, name Name, change func(*activity)) {
	if name != 0 && !w.DryRun {
		a, _ := l.activities.Peek(name)
		change(&a)
		l.activities.Add(name, a)
	}
}
