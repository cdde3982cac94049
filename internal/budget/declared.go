package budget

import "time"

// Refreshes reports whether a write of noise is to be stored, so that what is stored never gets older than every. That
// is so if it would be too old by the next write, to go by the pause before this one, and for an object that is not
// known. With an every of zero, it is so for those alone.
func (l *Ledger) Refreshes(w Write, every time.Duration) (due bool) {
	w.StoredSummary = w.StoredVersion // Any stored write brings the noise up to date.
	l.update(w, func(a *account, _ *total) {
		age, pause := time.Duration(a.seenAt-a.storedAt), time.Duration(a.seenAt-a.noiseAt)
		due = a.storedAt == 0 || every > 0 && age >= every-pause
		a.noiseAt = a.seenAt
		if due {
			a.caughtUp(w)
		}
	})
	return due
}

// CreateLimits size the budget for one kind's new objects: Bytes at once, and BytesPerSecond more each second.
type CreateLimits struct{ Bytes, BytesPerSecond int64 }

// AllowCreate reports whether the kind's budget has room for a new object, and charges it if so.
func (l *Ledger) AllowCreate(kind string, w Write, limits CreateLimits) bool {
	size := refill{float64(limits.Bytes), float64(limits.BytesPerSecond)}.dividedBy(w.Replicas)
	l.mu.Lock()
	defer l.mu.Unlock()
	b := l.creates[kind]
	wait := b.wait(w.Time, float64(w.Bytes), size)
	if wait == 0 && !w.DryRun {
		b.take(float64(w.Bytes), size)
		l.creates[kind] = b
	}
	return wait == 0
}
