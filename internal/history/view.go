package history

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/bundleguard/bundleguard/internal/cmstore"
)

func unreadable(err error) error {
	return fmt.Errorf("cannot read the ConfigMap %s: %w", ConfigMapName, err)
}

// Load reads the stored history, which is empty until the first save.
func Load(ctx context.Context, configMaps typedcorev1.ConfigMapInterface) (stored Stored, err error) {
	values, err := cmstore.New(configMaps, ConfigMapName).Read(ctx)
	if err == nil {
		stored, err = Decode([]byte(values[dataKey]))
	}
	if err != nil && stored.Format == "" {
		return stored, unreadable(err)
	}
	return stored, nil
}

// View is all that one replica knows of the history.
type View struct {
	Now     time.Time `json:"now"`
	Stored  Stored    `json:"stored"`
	Unsaved []Batch   `json:"unsaved"`
	// InMemory means that the guard has no cluster to store the history in.
	InMemory bool `json:"inMemory,omitempty"`
	// SetAside names the key of the ConfigMap that holds damaged data, if one does.
	SetAside string `json:"setAside,omitempty"`
	// ReadError says why Stored is empty, SaveError why the last save failed, and EtcdError why etcd's size is missing.
	ReadError string `json:"unread,omitempty"`
	SaveError string `json:"unwritten,omitempty"`
	EtcdError string `json:"blind,omitempty"`
}

// View takes what is unsaved before it reads what is stored, so that a save between the two loses nothing.
func (r *Recorder) View(ctx context.Context) View {
	v := View{Unsaved: r.pending(), Now: r.Now(), InMemory: r.ConfigMaps == nil}
	if !v.InMemory {
		v.ReadError = message(r.read(ctx, &v))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	v.SaveError, v.EtcdError = message(r.saveError), message(r.etcdError)
	return v
}

func (r *Recorder) read(ctx context.Context, v *View) error {
	values, err := r.configMap.Read(ctx)
	if err != nil {
		return unreadable(err)
	}
	if values[cmstore.DamagedKey(dataKey)] != "" {
		v.SetAside = cmstore.DamagedKey(dataKey)
	}
	v.Stored, err = open(values, v.Unsaved[0], v.Now)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listed = r.listed && err == nil && v.Stored.holds(v.Unsaved[0].Process, 1)
	if err != nil && v.Stored.Format == "" {
		return unreadable(err)
	}
	return nil
}

func message(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// Merged is the history as several replicas know it together.
type Merged struct {
	History
	// Gone are the processes that have saved and did not answer, the latest last.
	Gone []Saver
}

// Merge sums the views of several replicas, each write once.
func Merge(now time.Time, views ...View) Merged {
	latest := slices.MaxFunc(views,
		func(a, b View) int { return cmp.Compare(a.Stored.Revision, b.Stored.Revision) }).Stored
	parts, answered := []History{latest.History}, map[string]bool{}
	counted := map[string]bool{}
	for _, v := range views {
		parts = append(parts, History{LostUntil: v.Stored.LostUntil})
		for _, batch := range v.Unsaved {
			id := fmt.Sprint(batch.Process, "/", batch.Number)
			if !latest.holds(batch.Process, batch.Number) && !counted[id] {
				parts = append(parts, batch.History)
			}
			answered[batch.Process], counted[id] = true, true
		}
	}
	gone := slices.DeleteFunc(latest.saversAt(now), func(s Saver) bool { return answered[s.Process] })
	return Merged{Sum(now, parts...), gone}
}

// KilledSince returns the processes that did not end in good order, and may have been running at that time or later.
// What they saw after their last save is missing.
func (m Merged) KilledSince(since time.Time) []Saver {
	return slices.DeleteFunc(slices.Clone(m.Gone), func(s Saver) bool { return s.Ended || s.deadline().Before(since) })
}
