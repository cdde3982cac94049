// Package reviews builds AdmissionReviews as the API server sends them, for tests that call the guard directly.
package reviews

import (
	"cmp"
	"encoding/json"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/bundleguard/bundleguard/test/fixture"
)

// UID is the UID of every request.
const UID = "6f1f3a52-0c5e-4f0b-9d53-2b1a7c9e8d40"

// Write is one request.
type Write struct {
	// Kind defaults to Bundle, and User to Fleet's controller.
	Kind, Subresource, User string
	Groups                  []string
	DryRun                  bool
	// Stored is nil for a create, and Incoming for a delete.
	Stored, Incoming []byte
}

// Status is a write to a Bundle's status.
func Status(stored, incoming *fixture.Bundle) Write {
	return Write{Subresource: "status", Stored: fixture.JSON(stored), Incoming: fixture.JSON(incoming)}
}

// Bundle returns a Bundle of about size bytes, with the metadata that the API server gives a stored one.
func Bundle(name string, size int) *fixture.Bundle {
	b := fixture.NewBundle("fleet-default", name, size)
	b.UID, b.ResourceVersion, b.Generation = types.UID("uid-of-"+name), "100", 1
	b.ManagedFields = []metav1.ManagedFieldsEntry{{
		Manager: "fleetcontroller", Operation: metav1.ManagedFieldsOperationUpdate, Subresource: "status",
		FieldsType: "FieldsV1",
		FieldsV1: metav1.NewFieldsV1(`{"f:status":{".":{},"f:conditions":{},"f:display":{},"f:partitions":{},` +
			`"f:summary":{}}}`),
	}}
	return b
}

// JSON returns the review's text.
func (w Write) JSON() []byte {
	request := &admissionv1.AdmissionRequest{
		UID:         UID,
		Kind:        metav1.GroupVersionKind(fixture.GVK(cmp.Or(w.Kind, "Bundle"))),
		SubResource: w.Subresource,
		Operation:   admissionv1.Update,
		UserInfo:    authenticationv1.UserInfo{Username: cmp.Or(w.User, fixture.ControllerUser), Groups: w.Groups},
		Object:      runtime.RawExtension{Raw: w.Incoming},
		OldObject:   runtime.RawExtension{Raw: w.Stored},
		DryRun:      &w.DryRun,
	}
	if w.Stored == nil {
		request.Operation = admissionv1.Create
	}
	if w.Incoming == nil {
		request.Operation = admissionv1.Delete
	}
	text, err := json.Marshal(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
		Request:  request,
	})
	if err != nil {
		panic(fmt.Sprintf("an object of the review is not JSON: %v", err))
	}
	return text
}
