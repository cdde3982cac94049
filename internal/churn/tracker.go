// Package churn keeps count of who rewrites which object, in which fields, and at what cost to etcd.
//
// The guard, a sample and a replay all feed it the same decisions. It holds names, paths, sizes and hashes, never
// values, and its memory is bounded in bytes as well as in objects.
package churn

import (
	"iter"
	"maps"
	"runtime"
	"sync"
	"time"

	"github.com/bundleguard/bundleguard/internal/admission"
)

// Capacity is the number of objects that a command tracks.
const Capacity = 100_000

const (
	// bytesPerObject is the memory allowed for each object of the capacity: 100 MB for 100,000. Objects with long names
	// or many paths take more, and then fewer are kept.
	bytesPerObject = 1000
	// spareBytes lets a small tracker hold its full capacity of the largest objects.
	spareBytes = 1 << 20
)

// Tracker counts writes by object, and forgets those long unwritten when it is full. It is safe for concurrent use.
type Tracker struct {
	now      func() time.Time
	started  time.Time
	capacity int

	mu        sync.Mutex
	entries   map[uint64]*entry
	weight    int
	evictions uint64
	timeline  Timeline
	totals    Totals
	rates     rates
	lastWrite time.Time
}

// New returns a tracker whose span starts now.
func New(capacity int, now func() time.Time) *Tracker {
	return &Tracker{
		now: now, started: now(), capacity: max(1, capacity), entries: map[uint64]*entry{},
	}
}

// OnDecision counts a write, if the decision stands for one. It keeps no reference to the decision.
func (t *Tracker) OnDecision(d *admission.Decision) {
	if !d.Counted() {
		return
	}
	w := observe(d) // This reads the documents, so it happens outside the lock.

	t.mu.Lock()
	defer t.mu.Unlock()
	e, known := t.entries[w.key]
	if known {
		t.weight -= e.weight()
	} else {
		e = newEntry(w)
		t.entries[w.key] = e
	}
	e.add(w)
	t.weight += e.weight()

	t.totals.Add(w.totals)
	t.rates.add(w)
	t.timeline.add(d.Time, w.totals)
	t.lastWrite = d.Time
	for len(t.entries) > t.capacity || t.weight > t.capacity*bytesPerObject+spareBytes {
		t.evict()
	}
}

// evict forgets the longest unwritten of a few entries. A range over a map starts at a random place.
func (t *Tracker) evict() {
	var (
		oldest     *entry
		oldestKey  uint64
		candidates = 16
	)
	for key, e := range t.entries {
		if oldest == nil || e.lastWritten().Before(oldest.lastWritten()) {
			oldest, oldestKey = e, key
		}
		candidates--
		if candidates == 0 {
			break
		}
	}
	delete(t.entries, oldestKey)
	t.weight -= oldest.weight()
	t.evictions++
}

func (t *Tracker) locked(work func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	work()
}

// walk visits each entry.
func (t *Tracker) walk(visit func(*entry)) { t.inBatches(maps.Values(t.entries), visit) }

// inBatches visits entries under the lock, which it gives up often: every write to the cluster waits for that lock.
func (t *Tracker) inBatches(entries iter.Seq[*entry], visit func(*entry)) {
	const perBatch = 256
	next, stop := iter.Pull(entries)
	defer stop()
	for more := true; more; runtime.Gosched() {
		t.locked(func() {
			for range perBatch {
				var e *entry
				e, more = next()
				if !more {
					return
				}
				visit(e)
			}
		})
	}
}

// Size returns how many objects are tracked, and how many were forgotten to make room.
func (t *Tracker) Size() (objects int, evictions uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.entries), t.evictions
}

// Summary returns the sums of all writes so far, those of forgotten objects included.
func (t *Tracker) Summary() Summary {
	t.mu.Lock()
	defer t.mu.Unlock()
	return Summary{
		Since:     t.started.UTC(),
		LastWrite: t.lastWrite.UTC(),
		Totals:    t.totals,
		Rates:     t.rates.at(t.now(), t.started),
	}
}
