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
	"github.com/bundleguard/bundleguard/internal/config"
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
	// watched is the value that the watch showed last, and checkedAt when a save was last considered. Only SaveIfDue
	// uses them.
	watched   string
	checkedAt time.Time

	mu sync.Mutex
	// unsaved ends with the batch that still grows. A batch before that one has been sent and may have been
	// stored, so it must not change.
	unsaved []Batch
	savedAt time.Time
	// listed means that the stored history names this process, as far as it knows. Until then, nobody could tell that
	// the process was killed, so it saves regardless of the allowance.
	listed bool
	// attempted means that a save has succeeded or failed.
	attempted bool
	// saveError is why the last save failed, and etcdError why etcd's size is not known.
	saveError, etcdError error
}

// NewRecorder sends nothing until Start.
func NewRecorder(o Options) *Recorder {
	r := &Recorder{Options: o, unsaved: []Batch{{Process: rand.String(8), Number: 1}}}
	if o.ConfigMaps != nil {
		r.configMap = cmstore.New(o.ConfigMaps, ConfigMapName)
	}
	r.counter.tick(o.Now(), o.State())
	return r
}

// OnDecision counts a write, if the decision stands for one. It never waits for the API server.
func (r *Recorder) OnDecision(d *admission.Decision) {
	if !d.Counted() {
		return
	}
	mode := d.Mode
	if mode == config.Observe && r.State() == Paused {
		mode = PausedMode
	}
	r.counter.count(d, mode)
}

// Start saves until ctx ends, and saves the rest before it returns.
func (r *Recorder) Start(ctx context.Context) error {
	// This has a goroutine of its own, so that a slow save does not read as time with no guard.
	go wait.Until(func() { r.counter.tick(r.Now(), r.State()) }, time.Second, ctx.Done())
	cmstore.SaveEvery(ctx, r.configMap, time.Second, r.SaveIfDue)
	return nil
}

// Ready fails until the first save has been tried, so that no write is counted by a process that nobody knows of.
func (r *Recorder) Ready() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.configMap != nil && !r.attempted {
		return errors.New("has yet to write to the ConfigMap " + ConfigMapName)
	}
	return nil
}

// SaveIfDue is one round of Start. last means that the process is about to exit.
func (r *Recorder) SaveIfDue(ctx context.Context, last bool) {
	r.followWatch()
	due := r.checkDue()
	if r.configMap != nil && (due || last) {
		r.save(ctx, last)
	}
}

// followWatch notices a ConfigMap that was deleted or damaged, and so names this process no more.
func (r *Recorder) followWatch() {
	if r.configMap == nil || r.configMap.Values() == nil {
		return
	}
	value := r.configMap.Values()[dataKey]
	if value == r.watched {
		return
	}
	r.watched = value
	stored, err := Decode([]byte(value))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listed = r.listed && err == nil && stored.holds(r.unsaved[0].Process, 1)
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

// checkDue also empties the counter every saveEvery, which bounds its memory.
func (r *Recorder) checkDue() bool {
	now := r.Now()
	r.mu.Lock()
	listed, savedAt := r.listed, r.savedAt
	urgent := r.configMap != nil && !listed && r.saveError == nil
	r.mu.Unlock()
	if !urgent && now.Sub(r.checkedAt).Abs() < saveEvery {
		return false
	}
	r.checkedAt = now
	batches := r.pending()
	changed := len(batches) > 1 || len(batches[0].Steps)+len(batches[0].Growth) > 0
	return !listed || (changed || now.Sub(savedAt) >= idleEvery) && r.Allowance.Left(now)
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
		stored, damage := open(values, batches[0], r.Now())
		if errors.Is(damage, ErrLaterFormat) {
			return nil, unreadable(damage)
		}
		for _, batch := range batches {
			if !stored.holds(batch.Process, batch.Number) {
				stored = stored.With(r.Now(), batch, ended && batch.Number == batches[len(batches)-1].Number)
			}
		}
		changes := map[string]string{dataKey: string(stored.Encode())}
		if damage != nil {
			r.Log.Warn("the ConfigMap "+ConfigMapName+" is damaged, so its data is set aside under the key "+
				cmstore.DamagedKey(dataKey), zap.Error(damage))
			cmstore.SetAside(changes, dataKey, values[dataKey], MaxBytes)
		}
		return changes, nil
	})
	r.Allowance.Spend(r.Now(), size)

	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil && r.saveError == nil {
		r.Log.Warn("cannot store the history, so its latest part would not outlive this process", zap.Error(err))
	}
	r.saveError, r.attempted = err, true
	if err == nil {
		r.listed = true
		r.unsaved, r.savedAt = slices.Clone(r.unsaved[len(batches):]), r.Now()
	}
}

// open decodes the stored history, and marks it if some is lost: if it cannot be read, or if it lacks the batches that
// a process saved before its first unsaved one.
func open(values map[string]string, firstUnsaved Batch, now time.Time) (stored Stored, damage error) {
	stored, damage = Decode([]byte(values[dataKey]))
	saved := firstUnsaved.Number - 1
	if damage != nil && stored.Format == "" || saved > 0 && !stored.holds(firstUnsaved.Process, saved) {
		stored.markLost(now)
	}
	return stored, damage
}
