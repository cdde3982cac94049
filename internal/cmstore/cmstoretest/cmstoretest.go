// Package cmstoretest stands in for the API server that holds one ConfigMap.
package cmstoretest

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// Server answers gets, applies and merge patches, and no watch. It is not safe for concurrent use.
type Server struct {
	typedcorev1.ConfigMapInterface
	// Stored is nil while the ConfigMap does not exist.
	Stored *corev1.ConfigMap
	// Patches counts those that were stored.
	Patches int
	// WriteError, while set, is the answer to every write.
	WriteError error
	// BeforePatch runs once, ahead of the next patch. LoseAnswer makes that patch look failed although it was stored.
	BeforePatch func()
	LoseAnswer  bool
}

// Holding returns a server whose ConfigMap has one key in binaryData.
func Holding(key string, value []byte) *Server {
	return &Server{Stored: &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{ResourceVersion: "0"}, BinaryData: map[string][]byte{key: value},
	}}
}

// Get implements ConfigMapInterface.
func (s *Server) Get(_ context.Context, name string, _ metav1.GetOptions) (*corev1.ConfigMap, error) {
	if s.Stored == nil {
		return nil, apierrors.NewNotFound(corev1.Resource("configmaps"), name)
	}
	return s.Stored.DeepCopy(), nil
}

// Apply makes the ConfigMap, empty, unless it exists.
func (s *Server) Apply(
	context.Context, *applycorev1.ConfigMapApplyConfiguration, metav1.ApplyOptions,
) (*corev1.ConfigMap, error) {
	if s.Stored == nil && s.WriteError == nil {
		s.Stored = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "0"}}
	}
	return s.Stored.DeepCopy(), s.WriteError
}

// Patch implements ConfigMapInterface.
func (s *Server) Patch(
	_ context.Context, name string, _ types.PatchType, patch []byte, _ metav1.PatchOptions, _ ...string,
) (*corev1.ConfigMap, error) {
	before := s.BeforePatch
	s.BeforePatch = nil
	if before != nil {
		before()
	}
	var next corev1.ConfigMap
	stored, errStored := json.Marshal(s.Stored)
	patched, errPatch := jsonpatch.MergePatch(stored, patch)
	if err := errors.Join(s.WriteError, errStored, errPatch, json.Unmarshal(patched, &next)); err != nil {
		return nil, err
	}
	if next.ResourceVersion != s.Stored.ResourceVersion {
		return nil, apierrors.NewConflict(corev1.Resource("configmaps"), name, nil)
	}
	s.Patches++
	next.ResourceVersion = strconv.Itoa(s.Patches)
	s.Stored = &next
	if s.LoseAnswer {
		s.LoseAnswer = false
		return nil, errors.New("timed out")
	}
	return next.DeepCopy(), nil
}
