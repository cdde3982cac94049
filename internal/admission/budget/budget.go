// Package budget remembers how much each object has been rewritten lately.
//
// Whatever is lost, by eviction or a restart, comes back as a full budget, so forgetting only ever lets more through.
package budget

import (
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// DefaultCapacity is how many objects a guard keeps accounts for, in about 15 MB.
const DefaultCapacity = 100_000

// Limits size one object's budgets.
type Limits struct {
	// Samples may be stored at once, and one more after each SampleEvery.
	Samples     int
	SampleEvery time.Duration
	// Bytes of descriptive rewrites may be stored at once, and BytesPerSecond more each second.
	Bytes, BytesPerSecond int64
	// MaxRefusals is how many writes in a row may be refused.
	MaxRefusals int
	// MaxDelay is the longest that the true status may stay out of etcd. It outranks every budget.
	MaxDelay time.Duration
	// Flaps is how often a state may come back before it is budgeted. Zero never budgets one.
	Flaps int
	// TotalBytes and TotalBytesPerSecond are the budget of all objects together.
	TotalBytes, TotalBytesPerSecond int64
}

// Write is a write that asks for budget.
type Write struct {
	UID  string
	Time time.Time
	// DryRun gets the same answer and changes nothing.
	DryRun bool
	Bytes  int64
	// StoredStatus is a hash of the stored status, and StoredVersion the stored object's resourceVersion.
	StoredStatus, StoredVersion uint64
	// State names the state that the write would leave.
	State uint64
}

// Ledger holds the accounts of the most recently written objects. It is safe for concurrent use.
type Ledger struct {
	mu        sync.Mutex
	accounts  *simplelru.LRU[uint64, account]
	epoch     time.Time
	evictions uint64
}

// NewLedger returns a ledger for up to capacity objects, and at least one.
func NewLedger(capacity int) *Ledger {
	accounts, _ := simplelru.NewLRU[uint64, account](max(1, capacity), nil) // It fails only for a size below one.
	return &Ledger{accounts: accounts}
}

// AllowSample reports whether another sample may be stored.
func (l *Ledger) AllowSample(w Write, limits Limits) (allowed bool) {
	l.update(w, func(a *account, now time.Duration) {
		allowed = limits.Samples > 0 && a.samples.take(now, limits.SampleEvery, time.Duration(limits.Samples)*limits.SampleEvery)
	})
	return allowed
}

// AllowRewrite reports whether a descriptive rewrite may be stored: because it is within budget, or because one more
// refusal would make its writer back off for too long. retry reports that this very state was the last one refused.
func (l *Ledger) AllowRewrite(w Write, limits Limits) (allowed, retry bool) {
	timeToEarn := func(bytes int64) time.Duration {
		return time.Duration(float64(bytes) / float64(limits.BytesPerSecond) * float64(time.Second))
	}
	capacity := timeToEarn(limits.Bytes)
	// An object larger than the whole budget still gets its turn.
	cost := min(timeToEarn(w.Bytes), capacity)

	l.update(w, func(a *account, now time.Duration) {
		switch {
		case a.bytes.take(now, cost, capacity):
			allowed = true
		case !a.mayRefuse(limits):
			a.bytes.drain(now, capacity)
			allowed = true
		default:
			retry = a.refusals > 0 && a.lastRefused == w.State
			a.refusals++
			a.lastRefused = w.State
		}
	})
	return allowed, retry
}

// RefuseNoop reports whether a write that changes nothing may be refused. Such refusals slow the writer's later retries
// too, so they count toward the same limit.
func (l *Ledger) RefuseNoop(w Write, limits Limits) (refuse bool) {
	l.update(w, func(a *account, _ time.Duration) {
		if refuse = a.mayRefuse(limits); refuse {
			a.noopRefusals++
		} else {
			a.noopRefusals = 0
		}
	})
	return refuse
}

// CountBytes reports whether a write that passes should count as stored. An API server whose cache lags admits a patch
// twice: against the older object, and then against the one in etcd. Only one write on a version can be stored, so for
// each further one that was counted, a write on a later version is not.
func (l *Ledger) CountBytes(w Write) (count bool) {
	l.update(w, func(a *account, _ time.Duration) {
		switch {
		case w.StoredVersion <= a.countedVersion:
			a.overcounted, count = min(a.overcounted+1, maxOvercounted), true
		case a.overcounted > 0:
			a.countedVersion, a.overcounted = w.StoredVersion, a.overcounted-1
		default:
			a.countedVersion, count = w.StoredVersion, true
		}
	})
	return count
}

// Len returns how many objects have an account.
func (l *Ledger) Len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.accounts.Len()
}

// Evictions returns how many accounts have made room for others.
func (l *Ledger) Evictions() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.evictions
}

func (l *Ledger) update(w Write, change func(a *account, now time.Duration)) {
	key := xxhash.Sum64String(w.UID)
	l.mu.Lock()
	defer l.mu.Unlock()

	if l.epoch.IsZero() {
		l.epoch = w.Time
	}
	now := w.Time.Sub(l.epoch)
	a, known := l.accounts.Peek(key)
	if !known {
		a = account{samples: bucket{fullAt: now}, bytes: bucket{fullAt: now}}
	}
	a.see(w)
	change(&a, now)
	if !w.DryRun && l.accounts.Add(key, a) {
		l.evictions++
	}
}
