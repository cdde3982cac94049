package policy

import (
	"bytes"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/admission/budget"
	"github.com/bundleguard/bundleguard/internal/admission/config"
	"github.com/bundleguard/bundleguard/internal/admission/review"
	"github.com/bundleguard/bundleguard/internal/text/rawjson"
)

// ProbeName is the object name by which a dry run asks each hook to say that it was called.
const ProbeName = "bundleguard-probe"

// Engine decides. It is safe for concurrent use.
type Engine struct {
	// Config returns the config in force.
	Config func() *config.Config
	Ledger *budget.Ledger
	Now    func() time.Time
	// Paused, if set, puts every namespace in observe mode while it returns true.
	Paused func() bool
	// Replicas is how many guards share the limit on refusals in a row. Zero means one.
	Replicas int
	// Waker is nil for a guard that cannot wake, and so cannot defer.
	Waker Waker

	sizeMemory
}

// Admit takes a write through both hooks, as the API server does, and returns the decision of the one that owns it.
func (e *Engine) Admit(request *review.Request) *Decision {
	if d := e.Decide(Mutate, request); d.Judged {
		return d
	}
	return e.Decide(Validate, request)
}

// Decide answers one hook's call.
func (e *Engine) Decide(hook Hook, request *review.Request) *Decision {
	d := &Decision{Time: e.Now(), Hook: hook, Request: request, Outcome: Outcome{Action: Pass}}
	if !isWrite(request) {
		return d
	}
	current := e.Config()
	d.Kind = current.Rules.Kinds.Get(request.Group, request.Kind)
	d.Object = d.Kind.Identify(d.effective())
	settings := current.For(d.Object)
	settings.Budget.MaxRefusals /= max(1, e.Replicas)
	if d.Mode = settings.Mode; e.Paused != nil && e.Paused() {
		d.Mode = config.Observe
	}
	if request.DryRun && d.Object.Name == ProbeName {
		d.Warnings = append(d.Warnings, probeAnswer(d))
	}
	if hook == Mutate && (request.Stored == nil || !d.Kind.Guarded()) || isStale(request) {
		return d
	}

	d.Result = dedupe.Compare(request.Stored, request.Incoming, d.scope(), current.Rules.For(d.Kind, request.Stored, request.Incoming))
	if d.Judged = hook == owner(d); !d.Judged {
		return d
	}
	d.measure(settings.SizeLimit)
	write := d.budgetWrite()

	switch {
	case !d.Kind.Guarded(), isBeingDeleted(request.Stored):
	case current.Exempt.Cover(request.User, request.Groups, d.Object, func() labels.Set { return labelsOf(d.effective()) }):
		d.Rule = RuleExempt
	default:
		e.judge(d, write, settings)
		if d.Bytes > settings.EtcdLimit {
			d.AvoidedBytes = 0 // etcd would have refused it too.
		}
		d.applyMode()
	}
	// Only in the large, budgeted kinds does one write too many show in the total.
	if d.StoredBytes > 0 && request.Stored != nil && d.Kind.Budget && !e.Ledger.CountBytes(write) {
		d.StoredBytes, d.AvoidedBytes = 0, 0
	}
	return d
}

// owner returns the hook that judges and counts a write. The hooks cannot tell that they see the same request, and an
// absorbed write reaches the second as identical, so whatever may be absorbed belongs to the first alone.
func owner(d *Decision) Hook {
	if d.Class <= dedupe.Resample && d.Kind.Guarded() {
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

func isBeingDeleted(stored *dedupe.Document) bool {
	return !rawjson.IsAbsent(stored.Metadata("deletionTimestamp"))
}

func labelsOf(doc *dedupe.Document) labels.Set {
	set := labels.Set{}
	for key, value := range rawjson.All(doc.Metadata("labels")) {
		if len(set) == rawjson.MaxEntries {
			break
		}
		set[string(key)] = rawjson.String(value)
	}
	return set
}
