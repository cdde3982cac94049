package history

import (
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
	if err != nil {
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
	// ReadError says why Stored is empty, SaveError why the last save failed, and EtcdError why etcd's size is missing.
	ReadError string `json:"unread,omitempty"`
	SaveError string `json:"unwritten,omitempty"`
	EtcdError string `json:"blind,omitempty"`
}

// View takes what is unsaved before it reads what is stored, so that a save between the two loses nothing.
func (r *Recorder) View(ctx context.Context) View {
	v := View{Unsaved: r.pending(), Now: r.Now(), InMemory: r.ConfigMaps == nil}
	if !v.InMemory {
		var err error
		v.Stored, err = Load(ctx, r.ConfigMaps)
		v.ReadError = message(err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	v.SaveError, v.EtcdError = message(r.saveError), message(r.etcdError)
	return v
}

func message(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// Merge sums the views of several replicas, each write once. It also returns the processes that neither answered nor
// ended in good order, so that what they saw after their last save is missing.
func Merge(now time.Time, views ...View) (sum History, lost []Saver) {
	var latest Stored
	for _, v := range views {
		if v.Stored.Revision > latest.Revision {
			latest = v.Stored
		}
	}
	parts, answered := []History{latest.History}, map[string]bool{}
	counted := map[string]bool{}
	for _, v := range views {
		for _, batch := range v.Unsaved {
			id := fmt.Sprint(batch.Process, "/", batch.Number)
			if !latest.Holds(batch) && !counted[id] {
				parts = append(parts, batch.History)
			}
			answered[batch.Process], counted[id] = true, true
		}
	}
	lost = slices.DeleteFunc(slices.Clone(latest.Savers), func(s Saver) bool { return s.Ended || answered[s.Process] })
	return Sum(now, parts...), lost
}
