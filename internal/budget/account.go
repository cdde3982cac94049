package budget

import "time"

// maxOvercounted bounds the correction that CountBytes makes.
const maxOvercounted = 8

// account is one object's state. There are 100,000 of them, so it keeps half of each hash.
type account struct {
	// share is the object's part of the total budget.
	samples, bytes, share bucket

	// version is the newest stored version seen, and olderVersion a lower one seen since, or zero.
	version, olderVersion uint64
	// countedVersion is the newest stored version on which a write was let through.
	countedVersion uint64
	// seenAt is the time of the last review, storedAt the earliest time at which the stored summary can have been
	// written, and shuffledAt the time of the last random sample. All are Unix nanoseconds.
	seenAt, storedAt, shuffledAt int64
	// states is nil for an object whose overall state has not changed.
	states *[]recentState
	// storedStatus and summary are those of version. lastHeld is the state last deferred or refused, and zero once a
	// later one has passed.
	storedStatus, summary, lastHeld uint32
	// owed is the state last deferred, until NoteCaughtUp learns whether it was stored after all.
	owed uint32
	// busyIn is the last period in which the object asked for the total budget.
	busyIn uint32

	// The refusals in a row, of rewrites and of no-ops.
	refusals, noopRefusals uint8
	// overcounted is how many writes were counted as stored and cannot have been.
	overcounted uint8
	// isBehind means that a status has been deferred since the stored one.
	isBehind bool
	// superseded means that a newer status was stored in the place of the owed one, a saving that is yet to be counted.
	superseded bool
}

// observeStored learns from the stored object what has reached etcd. Letting a write through proves nothing, since it
// may yet fail, and this is also how one replica learns what another let through.
func (a *account) observeStored(w Write) {
	if w.StoredVersion < a.version {
		// An API server whose cache lags shows an old version once, and then the one in etcd. Old versions that go on
		// rising mean that etcd was restored from a snapshot.
		if a.olderVersion == 0 || w.StoredVersion <= a.olderVersion {
			a.olderVersion = w.StoredVersion
			return
		}
		a.countedVersion, a.overcounted = a.olderVersion, 0
	}
	if a.storedStatus != uint32(w.StoredStatus) {
		a.refusals, a.noopRefusals = 0, 0
	}
	if a.summary != uint32(w.StoredSummary) && !w.AlwaysStored {
		a.storedAt, a.isBehind = a.seenAt, false
	}
	a.version, a.olderVersion, a.storedStatus, a.summary = w.StoredVersion, 0, uint32(w.StoredStatus),
		uint32(w.StoredSummary)
	a.seenAt = w.Time.UnixNano()
	a.storedAt = min(a.storedAt, a.seenAt) // The clock may have been set back.
}

// deadline returns when a write passes whatever the budgets say. A replica that did not see the last stored write takes
// the earliest time at which it can have been made, so its deadline is never too late.
func (a *account) deadline(limits Limits) time.Time {
	return time.Unix(0, a.storedAt).Add(limits.Hold())
}

// caughtUp notes that a write with the true summary passes.
func (a *account) caughtUp(w Write) {
	a.lastHeld, a.isBehind = 0, false
	if w.AlwaysStored {
		a.storedAt = w.Time.UnixNano()
	}
}

func (a *account) mayRefuse(w Write, limits Limits) bool {
	return int(a.refusals+a.noopRefusals) < limits.RefusalsEach(w.Replicas)
}
