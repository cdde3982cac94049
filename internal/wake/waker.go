// Package wake sees to it that a deferred status is stored in the end.
//
// It never keeps a status. It notes which objects are behind, and when their turn has come it touches something that
// Fleet's controller watches, so that the controller works the status out afresh. A wake holds no state, so any replica
// may send one, twice or late.
package wake

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"go.uber.org/zap"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"

	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

// Ref names an object.
type Ref struct {
	Kind            schema.GroupKind
	Namespace, Name string
}

func (r Ref) String() string { return fleet.KindName(r.Kind) + " " + r.Namespace + "/" + r.Name }

// Cluster is what the waker needs of the API server.
type Cluster interface {
	// MayTouch says why the status of a kind may not be patched, or returns nil.
	MayTouch(ctx context.Context, kind *fleet.Kind) error
	// Touch stores a change with no meaning in an object's status, and returns the object's links and its size.
	Touch(ctx context.Context, kind *fleet.Kind, object Ref) (touched fleet.Object, bytes int, err error)
}

// Store is the ConfigMap that names what is behind, with one key for each process. A cmstore.Store is the real one.
type Store interface {
	// Values returns the last known content, or nil before the first answer.
	Values() map[string]string
	// Patch sets keys, and removes those whose value is empty. It returns the ConfigMap's size.
	Patch(ctx context.Context, changes map[string]string) (bytes int, err error)
}

// Options are a waker's surroundings.
type Options struct {
	Cluster Cluster
	Store   Store
	// Key is this process's own in the record.
	Key    string
	Config func() *config.Config
	Paused func() bool
	// Replicas share the record, and the allowance for the guard's own writes.
	Replicas int
	Log      *zap.Logger
}

// Waker keeps the objects that are behind. Reach and Record are for the path of a review, and never wait for the API
// server. It is safe for concurrent use.
type Waker struct {
	Options
	// queue hands out each entry when there may be something to do for it, and never one whose wake is on its way.
	queue workqueue.TypedRateLimitingInterface[Ref]
	// allowance gates the writes that no promise calls for. The others are made regardless, and count against it.
	allowance *budget.Allowance
	// early paces the wakes that go out before their turn.
	early *rate.Limiter
	// nudge says that the record lacks a name.
	nudge chan struct{}

	mu       sync.Mutex
	entries  map[Ref]*entry
	seen     *simplelru.LRU[Ref, *known]
	calendar calendar
	record   recordState
	health   health
	// closedUntil is the time until which nothing is deferred, and every wake is due.
	closedUntil time.Time
}

// New returns a waker that defers nothing until Run has checked its rights.
func New(o Options) *Waker {
	seen, _ := simplelru.NewLRU[Ref, *known](maxKnown, nil) // It fails only for a size below one.
	return &Waker{
		Options: o,
		queue: workqueue.NewTypedRateLimitingQueue(
			workqueue.NewTypedItemExponentialFailureRateLimiter[Ref](firstRetry, longestRetry),
		),
		allowance: budget.NewAllowance(budget.ForWakes, o.Replicas),
		early:     rate.NewLimiter(gentlePace, gentlePace*int(quiet/time.Second)),
		nudge:     make(chan struct{}, 1),
		record:    recordState{written: make(chan struct{})},
		entries:   map[Ref]*entry{},
		seen:      seen,
		calendar:  calendar{turns: map[int64]int{}},
	}
}

// through returns the kind whose status a wake of ref touches.
func (w *Waker) through(kind schema.GroupKind) *fleet.Kind {
	kinds := w.Config().Kinds
	return kinds.Get(kind.Group, kinds.Get(kind.Group, kind.Kind).WakeThrough)
}

// limits returns the budget's limits in an object's namespace.
func (w *Waker) limits(ref Ref) budget.Limits {
	return w.Config().For(fleet.Object{Namespace: ref.Namespace, Workspace: ref.Namespace}).Budget
}
