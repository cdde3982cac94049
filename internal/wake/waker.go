// Package wake sees to it that a deferred status is stored in the end.
//
// It never keeps a status. It notes which objects are behind, and later touches something that Fleet's controller
// watches, so that the controller works the status out afresh. A wake holds no state, so any replica may send one,
// twice or late.
//
// decisions.go notes what falls behind, worker.go says when a wake is sent, and send.go sends it.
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

func (r Ref) ledgerName() budget.Name { return budget.NameOf(r.Kind.Kind, r.Namespace+"/"+r.Name) }

// Cluster is what the waker needs of the API server.
type Cluster interface {
	// MayTouch says why the status of a kind may not be patched, or returns nil.
	MayTouch(ctx context.Context, kind *fleet.Kind) error
	// Touch stores a change with no meaning in an object's status, and returns the object's links and its size.
	Touch(ctx context.Context, kind *fleet.Kind, object Ref) (touched fleet.Object, bytes int, err error)
}

// Store is the checkpoint, with one key for each process. A cmstore.Store is the real one.
type Store interface {
	// Values returns the last known content, or nil before the first answer.
	Values() map[string]string
	// Patch sets keys, and removes those whose value is empty. It returns the ConfigMap's size.
	Patch(ctx context.Context, changes map[string]string) (bytes int, err error)
}

// Options configure a Waker.
type Options struct {
	Cluster Cluster
	Store   Store
	// Ledger is the engine's, and says when an object has stalled.
	Ledger *budget.Ledger
	// Key is this process's own in the checkpoint.
	Key    string
	Config func() *config.Config
	Paused func() bool
	// Replicas share the checkpoint, and the allowance for the guard's own writes.
	Replicas int
	Log      *zap.Logger
}

// Waker keeps the objects that are behind. WakeState and OnDecision are called during a review, and never wait for the
// API server. It is safe for concurrent use.
type Waker struct {
	Options
	// queue hands out each object when there may be something to do for it, and never one whose wake is in flight.
	queue workqueue.TypedRateLimitingInterface[Ref]
	// allowance limits the writes that no promise calls for. The others are made regardless, and count against it.
	allowance *budget.Allowance
	// earlyPace limits the wakes that go out before their scheduled time.
	earlyPace *rate.Limiter
	// checkpointRequests tells the checkpointer that a name is missing.
	checkpointRequests chan struct{}

	mu         sync.Mutex
	entries    map[Ref]*entry
	infos      *simplelru.LRU[Ref, *objectInfo]
	schedule   schedule
	checkpoint checkpointState
	health     health
	// closedUntil is the time until which nothing is deferred, and every wake is due.
	closedUntil time.Time
}

// New returns a waker that defers nothing until Start has checked its rights.
func New(o Options) *Waker {
	infos, _ := simplelru.NewLRU[Ref, *objectInfo](maxInfos, nil) // It fails only for a size below one.
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[Ref](firstRetry, longestRetry)
	return &Waker{
		Options:            o,
		queue:              workqueue.NewTypedRateLimitingQueue(backoff),
		allowance:          budget.NewAllowance(budget.ForWakes, o.Replicas),
		earlyPace:          rate.NewLimiter(slowPace, slowPace*int(quiet/time.Second)),
		checkpointRequests: make(chan struct{}, 1),
		entries:            map[Ref]*entry{},
		infos:              infos,
		schedule:           schedule{perSecond: map[int64]int{}},
		checkpoint:         checkpointState{written: make(chan struct{})},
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

// stallTime returns from when the ledger lets an object's next write pass as following a stall.
func (w *Waker) stallTime(ref Ref, now time.Time) time.Time {
	return w.Ledger.StallTime(ref.ledgerName(), now, w.limits(ref), w.Replicas)
}
