// Package budget remembers how much each object has been rewritten lately.
//
// Whatever is lost, by eviction or a restart, comes back as a full budget, so forgetting only ever lets more through.
package budget

import (
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// DefaultCapacity is how many objects a guard keeps accounts for, in about 22 MB.
const DefaultCapacity = 100_000

// maxActivities has room for all the objects that can be behind at once.
const maxActivities = 20_000

// Write is a write that asks for budget.
type Write struct {
	UID  string
	Time time.Time
	// DryRun gets the same answer and changes nothing.
	DryRun bool
	Bytes  int64
	// WakeBytes is what a wake stores of the object itself.
	WakeBytes int64
	// StoredStatus is a hash of the stored status, and StoredVersion the stored object's resourceVersion.
	StoredStatus, StoredVersion uint64
	// StoredSummary is a hash of the part of the stored status that is budgeted.
	StoredSummary uint64
	// Name is set for a kind that is deferred. Bundle and Owner, a GitRepo or HelmOp, are what sums the object up.
	Name, Bundle, Owner Name
	// Replicas is how many guards share the budgets. Zero means one.
	Replicas int
	// AlwaysStored means that the write is stored whatever the answer, as in observe mode or a recording.
	AlwaysStored bool
}

// Ledger holds the accounts of the most recently written objects. It is safe for concurrent use.
type Ledger struct {
	mu        sync.Mutex
	accounts  *simplelru.LRU[uint64, account]
	total     total
	evictions uint64
	// activities are for the kinds that are deferred.
	activities *simplelru.LRU[Name, activity]

	// These are for declared kinds. clocks and created are keyed by hashes, and each holds as many as accounts does.
	kinds   map[kindOperation]bucket
	clocks  *simplelru.LRU[uint64, clock]
	created *simplelru.LRU[uint64, struct{}]

	// These are keyed by a Bundle's namespace/name, and have locks of their own.
	sorted        *lru.Cache[string, struct{}]
	neededCommits *lru.Cache[string, string]
	// refused has the fingerprint of each object's last refused write. It has a lock of its own too.
	refused *lru.Cache[string, uint64]
}

// NewLedger returns a ledger for up to capacity objects, and at least one.
func NewLedger(capacity int) *Ledger {
	capacity = max(1, capacity)
	l := &Ledger{kinds: map[kindOperation]bucket{}}
	// These fail only for a size below one.
	l.accounts, _ = simplelru.NewLRU[uint64, account](capacity, nil)
	l.activities, _ = simplelru.NewLRU[Name, activity](min(capacity, maxActivities), nil)
	l.clocks, _ = simplelru.NewLRU[uint64, clock](capacity, nil)
	l.created, _ = simplelru.NewLRU[uint64, struct{}](capacity, nil)
	l.sorted, _ = lru.New[string, struct{}](1 + capacity/10)
	l.neededCommits, _ = lru.New[string, string](1 + capacity/5)
	l.refused, _ = lru.New[string, uint64](1 + capacity/50)
	return l
}

// CountBytes reports whether a write that passes should count as stored. An API server whose cache lags admits a patch
// twice: against the older object, and then against the one in etcd. Only one write on a version can be stored, so for
// each further one that was counted, a write on a later version is not. caughtUp means that it brings the true summary.
func (l *Ledger) CountBytes(w Write, caughtUp bool) (count bool) {
	l.update(w, func(a *account, _ *total) {
		if caughtUp {
			a.caughtUp(w)
		}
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

// NoteRefusal notes a refused write, and reports whether it is a retry of the object's last one.
func (l *Ledger) NoteRefusal(object string, fingerprint uint64) (isRetry bool) {
	last, found := l.refused.Get(object)
	l.refused.Add(object, fingerprint)
	return found && last == fingerprint
}

// NoteNeededCommit records the last commit whose label a Bundle had a reason to take.
func (l *Ledger) NoteNeededCommit(bundle, commit string) { l.neededCommits.Add(bundle, commit) }

// NeededCommit returns what NoteNeededCommit recorded, or "".
func (l *Ledger) NeededCommit(bundle string) string {
	commit, _ := l.neededCommits.Peek(bundle)
	return commit
}

// Size returns how many objects have an account, and how many accounts have made room for others.
func (l *Ledger) Size() (objects int, evictions uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.accounts.Len(), l.evictions
}

// update lets change work on copies, which it keeps unless the write is a dry run.
func (l *Ledger) update(w Write, change func(*account, *total)) {
	key := xxhash.Sum64String(w.UID)
	l.mu.Lock()
	defer l.mu.Unlock()

	a, _ := l.accounts.Peek(key)
	t := l.total
	a.observeStored(w)
	change(&a, &t)
	if w.DryRun {
		return
	}
	l.total = t
	evicted := l.accounts.Add(key, a)
	if evicted {
		l.evictions++
	}
}
