// Package journal writes the guard's history: it counts writes, notes the mode, reads etcd's size, and saves all that
// in one ConfigMap that the replicas share.
package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/history"
	"github.com/bundleguard/bundleguard/internal/kube"
)

const (
	// ConfigMapName is in the guard's namespace. It is no part of the chart, so an upgrade leaves it alone.
	ConfigMapName = kube.GuardName + "-history"
	dataKey       = "history.json.gz"

	// Writes and growth are saved after saveEvery, as far as the allowance goes. A quiet guard saves after idleEvery.
	saveEvery      = 15 * time.Second
	idleEvery      = 5 * time.Minute
	requestTimeout = 5 * time.Second
)

// Options say what a journal works with.
type Options struct {
	// ConfigMaps is nil for a guard with no cluster, whose history ends with it.
	ConfigMaps typedcorev1.ConfigMapInterface
	Allowance  *budget.Allowance
	State      func() history.State
	Now        func() time.Time
	Log        *zap.Logger
}

// Journal is safe for concurrent use.
type Journal struct {
	Options
	tally tally

	mu sync.Mutex
	// unsaved ends with the batch that still grows. One before it has been sent, perhaps in vain, and must stay as it
	// is.
	unsaved []history.Batch
	savedAt time.Time
	// problem is why the last save failed, and blind why etcd's size is not known.
	problem, blind error
}

// New sends nothing until Run.
func New(o Options) *Journal {
	j := &Journal{Options: o, unsaved: []history.Batch{{Process: rand.String(8), Number: 1}}, savedAt: o.Now()}
	j.tally.tick(o.Now(), o.State())
	return j
}

// OnDecision counts a write, if the decision stands for one. It never waits for the API server.
func (j *Journal) OnDecision(d *admission.Decision) {
	if d.Counted() {
		j.tally.record(d)
	}
}

// Run saves until ctx ends, and then takes up to timeout to save the rest.
func (j *Journal) Run(ctx context.Context, timeout time.Duration) {
	go wait.Until(func() { j.tally.tick(j.Now(), j.State()) }, time.Second, ctx.Done())
	// An error is logged and shown by the status command, and what is unsaved waits for the next time.
	_ = wait.PollUntilContextCancel(ctx, saveEvery, false, func(ctx context.Context) (bool, error) {
		if j.due() {
			j.save(ctx, false)
		}
		return false, nil
	})
	if j.ConfigMaps != nil {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
		defer cancel()
		j.save(last, true)
	}
}

// pending returns all that is unsaved, up to this moment.
func (j *Journal) pending() []history.Batch {
	j.tally.tick(j.Now(), j.State())
	j.mu.Lock()
	defer j.mu.Unlock()
	open := &j.unsaved[len(j.unsaved)-1]
	open.History = history.Sum(j.Now(), open.History, j.tally.take())
	return slices.Clone(j.unsaved)
}

func (j *Journal) due() bool {
	now, batches := j.Now(), j.pending()
	j.mu.Lock()
	defer j.mu.Unlock()
	news := len(batches) > 1 || len(batches[0].Steps)+len(batches[0].Growth) > 0
	return j.ConfigMaps != nil && (news || now.Sub(j.savedAt) >= idleEvery) && j.Allowance.Left(now)
}

// seal closes the open batch and returns the closed ones. One that was sent in vain goes again alone, which bounds
// their number.
func (j *Journal) seal(all bool) []history.Batch {
	j.pending()
	j.mu.Lock()
	defer j.mu.Unlock()
	if open := j.unsaved[len(j.unsaved)-1]; all || len(j.unsaved) == 1 {
		j.unsaved = append(j.unsaved, history.Batch{Process: open.Process, Number: open.Number + 1})
	}
	return slices.Clone(j.unsaved[:len(j.unsaved)-1])
}

func (j *Journal) save(ctx context.Context, ended bool) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	batches := j.seal(ended)
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error { return j.write(ctx, batches, ended) })

	j.mu.Lock()
	defer j.mu.Unlock()
	if err != nil && j.problem == nil {
		j.Log.Warn("cannot store the history, so its latest part would not outlive this process", zap.Error(err))
	}
	if j.problem = err; err == nil {
		j.unsaved, j.savedAt = slices.Clone(j.unsaved[len(batches):]), j.Now()
	}
}

