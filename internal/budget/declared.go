package budget

import (
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
)

// KindBudget sizes the budget for one declared kind's creates or updates: Bytes at once, and BytesPerSecond more each
// second.
type KindBudget struct{ Bytes, BytesPerSecond int64 }

// kindOperation names one of those budgets.
type kindOperation struct{ kind, operation string }

// clock is the state of something that is let through once in each refresh: a noise field of an object, or a writer's
// updates of an object. Its zero value has never let a write through.
type clock struct {
	// passedAt is when a write was last let through, and seenAt when one last came. Both are Unix nanoseconds.
	passedAt, seenAt int64
	// passedOn is the stored version on which that write was let through.
	passedOn uint64
}

// isDue reports whether the last write that was let through will be older than refresh within ahead, or has failed.
func (c *clock) isDue(w Write, refresh, ahead time.Duration) bool {
	hasFailed := c.passedOn == w.StoredVersion && !w.AlwaysStored
	isOld := refresh > 0 && time.Duration(w.Time.UnixNano()-c.passedAt).Abs() >= refresh-ahead
	return c.passedAt == 0 || hasFailed || isOld
}

func (c *clock) restart(w Write) { c.passedAt, c.passedOn = w.Time.UnixNano(), w.StoredVersion }

func hashOf(parts ...string) uint64 { return xxhash.Sum64String(strings.Join(parts, "\x00")) }

// AllowNoise reports whether a write that changes only these noise fields is to be stored. It is if one of them would
// be older than refresh by its next write, to go by the pause before this one. Each field has its own clock, since a
// patch of one field brings no other up to date. With a refresh of zero, only a field's first write is stored.
func (l *Ledger) AllowNoise(w Write, fields []string, refresh time.Duration) (allowed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, field := range fields {
		c, _ := l.clocks.Peek(hashOf("noise", w.UID, field))
		pause := time.Duration(w.Time.UnixNano() - c.seenAt).Abs()
		allowed = allowed || c.isDue(w, refresh, pause)
	}
	if w.DryRun {
		return allowed
	}
	for _, field := range fields {
		key := hashOf("noise", w.UID, field)
		c, _ := l.clocks.Peek(key)
		c.seenAt = w.Time.UnixNano()
		if allowed {
			c.restart(w)
		}
		l.clocks.Add(key, c)
	}
	return allowed
}

// AllowUpdate reports whether an update may be stored, and charges the kind's budget for it. While that is spent, each
// writer still gets one update of each object in each refresh.
func (l *Ledger) AllowUpdate(kind, writer string, w Write, limits KindBudget, refresh time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	charged := l.chargeKind(kindOperation{kind, "update"}, w, limits)
	if charged {
		return true
	}
	key := hashOf("update", w.UID, writer)
	c, _ := l.clocks.Get(key)
	allowed := c.isDue(w, refresh, 0)
	if allowed && !w.DryRun {
		c.restart(w)
		l.clocks.Add(key, c)
	}
	return allowed
}

// AllowCreate reports whether a new object may be stored, and charges the kind's budget for it. The guard cannot see a
// create fail, as one of a name that exists does, so each name is charged only once until it is deleted. name is empty
// if it is not known.
func (l *Ledger) AllowCreate(kind, name string, w Write, limits KindBudget) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	key := hashOf(kind, name)
	if l.created.Contains(key) {
		return true
	}
	charged := l.chargeKind(kindOperation{kind, "create"}, w, limits)
	if charged && name != "" && !w.DryRun {
		l.created.Add(key, struct{}{})
	}
	return charged
}

// NoteDeleted has the next create of that name charged again.
func (l *Ledger) NoteDeleted(kind, name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.created.Remove(hashOf(kind, name))
}

// chargeKind takes the write from one of a kind's budgets, if that has room.
func (l *Ledger) chargeKind(key kindOperation, w Write, limits KindBudget) (charged bool) {
	size := refill{float64(limits.Bytes), float64(limits.BytesPerSecond)}.dividedBy(w.Replicas)
	b := l.kinds[key]
	wait := b.wait(w.Time, float64(w.Bytes), size)
	if wait == 0 && !w.DryRun {
		b.take(float64(w.Bytes), size)
		l.kinds[key] = b
	}
	return wait == 0
}
