package wake

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

// quiet is how long Fleet must have been silent before an early wake, since its next write would do as well.
const quiet = 2 * time.Second

func refOf(d *admission.Decision) Ref {
	return Ref{d.Kind.GroupKind(), d.Object.Namespace, d.Object.Name}
}

// parseRef reads namespace/name.
func parseRef(kind schema.GroupKind, text string) Ref {
	namespace, name, _ := strings.Cut(text, "/")
	return Ref{kind, namespace, name}
}

// WakeState implements admission.Waker.
func (w *Waker) WakeState(d *admission.Decision) admission.WakeState {
	ref, s := refOf(d), readSummaryWrite(d)
	w.mu.Lock()
	defer w.mu.Unlock()
	e, info := w.entries[ref], w.peekInfo(ref)
	switch {
	case w.isClosed(d.Time):
		return admission.WakerClosed
	case w.health.right(ref.Kind) != nil, w.limit(ref) != nil, e != nil && e.failure != nil:
		return admission.CannotWake
	case w.checkpoint.problem != nil && !w.checkpoint.names[ref]:
		// A crash would lose the wake.
		return admission.CannotWake
	case !d.Kind.WakesItself() && len(info.deployments) <= s.removed:
		// Every BundleDeployment that is known may be gone.
		return admission.CannotWake
	case e != nil && e.isScheduled() && !d.Time.Before(e.scheduledAt) && e.summary == s.stored:
		return admission.WakeIsDue
	case info.mayBeCopy(s) && !d.Time.Before(info.copyBy):
		return admission.WakeIsDue
	}
	return admission.CanWake
}

// summaryWrite is what the waker reads from a write of a deferred kind, before it takes its lock.
type summaryWrite struct {
	// stored is a hash of the stored summary.
	stored uint64
	// removed is by how many the write lowers the number of BundleDeployments. No hook is sent their deletes, so this
	// may be all that tells of them.
	removed    int
	newMessage bool
}

func readSummaryWrite(d *admission.Decision) summaryWrite {
	stored, incoming := d.Request.Stored, d.Request.Incoming
	return summaryWrite{
		stored:     fleet.SummaryHash(stored),
		removed:    max(0, fleet.Deployments(stored)-fleet.Deployments(incoming)),
		newMessage: fleet.ReadyHash(stored) != fleet.ReadyHash(incoming),
	}
}

// OnDecision learns from a decision. It keeps no reference to it.
func (w *Waker) OnDecision(d *admission.Decision) {
	if !d.Counted() {
		return
	}
	if d.Enforced {
		w.allowance.Saved(d.AvoidedBytes)
	}
	switch {
	case d.Object.Bundle != "" && !d.Refused():
		w.onDeploymentWrite(d)
	case d.Kind.Deferred() && (d.CaughtUp || d.Unwakeable || !d.Deadline.IsZero()):
		w.onSummaryWrite(d, readSummaryWrite(d))
	}
}

func (w *Waker) onDeploymentWrite(d *admission.Decision) {
	bundle := parseRef(schema.GroupKind{Group: fleet.Group, Kind: fleet.Bundle}, d.Object.Bundle)
	written := deploymentOf(refOf(d))
	leaving := fleet.IsBeingDeleted(d.Request.Stored)
	w.mu.Lock()
	defer w.mu.Unlock()
	if leaving {
		w.peekInfo(bundle).removeDeployment(written)
		return
	}
	info := w.ensureInfo(bundle)
	info.addDeployment(written)
	info.bytes = int(d.Bytes)
}

func (w *Waker) onSummaryWrite(d *admission.Decision, s summaryWrite) {
	ref, now := refOf(d), d.Time
	w.mu.Lock()
	defer w.mu.Unlock()
	info := w.ensureInfo(ref)
	if d.Kind.WakesItself() {
		info.bytes = int(d.Bytes)
	}
	if d.Unwakeable {
		w.noteLimit(w.limit(ref), now)
	}
	if d.CaughtUp {
		w.catchUp(d, info, s)
	}
	switch {
	case d.Action == admission.Defer && d.Enforced:
		deadline := d.Deadline
		if info.mayBeCopy(s) {
			deadline = earlier(deadline, info.copyBy)
		}
		e := w.markBehind(ref, s.stored, now, wakeTimes{affordable: later(d.Due, now.Add(quiet)), deadline: deadline})
		e.owner = ownerOf(ref, d.Object)
		w.onBundleDeferred(e.owner, now)
	case d.Mode == config.Enforce && d.Due.After(now):
		// This write has spent the budget, so the next will be deferred. The entry gets the name into the checkpoint.
		w.retain(ref, w.ensureEntry(ref), now, d.Due)
	}
}

// catchUp notes that a write with the true summary passes.
func (w *Waker) catchUp(d *admission.Decision, info *objectInfo, s summaryWrite) {
	ref, now := refOf(d), d.Time
	info.summedAt = now
	w.expectSum(ownerOf(ref, d.Object), now)
	if s.removed > 0 && s.removed >= len(info.deployments) {
		info.deployments = nil
	}
	if s.newMessage {
		info.copyBy = time.Time{}
	}
	if e := w.entries[ref]; e != nil && e.isScheduled() {
		if s.newMessage {
			w.expectCopy(ownerOf(ref, d.Object), e.deadline)
		}
		w.unschedule(e)
		w.markNotBehind(ref, e, now)
	}
}
