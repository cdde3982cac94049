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

func wakesItself(kind *fleet.Kind) bool { return kind.WakeThrough == kind.Name }

// Reach implements admission.Waker.
func (w *Waker) WakeState(d *admission.Decision) admission.WakeState {
	ref, s := refOf(d), read(d)
	w.mu.Lock()
	defer w.mu.Unlock()
	e, k := w.entries[ref], w.recall(ref)
	switch {
	case w.isClosed(d.Time):
		return admission.WakerClosed
	case w.health.right(ref.Kind) != nil, w.limit(ref) != nil, e != nil && e.failure != nil:
		return admission.CannotWake
	case w.record.problem != nil && !w.record.names[ref]:
		// A crash would lose the wake.
		return admission.CannotWake
	case !wakesItself(d.Kind) && len(k.deployments) <= s.departures:
		// Every BundleDeployment that is known may be gone.
		return admission.CannotWake
	case e != nil && e.hasTurn() && !d.Time.Before(e.turn) && e.summary == s.stored:
		return admission.WakeIsDue
	case k.copies(s) && !d.Time.Before(k.copyBy):
		return admission.WakeIsDue
	}
	return admission.CanWake
}

// summaries is what the waker reads from a write of a deferred kind, before it takes its lock.
type summaries struct {
	// stored is a hash of the stored summary.
	stored uint64
	// departures is by how many the write lowers the number of BundleDeployments. The hooks see no deletes, so this may
	// be all that tells of them.
	departures int
	newMessage bool
}

func read(d *admission.Decision) summaries {
	stored, incoming := d.Request.Stored, d.Request.Incoming
	return summaries{
		stored:     fleet.SummaryHash(stored),
		departures: max(0, fleet.Deployments(stored)-fleet.Deployments(incoming)),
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
		w.recordDeployment(d)
	case d.Kind.Deferred() && (d.CaughtUp || d.Unwakeable || !d.Deadline.IsZero()):
		w.recordSummary(d, read(d))
	}
}

func (w *Waker) recordDeployment(d *admission.Decision) {
	bundle := parseRef(schema.GroupKind{Group: fleet.Group, Kind: fleet.Bundle}, d.Object.Bundle)
	written := deploymentOf(refOf(d))
	leaving := fleet.IsBeingDeleted(d.Request.Stored)
	w.mu.Lock()
	defer w.mu.Unlock()
	if leaving {
		w.recall(bundle).forget(written)
		return
	}
	k := w.know(bundle)
	k.prefer(written)
	k.bytes = int(d.Bytes)
}

func (w *Waker) recordSummary(d *admission.Decision, s summaries) {
	ref, now := refOf(d), d.Time
	w.mu.Lock()
	defer w.mu.Unlock()
	k := w.know(ref)
	if wakesItself(d.Kind) {
		k.bytes = int(d.Bytes)
	}
	if d.Unwakeable {
		w.noteLimit(w.limit(ref), now)
	}
	if d.CaughtUp {
		w.catchUp(d, k, s)
	}
	switch {
	case d.Action == admission.Defer && d.Enforced:
		deadline := d.Deadline
		if k.copies(s) {
			deadline = earlier(deadline, k.copyBy)
		}
		w.fallBehind(ref, s.stored, now, later(d.Due, now.Add(quiet)), d.Stalled, deadline).owner = ownerOf(ref,
			d.Object)
	case d.Mode == config.Enforce && d.Due.After(now):
		w.keep(ref, w.enter(ref), now, d.Due)
	}
}

// catchUp notes that a write with the true summary passes.
func (w *Waker) catchUp(d *admission.Decision, k *known, s summaries) {
	ref, now := refOf(d), d.Time
	k.summedAt = now
	if s.departures > 0 && s.departures >= len(k.deployments) {
		k.deployments = nil
	}
	if s.newMessage {
		k.copyBy = time.Time{}
	}
	if e := w.entries[ref]; e != nil && e.hasTurn() {
		if s.newMessage {
			w.expectCopy(ownerOf(ref, d.Object), e.deadline)
		}
		w.endTurn(e)
		w.rest(ref, e, now)
	}
}
