package admission

import (
	"bytes"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/internal/rawjson"
	"github.com/bundleguard/bundleguard/internal/review"
)

// route is one sort of request that a webhook configuration can select.
type route struct {
	kind        schema.GroupKind
	subresource string
}

func (w *write) route() route { return route{w.Kind.GroupKind(), w.Request.Subresource} }

func (e *Engine) noteRoute(w *write) {
	if w.Hook == Mutate && w.policy.Patches() {
		e.mutated.LoadOrStore(w.route(), true)
	}
}

// judgingHook returns the hook that judges and counts a write, so that it need be sent to one only, and is counted once
// if it is sent to both. Where the verdict may need a patch, that is /mutate. Otherwise it is /validate, which sees the
// object after every other webhook has had its say. /validate also stands in while the registration sends /mutate
// nothing.
func (e *Engine) judgingHook(w *write) Hook {
	if _, arrives := e.mutated.Load(w.route()); arrives && w.policy.Patches() {
		return Mutate
	}
	return Validate
}

func isWrite(r *review.Request) bool {
	knownPart := r.Subresource == "" || r.Subresource == "status"
	return knownPart && r.Incoming != nil &&
		(r.Operation == admissionv1.Create && r.Stored == nil || r.Operation == admissionv1.Update && r.Stored != nil)
}

// isStale reports that the write is based on another version than the stored one. Only the mutating hook sees such a
// write: the API server then answers it with a conflict, or asks again with a fresher object.
func isStale(r *review.Request) bool {
	stored, incoming := r.Stored.Metadata("resourceVersion"), r.Incoming.Metadata("resourceVersion")
	return !rawjson.IsEmpty(stored) && !rawjson.IsEmpty(incoming) && !bytes.Equal(stored, incoming)
}
