package wake

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/internal/fleet"
)

// A GitRepo or HelmOp sums up the BundleDeployments itself, but only when one of its Bundles' statuses is stored. So
// deferring a Bundle holds its owner back too, in the two ways below.

// ownerOf returns what sums ref up, from the links of ref itself or of one of its BundleDeployments.
func ownerOf(ref Ref, links fleet.Object) Ref {
	kind, name := links.Source()
	if owner := parseRef(schema.GroupKind{Group: fleet.Group, Kind: kind}, name); owner != ref && isValid(owner) {
		return owner
	}
	return Ref{}
}

// answerTime is how long Fleet has to answer a Bundle's wake. It is a part of what budget.maxDelay leaves after the
// hold.
func (w *Waker) answerTime(ref Ref) time.Duration {
	limits := w.limits(ref)
	return (limits.MaxDelay - limits.Hold()) / 4
}

// wakeOwner follows a Bundle's wake that stored nothing. The truth has then gone back to what is stored, and the owner
// may still show what was true in between.
//
// Whatever went back before the owner last summed up is in that sum. So one wake in each hold is enough, however many
// Bundles the owner has.
func (w *Waker) wakeOwner(bundle *entry, now time.Time) {
	if bundle.owner == (Ref{}) {
		return
	}
	owner, limits := w.enter(bundle.owner), w.limits(bundle.owner)
	stalled := owner.stalled
	if !owner.behind() {
		stalled = later(now, owner.summedAt.Add(owner.stalls.Wait(now, limits)))
		owner.stalls.Add(now, limits)
	}
	w.fallBehind(bundle.owner, 0, now, now, stalled, later(bundle.deadline, owner.summedAt.Add(limits.Hold())))
}

// expectCopy follows the late store of a Bundle's Ready message. A GitRepo copies that from the stored Bundle, and the
// copy must not be held for a second time. It gets the Bundle's deadline.
func (w *Waker) expectCopy(owner Ref, deadline time.Time) {
	if owner == (Ref{}) {
		return
	}
	if k := w.know(owner); k.copyBy.IsZero() || deadline.Before(k.copyBy) {
		k.copyBy = deadline
	}
}

// copies reports whether an owner's write may be such a copy.
func (k *known) copies(s summaries) bool { return s.newMessage && !k.copyBy.IsZero() }
