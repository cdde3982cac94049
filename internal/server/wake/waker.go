// Package wake sees to it that a deferred status is stored in the end.
//
// It never keeps a status. It notes which objects are behind, and when their time has come it touches something that
// Fleet's controller watches, so that the controller works the status out afresh. A wake holds no state, so any replica
// may send one, twice or late.
package wake

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/bundleguard/bundleguard/internal/admission/budget"
	"github.com/bundleguard/bundleguard/internal/admission/config"
	"github.com/bundleguard/bundleguard/internal/admission/policy"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

// maxEntries bounds the objects that are behind or about to be, and with them the record.
const maxEntries = 2000

// Ref names an object.
type Ref struct {
	Kind            *fleet.Kind
	Namespace, Name string
}

func (r Ref) String() string { return r.Kind.String() + " " + r.Namespace + "/" + r.Name }

// Cluster is what the waker needs of the API server.
type Cluster interface {
	// MayTouch says why the status of a kind may not be patched, or returns nil.
	MayTouch(ctx context.Context, kind *fleet.Kind) error
	// Touch stores a change with no meaning in an object's status, and returns the object's size.
	Touch(ctx context.Context, object Ref) (bytes int, err error)
	// Record returns the last known content of the record: the text under each process's key.
	Record() map[string]string
	// PatchRecord sets keys of the record, and removes those whose text is empty. It returns the record's size.
	PatchRecord(ctx context.Context, changes map[string]string) (bytes int, err error)
}

// Options are a waker's surroundings.
type Options struct {
	Cluster Cluster
	// Key is this process's own in the record.
	Key    string
	Config func() *config.Config
	Paused func() bool
	// Replicas share the allowance for the guard's own writes.
	Replicas int
	Now      func() time.Time
	Log      *zap.Logger
}

// Waker keeps the objects that are behind. Reach and Record are for the path of a review, and never wait for the API
// server. It is safe for concurrent use.
type Waker struct {
	Options
	// table is that of the first config.
	table   fleet.Kinds
	limiter *rate.Limiter
	// allowance gates the writes that no promise calls for. The others are made regardless, and count against it.
	allowance *budget.Allowance
	// nudge tells Run that the record lacks a name.
	nudge chan struct{}

	mu          sync.Mutex
	entries     map[Ref]*entry
	deployments deployments
	kinds       map[*fleet.Kind]*health
	closing     bool
	counts      Counts
	// recordProblem is why the record could not be written, or nil.
	recordProblem error

	// The rest belongs to whoever calls Step.
	config *config.Config
	paused bool
	record recordState
}

// entry is an object that is behind, or whose next write would be deferred. The second sort is recorded too, so that the
// name is in etcd before a write is held.
type entry struct {
	// behindSince is zero while the object is not behind.
	behindSince time.Time
	// due is when a wake is worth sending, or the entry of an object that is not behind may go. deadline is when a wake
	// must be sent.
	due, deadline time.Time
	// deferrals tells whether another write was deferred while a wake was on its way.
	deferrals uint64
	failures  int
}

func (e *entry) behind() bool { return !e.behindSince.IsZero() }

// New returns a waker that defers nothing until its first Step has checked its rights.
func New(o Options) *Waker {
	w := &Waker{
		Options: o, limiter: rate.NewLimiter(wakesPerSecond, wakesPerSecond), nudge: make(chan struct{}, 1),
		allowance: budget.NewAllowance(budget.ForWakes, o.Replicas),
		entries:   map[Ref]*entry{}, deployments: newDeployments(), kinds: map[*fleet.Kind]*health{},
		config: o.Config(), record: recordState{seen: map[string]sighting{}},
	}
	w.table = w.config.Kinds
	for _, kind := range w.config.Kinds.Where((*fleet.Kind).Deferred) {
		w.kinds[kind] = &health{through: w.config.Kinds.Get(kind.Group, kind.WakeThrough), forbidden: errUnchecked}
	}
	return w
}

func (w *Waker) refOf(d *policy.Decision) Ref {
	return Ref{w.table.Get(d.Kind.Group, d.Kind.Name), d.Object.Namespace, d.Object.Name}
}

// Reach implements policy.Waker.
func (w *Waker) Reach(d *policy.Decision) policy.Reach {
	ref, left := w.refOf(d), departures(d)
	w.mu.Lock()
	defer w.mu.Unlock()
	e, health := w.entries[ref], w.kinds[ref.Kind]
	switch {
	case w.closing:
		return policy.Closing
	case health == nil || health.problem(d.Time) != nil:
		// The kind cannot be woken.
	case e == nil && len(w.entries) >= maxEntries:
		// There is no room to remember it.
	case e != nil && e.failures > 0:
		// Its own last wake failed.
	case health.through != ref.Kind && w.deployments.count(ref) <= left:
		// Every BundleDeployment that is known may be gone.
	default:
		return policy.Wakeable
	}
	return policy.Unwakeable
}

// departures returns by how many a write lowers the number of BundleDeployments. The hooks see no deletes, so this may be
// all that tells of them.
func departures(d *policy.Decision) int {
	return max(0, fleet.Deployments(d.Request.Stored)-fleet.Deployments(d.Request.Incoming))
}

// Record learns from a decision. It keeps no reference to it.
func (w *Waker) Record(d *policy.Decision) {
	if !d.Counted() {
		return
	}
	// quiet is how long Fleet must have been silent before a wake, since its next write would do as well.
	const quiet = 2 * time.Second
	ref, left := w.refOf(d), 0
	if d.Kind.Deferred() && d.CaughtUp {
		left = departures(d)
	}
	w.mu.Lock()
	defer w.mu.Unlock()

	w.deployments.learn(d)
	if left > 0 && left >= w.deployments.count(ref) {
		w.deployments.forgetAll(ref)
	}
	if d.Enforced {
		w.allowance.Saved(d.AvoidedBytes)
	}
	if e := w.entries[ref]; e != nil && d.CaughtUp {
		*e = entry{due: e.due}
	}
	switch {
	case d.Action == policy.Defer && d.Enforced:
		e := w.enter(ref)
		if e.deferrals++; !e.behind() {
			e.behindSince = d.Time
		}
		if e.due, e.deadline = d.Due, d.Deadline; e.due.Sub(d.Time) < quiet {
			e.due = d.Time.Add(quiet)
		}
	case d.Mode == config.Enforce && d.Due.After(d.Time):
		if e := w.enter(ref); !e.behind() {
			e.due = d.Due
		}
	}
}

func (w *Waker) enter(ref Ref) *entry {
	if w.entries[ref] == nil {
		w.entries[ref] = &entry{}
		select {
		case w.nudge <- struct{}{}:
		default:
		}
	}
	return w.entries[ref]
}
