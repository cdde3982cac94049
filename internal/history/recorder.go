package history

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/cmstore"
	"github.com/bundleguard/bundleguard/internal/kube"
)

const (
	// ConfigMapName is in the guard's namespace.
	ConfigMapName = kube.GuardName + "-history"
	dataKey       = "history.json.gz"

	// Writes and growth are saved after saveEvery, as far as the allowance goes. A quiet guard saves after idleEvery.
	saveEvery = 15 * time.Second
	idleEvery = 5 * time.Minute
)

// Options say what a Recorder works with.
type Options struct {
	// ConfigMaps is nil for a guard with no cluster, whose history ends with it.
	ConfigMaps typedcorev1.ConfigMapInterface
	Allowance  *budget.Allowance
	State      func() State
	Now        func() time.Time
	Log        *zap.Logger
}

// Recorder counts one process's writes, notes its mode, and saves both. It is safe for concurrent use.
type Recorder struct {
	Options
	// configMap is nil if ConfigMaps is.
	configMap *cmstore.Store
	counter   counter

	mu sync.Mutex
	// unsaved ends with the batch that still grows. A batch before that one has been sent and may have been
	// stored, so it must not change.
	unsaved []Batch
	savedAt time.Time
	// saveError is why the last save failed, and etcdError why etcd's size is not known.
	saveError, etcdError error
}

// NewRecorder sends nothing until Start.
func NewRecorder(o Options) *Recorder {
	r := &Recorder{Options: o, unsaved: []Batch{{Process: rand.String(8), Number: 1}}, savedAt: o.Now()}
	if o.ConfigMaps != nil {
		r.configMap = cmstore.New(o.ConfigMaps, ConfigMapName)
	}
	r.counter.tick(o.Now(), o.State())
	return r
}

// OnDecision counts a write, if the decision stands for one. It never waits for the API server.
func (r *Recorder) OnDecision(d *admission.Decision) {
	if d.Counted() {
		r.counter.count(d)
	}
}

// Start saves until ctx ends, and saves the rest before it returns.
func (r *Recorder) Start(ctx context.Context) error {
	go wait.Until(func() { r.counter.tick(r.Now(), r.State()) }, time.Second, ctx.Done())
	cmstore.SaveEvery(ctx, r.configMap, saveEvery, func(ctx context.Context, last bool) {
		if r.due() || last && r.configMap != nil {
			r.save(ctx, last)
		}
	})
	return nil
}

// pending returns all that is unsaved, up to this moment.
func (r *Recorder) pending() []Batch {
	r.counter.tick(r.Now(), r.State())
	r.mu.Lock()
	defer r.mu.Unlock()
	open := &r.unsaved[len(r.unsaved)-1]
	open.History = Sum(r.Now(), open.History, r.counter.take())
	return slices.Clone(r.unsaved)
}

func (r *Recorder) due() bool {
	now, batches := r.Now(), r.pending()
	r.mu.Lock()
	defer r.mu.Unlock()
	changed := len(batches) > 1 || len(batches[0].Steps)+len(batches[0].Growth) > 0
	return r.ConfigMaps != nil && (changed || now.Sub(r.savedAt) >= idleEvery) && r.Allowance.Left(now)
}

// seal closes the open batch and returns the closed ones. After a failed save it closes no other until that batch is
// stored, unless all is set, which bounds their number.
func (r *Recorder) seal(all bool) []Batch {
	r.pending()
	r.mu.Lock()
	defer r.mu.Unlock()
	open := r.unsaved[len(r.unsaved)-1]
	if all || len(r.unsaved) == 1 {
		r.unsaved = append(r.unsaved, Batch{Process: open.Process, Number: open.Number + 1})
	}
	return slices.Clone(r.unsaved[:len(r.unsaved)-1])
}

// save logs an error, which the status command shows too. What is unsaved then waits for the next save.
func (r *Recorder) save(ctx context.Context, ended bool) {
	batches := r.seal(ended)
	size, err := r.configMap.Update(ctx, func(values map[string]string) (map[string]string, error) {
		stored, err := Decode([]byte(values[dataKey]))
		if errors.Is(err, ErrLaterFormat) {
			return nil, unreadable(err)
		} else if err != nil {
			r.Log.Warn("the ConfigMap "+ConfigMapName+" is damaged, so the history starts afresh", zap.Error(err))
		}
		for _, batch := range batches {
			if !stored.Holds(batch) {
				stored = stored.With(r.Now(), batch, ended)
			}
		}
		return map[string]string{dataKey: string(stored.Encode())}, nil
	})
	r.Allowance.Spend(r.Now(), size)

	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil && r.saveError == nil {
		r.Log.Warn("cannot store the history, so its latest part would not outlive this process", zap.Error(err))
	}
	r.saveError = err
	if err == nil {
		r.unsaved, r.savedAt = slices.Clone(r.unsaved[len(batches):]), r.Now()
	}
}
