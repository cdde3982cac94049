// Package cmstore keeps values in one of the guard's own ConfigMaps, which all replicas share.
package cmstore

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"maps"
	"sync/atomic"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/bundleguard/bundleguard/internal/kube"
)

// Store is one ConfigMap. It is no part of the chart, so an upgrade leaves it alone.
type Store struct {
	configMaps typedcorev1.ConfigMapInterface
	name       string
	watch      *kube.Followed[*corev1.ConfigMap]
	// values holds data and binaryData together.
	values atomic.Pointer[map[string]string]
}

// New sends nothing until Start.
func New(configMaps typedcorev1.ConfigMapInterface, name string) *Store {
	s := &Store{configMaps: configMaps, name: name}
	s.values.Store(&map[string]string{})
	s.watch = kube.Follow(configMaps, name, &corev1.ConfigMap{}, func(stored *corev1.ConfigMap, found bool) {
		values := map[string]string{}
		if found {
			maps.Copy(values, stored.Data)
			for key, value := range stored.BinaryData {
				values[key] = string(value)
			}
		}
		s.values.Store(&values)
	})
	return s
}

// Start watches the ConfigMap until ctx ends.
func (s *Store) Start(ctx context.Context) error { return s.watch.Start(ctx) }

// Values returns the last known content, which the caller must not change. It is nil until the API server has answered.
func (s *Store) Values() map[string]string {
	if !s.watch.Synced() {
		return nil
	}
	return *s.values.Load()
}

// Patch sets keys, and removes those whose value is empty. It returns the size of the ConfigMap as stored.
func (s *Store) Patch(ctx context.Context, changes map[string]string) (bytes int, err error) {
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
	// Strings always encode.
	patch, _ := json.Marshal(map[string]map[string]*string{"data": data, "binaryData": binaryData})

	if _, found := s.watch.Get(); !found {
		if err := kube.MakeConfigMap(ctx, s.configMaps, s.name); err != nil {
			return 0, err
		}
	}
	options := metav1.PatchOptions{FieldManager: kube.GuardName}
	stored, err := s.configMaps.Patch(ctx, s.name, types.MergePatchType, patch, options)
	if err != nil {
		return 0, err
	}
	return stored.Size(), nil
}
