// Package churn keeps count of who rewrites which object, in which fields, and at what cost to etcd.
//
// The guard, a sample and a replay all feed it the same decisions. It holds names, paths, sizes and hashes, never
// values, and its memory is bounded in bytes as well as in objects.
package churn

import (
	"runtime"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/bundleguard/bundleguard/internal/admission/policy"
)

// Capacity is the number of objects that a command tracks.
const Capacity = 100_000

const (
	// bytesPerObject is the memory allowed for each object of the capacity: 45 MB for 100,000. Objects with long names
	// or many paths take more, and then fewer are kept.
	bytesPerObject = 450
	// spareBytes lets a small tracker hold its full capacity of the largest objects.
	spareBytes = 1 << 20
)

// Tracker counts writes by object, and forgets the longest unwritten when it is full. It is safe for concurrent use.
type Tracker struct {
	now      func() time.Time
	started  time.Time
	capacity int

	mu sync.Mutex
	// records holds indexes into slots, which readers can walk a part at a time. free lists the empty ones.
	records *simplelru.LRU[uint64, int]
	slots   []*record
	free    []int
	symbols symbols
	// weight is the memory of the records, without their symbols.
	weight    int
	evictions uint64
	timeline  Timeline
	totals    Totals
	rates     rates
	lastWrite time.Time
}

// New returns a tracker whose span starts now.
func New(capacity int, now func() time.Time) *Tracker {
	capacity = max(1, capacity)
	// The LRU has room for one more, so that all eviction happens in shrink. Only a size below one is an error.
	records, _ := simplelru.NewLRU[uint64, int](capacity+1, nil)
	return &Tracker{now: now, started: now(), capacity: capacity, records: records, symbols: newSymbols()}
}

// Record counts a write, if the decision stands for one. It keeps no reference to the decision.
func (t *Tracker) Record(d *policy.Decision) {
	if !d.Counted() {
		return
	}
	w := observe(d) // This reads the documents, so it happens outside the lock.

	t.mu.Lock()
	defer t.mu.Unlock()
	slot, known := t.records.Get(w.key)
	if known {
		t.weight -= t.slots[slot].weight()
	} else {
		slot = t.place(newRecord(&w, &t.symbols))
		t.records.Add(w.key, slot)
	}
	r := t.slots[slot]
	r.add(&w, &t.symbols)
	t.weight += r.weight()

	t.totals.Add(w.totals)
	t.rates.add(&w)
	t.timeline.add(d.Time, w.totals)
	t.lastWrite = d.Time
	t.shrink()
}

func (t *Tracker) place(r *record) (slot int) {
	if last := len(t.free) - 1; last >= 0 {
		slot, t.free = t.free[last], t.free[:last]
		t.slots[slot] = r
		return slot
	}
	t.slots = append(t.slots, r)
	return len(t.slots) - 1
}

// walk visits each record under the lock, which it gives up often: every write to the cluster waits for that lock.
func (t *Tracker) walk(visit func(*record)) {
	const perTurn = 256
	for start, more := 0, true; more; start += perTurn {
		t.mu.Lock()
		more = start+perTurn < len(t.slots)
		for _, r := range t.slots[start:min(start+perTurn, len(t.slots))] {
			if r != nil {
				visit(r)
			}
		}
		t.mu.Unlock()
		runtime.Gosched()
	}
}

func (t *Tracker) shrink() {
	for t.records.Len() > t.capacity || t.weight+t.symbols.weight > t.capacity*bytesPerObject+spareBytes {
		_, slot, ok := t.records.RemoveOldest()
		if !ok {
			return
		}
		r := t.slots[slot]
		t.slots[slot], t.free = nil, append(t.free, slot)
		t.weight -= r.weight()
		r.release(&t.symbols)
		t.evictions++
	}
}

// Len returns the number of objects tracked.
func (t *Tracker) Len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.records.Len()
}

// Evictions returns how many objects were forgotten to make room.
func (t *Tracker) Evictions() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.evictions
}

// Summary returns the sums of all writes so far, those of forgotten objects included.
func (t *Tracker) Summary() Summary {
	t.mu.Lock()
	defer t.mu.Unlock()
	return Summary{Since: t.started.UTC(), LastWrite: t.lastWrite.UTC(), Totals: t.totals, Rates: t.rates.at(t.now(), t.started)}
}

func keyOf(kind, namespace, name string) uint64 {
	var digest xxhash.Digest
	digest.Reset()
	for _, part := range [...]string{kind, "/", namespace, "/", name} {
		_, _ = digest.WriteString(part) // It never fails.
	}
	return digest.Sum64()
}
