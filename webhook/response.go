package webhook

import (
	"encoding/json"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/bundleguard/bundleguard/internal/admission"
)

var reasons = map[int32]metav1.StatusReason{
	http.StatusTooManyRequests:       metav1.StatusReasonTooManyRequests,
	http.StatusRequestEntityTooLarge: metav1.StatusReasonRequestEntityTooLarge,
}

func allow(uid string) []byte {
	return encode(&admissionv1.AdmissionResponse{UID: types.UID(uid), Allowed: true})
}

func respond(d *admission.Decision) []byte {
	response := &admissionv1.AdmissionResponse{
		UID:              types.UID(d.Request.UID),
		Allowed:          !d.Refused(),
		Warnings:         d.Warnings,
		AuditAnnotations: d.AuditAnnotations(),
	}
	if d.Refused() {
		// No retryAfterSeconds: client-go would hold Fleet's worker, perhaps its only one, and then resend stale data.
		response.Result = &metav1.Status{
			Status:  metav1.StatusFailure,
			Code:    d.Code,
			Reason:  reasons[d.Code],
			Message: d.Message,
		}
	}
	if d.Patch != nil {
		response.Patch, response.PatchType = d.Patch, new(admissionv1.PatchTypeJSONPatch)
	}
	return encode(response)
}

func encode(response *admissionv1.AdmissionResponse) []byte {
	text, _ := json.Marshal(admissionv1.AdmissionReview{ // Strings, numbers and bytes always encode.
		TypeMeta: metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"},
		Response: response,
	})
	return text
}