// write adds to the version that it has just read, so it fails with a conflict if another replica was first.
func (j *Journal) write(ctx context.Context, batches []history.Batch, ended bool) error {
	configMap, err := j.ConfigMaps.Get(ctx, ConfigMapName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		if err = kube.MakeConfigMap(ctx, j.ConfigMaps, ConfigMapName); err == nil {
			configMap, err = j.ConfigMaps.Get(ctx, ConfigMapName, metav1.GetOptions{})
		}
	}
	if err != nil {
		return err
	}
	stored, err := history.Decode(configMap.BinaryData[dataKey])
	if errors.Is(err, history.ErrLaterFormat) {
		return unreadable(err)
	} else if err != nil {
		j.Log.Warn("the ConfigMap "+ConfigMapName+" is damaged, so the history starts afresh", zap.Error(err))
	}
	for _, batch := range batches {
		if !stored.Holds(batch) {
			stored = stored.With(j.Now(), batch, ended)
		}
	}
	patch, _ := json.Marshal(corev1.ConfigMap{ // Text and bytes always encode.
		ObjectMeta: metav1.ObjectMeta{ResourceVersion: configMap.ResourceVersion},
		BinaryData: map[string][]byte{dataKey: stored.Encode()},
	})
	written, err := j.ConfigMaps.Patch(ctx, ConfigMapName, types.MergePatchType, patch,
		metav1.PatchOptions{FieldManager: kube.GuardName})
	if err == nil {
		j.Allowance.Spend(j.Now(), written.Size())
	}
	return err
}

func unreadable(err error) error {
	return fmt.Errorf("cannot read the ConfigMap %s: %w", ConfigMapName, err)
}

// Load reads the stored history, which is empty until the first save.
func Load(ctx context.Context, configMaps typedcorev1.ConfigMapInterface) (history.Stored, error) {
	configMap, err := configMaps.Get(ctx, ConfigMapName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return history.Stored{}, nil
	}
	var stored history.Stored
	if err == nil {
		stored, err = history.Decode(configMap.BinaryData[dataKey])
	}
	if err != nil {
		return stored, unreadable(err)
	}
	return stored, nil
}

// Account is all that one replica knows of the history.
type Account struct {
	Now     time.Time       `json:"now"`
	Stored  history.Stored  `json:"stored"`
	Unsaved []history.Batch `json:"unsaved"`
	// InMemory means that the guard has no cluster to store the history in.
	InMemory bool `json:"inMemory,omitempty"`
	// Unread says why Stored is empty, Unwritten why the last save failed, and Blind why etcd's size is not recorded.
	Unread    string `json:"unread,omitempty"`
	Unwritten string `json:"unwritten,omitempty"`
	Blind     string `json:"blind,omitempty"`
}

// Account takes what is unsaved before it reads what is stored, so that a save between the two loses nothing.
func (j *Journal) Account(ctx context.Context) Account {
	a := Account{Unsaved: j.pending(), Now: j.Now(), InMemory: j.ConfigMaps == nil}
	if !a.InMemory {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		var err error
		a.Stored, err = Load(ctx, j.ConfigMaps)
		a.Unread = message(err)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	a.Unwritten, a.Blind = message(j.problem), message(j.blind)
	return a
}

func message(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// Merge sums the accounts of several replicas, each write once. It also returns the processes that neither answered nor
// ended in good order, so that what they saw after their last save is missing.
func Merge(now time.Time, accounts ...Account) (sum history.History, lost []history.Saver) {
	var latest history.Stored
	for _, a := range accounts {
		if a.Stored.Revision > latest.Revision {
			latest = a.Stored
		}
	}
	parts, answered := []history.History{latest.History}, map[string]bool{}
	counted := map[string]bool{}
	for _, a := range accounts {
		for _, batch := range a.Unsaved {
			id := fmt.Sprint(batch.Process, "/", batch.Number)
			if !latest.Holds(batch) && !counted[id] {
				parts = append(parts, batch.History)
			}
			answered[batch.Process], counted[id] = true, true
		}
	}
	return history.Sum(
			now,
			parts...), slices.DeleteFunc(
			slices.Clone(latest.Savers),
			func(s history.Saver) bool { return s.Ended || answered[s.Process] },
		)
}
