package policy

import (
	"bytes"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/admission/budget"
	"github.com/bundleguard/bundleguard/internal/admission/config"
	"github.com/bundleguard/bundleguard/internal/admission/review"
	"github.com/bundleguard/bundleguard/internal/text/rawjson"
)

// ProbeName is the object's or the field manager's name by which a dry run asks a hook to say that it was called.
const ProbeName = "bundleguard-probe"

// Engine decides. It is safe for concurrent use.
type Engine struct {
	// Config returns the config in force.
	Config func() *config.Config
	Ledger *budget.Ledger
	Now    func() time.Time
	// Paused, if set, puts every namespace in observe mode while it returns true.
	Paused func() bool
	// Replicas is how many guards share the budgets. Zero means one.
	Replicas int
	// Waker is nil for a guard that cannot wake, and so cannot defer.
	Waker Waker

	// mutated holds each OnceWatched kind whose status writes have been seen to reach /mutate.
	mutated sync.Map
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
	if d.Mode = settings.Mode; e.Paused != nil && e.Paused() {
		d.Mode = config.Observe
	}
	if request.DryRun && (d.Object.Name == ProbeName || request.FieldManager == ProbeName) {
		d.Warnings = append(d.Warnings, probeAnswer(d))
	}
	e.noteHook(d)
	if d.Judged = hook == e.owner(d) && !isStale(request); !d.Judged {
		return d
	}

	exempt := d.Kind.Guarded() &&
		current.Exempt.Cover(request.User, request.Groups, d.Object, func() labels.Set { return labelsOf(d.effective()) })
	d.classify(current.Rules, settings)
	var rescue []byte
	if hook == Mutate && !exempt && !isBeingDeleted(request.Stored) && d.Mode == config.Enforce {
		rescue = d.rescue(current.Rules, settings)
	}
	write := e.budgetWrite(d)
	e.tellNewsFromSamples(d, write)
	e.rememberSize(d)

	switch {
	case !d.Kind.Guarded(), hook == Validate && d.scope() == dedupe.Status:
		// It is only counted.
	case isBeingDeleted(request.Stored):
		// Nothing may hold up a deletion.
	case request.FieldManager == WakeManager && d.Class <= dedupe.Noise:
		// A wake is noise on purpose.
		d.Rule = RuleWake
	case exempt:
		d.Rule = RuleExempt
	default:
		e.judge(d, write, settings, current.Rules)
		d.applyMode(request.Incoming, rescue)
	}
	if e.count(d, write, settings); d.Rule != "" {
		d.fingerprint()
	}
	return d
}

// owner returns the hook that judges and counts a write. It depends on nothing but where the write goes, so each write
// need be sent to one hook only, and is counted once if it is sent to both. Status can be patched, which only /mutate
// may do. Size is judged in /validate, after every other hook has had its say.
func (e *Engine) owner(d *Decision) Hook {
	if d.scope() != dedupe.Status || !d.Kind.Patched() {
		return Validate
	}
	if _, mutated := e.mutated.Load(d.Kind); d.Kind.OnceWatched && !mutated {
		return Validate
	}
	return Mutate
}

func (e *Engine) noteHook(d *Decision) {
	if d.Hook == Mutate && d.Kind.OnceWatched && d.scope() == dedupe.Status {
		e.mutated.LoadOrStore(d.Kind, true)
	}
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
