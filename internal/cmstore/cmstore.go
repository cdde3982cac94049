// Package cmstore keeps values in one of the guard's own ConfigMaps, which all replicas share.
package cmstore

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"maps"
	"sync/atomic"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/bundleguard/bundleguard/internal/kube"
)

const (
	requestTimeout = 5 * time.Second
	// lastSaveTimeout is how long a save may hold up the exit.
	lastSaveTimeout = 2 * time.Second
)

// conflictBackoff lets a few replicas that stop together all save within lastSaveTimeout.
var conflictBackoff = wait.Backoff{Steps: 8, Duration: 10 * time.Millisecond, Factor: 1.5, Jitter: 1}

// Store is one ConfigMap. It is no part of the chart, so an upgrade leaves it alone. Its values are those of data and
// binaryData together.
type Store struct {
	configMaps typedcorev1.ConfigMapInterface
	name       string
	watch      *kube.Followed[*corev1.ConfigMap]
	values     atomic.Pointer[map[string]string]
}

// New sends nothing until it is started or asked.
func New(configMaps typedcorev1.ConfigMapInterface, name string) *Store {
	s := &Store{configMaps: configMaps, name: name}
	s.values.Store(&map[string]string{})
	s.watch = kube.Follow(configMaps, name, &corev1.ConfigMap{}, func(stored *corev1.ConfigMap, _ bool) {
		s.values.Store(new(valuesOf(stored)))
	})
	return s
}

// valuesOf takes nil for a ConfigMap that does not exist.
func valuesOf(stored *corev1.ConfigMap) map[string]string {
	values := map[string]string{}
	if stored != nil {
		maps.Copy(values, stored.Data)
		for key, value := range stored.BinaryData {
			values[key] = string(value)
		}
	}
	return values
}

// Start watches the ConfigMap until ctx ends.
func (s *Store) Start(ctx context.Context) error { return s.watch.Start(ctx) }

// Values returns what the watch last saw, which the caller must not change. It is nil until the API server has
// answered.
func (s *Store) Values() map[string]string {
	if !s.watch.Synced() {
		return nil
	}
	return *s.values.Load()
}

// Read asks the API server for the values, and needs no watch. A ConfigMap that does not exist has none.
func (s *Store) Read(ctx context.Context) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stored, err := s.get(ctx)
	return valuesOf(stored), err
}

// get returns nil if the ConfigMap does not exist.
func (s *Store) get(ctx context.Context) (*corev1.ConfigMap, error) {
	stored, err := s.configMaps.Get(ctx, s.name, metav1.GetOptions{})
	switch {
	case err == nil:
		return stored, nil
	case apierrors.IsNotFound(err):
		return nil, nil
	case apierrors.IsForbidden(err) && s.watch.Synced():
		// A rollback restores a role that may only watch, before this process has made its last save.
		stored, _ = s.watch.Get()
		return stored, nil
	}
	return nil, err
}

// Patch sets keys, and removes those whose value is empty. It returns the size of the ConfigMap as stored.
func (s *Store) Patch(ctx context.Context, changes map[string]string) (bytes int, err error) {
	_, found := s.watch.Get()
	if !found {
		if _, err := s.create(ctx); err != nil {
			return 0, err
		}
	}
	return s.patch(ctx, "", changes)
}

// Update is Patch for changes that depend on the values. If another replica writes first, change is called again with
// the new values. If change fails or returns no changes, nothing is written.
func (s *Store) Update(
	ctx context.Context, change func(values map[string]string) (changes map[string]string, err error),
) (bytes int, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err = retry.RetryOnConflict(conflictBackoff, func() error {
		stored, err := s.get(ctx)
		if stored == nil && err == nil {
			stored, err = s.create(ctx)
		}
		if err != nil {
			return err
		}
		changes, err := change(valuesOf(stored))
		if err == nil && len(changes) > 0 {
			bytes, err = s.patch(ctx, stored.ResourceVersion, changes)
		}
		return err
	})
	return bytes, err
}

// create makes the ConfigMap by an apply, whose URL has the name, so RBAC can hold the guard to that one. The apply
// sets no data, so it does no harm when another replica was first.
func (s *Store) create(ctx context.Context) (*corev1.ConfigMap, error) {
	empty := applycorev1.ConfigMap(s.name, "").WithLabels(map[string]string{"app.kubernetes.io/name": kube.GuardName})
	empty.Namespace = nil // The client has it.
	return s.configMaps.Apply(ctx, empty, metav1.ApplyOptions{FieldManager: kube.GuardName, Force: true})
}

// patch fails with a conflict if version is set, and is not the stored resourceVersion.
func (s *Store) patch(ctx context.Context, version string, changes map[string]string) (bytes int, err error) {
	// A key may stand in only one of the two maps, and nil removes it.
	data, binaryData := map[string]*string{}, map[string]*string{}
	for key, value := range changes {
		data[key], binaryData[key] = nil, nil
		if !utf8.ValidString(value) {
			binaryData[key] = new(base64.StdEncoding.EncodeToString([]byte(value)))
		} else if value != "" {
			data[key] = &value
		}
	}
	fields := map[string]map[string]*string{"data": data, "binaryData": binaryData}
	if version != "" {
		fields["metadata"] = map[string]*string{"resourceVersion": &version}
	}
	patch, _ := json.Marshal(fields) // Strings always encode.

	options := metav1.PatchOptions{FieldManager: kube.GuardName}
	stored, err := s.configMaps.Patch(ctx, s.name, types.MergePatchType, patch, options)
	if err != nil {
		return 0, err
	}
	return stored.Size(), nil
}

// DamagedKey names the key under which a value that cannot be read is set aside.
func DamagedKey(key string) string { return key + ".damaged" }

// SetAside adds a damaged value to changes under DamagedKey, cut to limit bytes, in the place of any earlier one.
func SetAside(changes map[string]string, key, value string, limit int) {
	changes[DamagedKey(key)] = value[:min(len(value), limit)]
}

// SaveEvery calls save at once and after each period until ctx ends, and then a last time. The store, which is nil for
// a guard with no cluster, is watched all the while.
func SaveEvery(ctx context.Context, s *Store, period time.Duration, save func(ctx context.Context, last bool)) {
	// A save that has begun is not cut short, since it could not tell whether it was stored.
	saving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	context.AfterFunc(ctx, func() { time.AfterFunc(lastSaveTimeout, stop) })
	if s != nil {
		go func() { _ = s.Start(saving) }() // A watch retries for ever, and returns no error.
	}
	wait.Until(func() { save(saving, false) }, period, ctx.Done())
	save(saving, true)
}
