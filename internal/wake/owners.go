package wake

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/internal/fleet"
)

// A GitRepo or HelmOp sums up the BundleDeployments itself, but only when one of its Bundles' statuses is stored. So
// deferring a Bundle holds its owner back too, in the ways below.

// ownerOf returns what sums ref up, from the links of ref itself or of one of its BundleDeployments.
func ownerOf(ref Ref, links fleet.Object) Ref {
	kind, name := links.Source()
	if owner := parseRef(schema.GroupKind{Group: fleet.Group, Kind: kind}, name); owner != ref && isValid(owner) {
		return owner
	}
	return Ref{}
}

// sumTime covers a Bundle's wake, Fleet's answer, and the three seconds after which Fleet sums up the GitRepo.
const sumTime = 4500 * time.Millisecond

// expectSum puts off an owner's wake for a stall until after its Bundle has been stored. Fleet then sums the owner up
// by itself, and a wake would only store it once more.
func (w *Waker) expectSum(owner Ref, bundleStored time.Time) {
	if owner != (Ref{}) {
		w.ensureInfo(owner).sumExpectedBy = bundleStored.Add(sumTime)
	}
}

// onBundleDeferred also names the owner in the checkpoint. It is likely to be deferred soon, and one write of the
// checkpoint can take both names.
func (w *Waker) onBundleDeferred(owner Ref, now time.Time) {
	if owner != (Ref{}) {
		w.retain(owner, w.ensureEntry(owner), now, now.Add(w.retention()))
		w.expectSum(owner, w.stallTime(owner, now))
	}
}

// answerTime is how long Fleet has to answer a Bundle's wake. It is a part of what budget.maxDelay leaves after the
// hold.
func (w *Waker) answerTime(ref Ref) time.Duration {
	limits := w.limits(ref)
	return (limits.MaxDelay - limits.Hold()) / 4
}

// wakeOwner follows a Bundle's wake that Fleet answered with no write. The Bundle's true counts have then gone back to
// the stored ones, and its owner may still show the counts that were true in between.
//
// One sum by the owner covers all of its Bundles, so its wake need not come sooner than one hold after the last sum,
// unless the owner has stalled.
func (w *Waker) wakeOwner(bundle *entry, now time.Time) {
	if bundle.owner == (Ref{}) {
		return
	}
	owner, limits := w.ensureEntry(bundle.owner), w.limits(bundle.owner)
	times := owner.wakeTimes
	times.deadline = later(bundle.deadline, owner.summedAt.Add(limits.Hold()))
	if !owner.isBehind() {
		// What its budgets have left is not known, and a wake whose answer is deferred stores the owner for nothing.
		times.affordable = times.deadline
	}
	w.markBehind(bundle.owner, 0, now, times)
}

// expectCopy follows the late store of a Bundle's Ready message. A GitRepo copies that from the stored Bundle, and the
// copy must not be held for a second time. It gets the Bundle's deadline.
func (w *Waker) expectCopy(owner Ref, deadline time.Time) {
	if owner == (Ref{}) {
		return
	}
	if info := w.ensureInfo(owner); info.copyBy.IsZero() || deadline.Before(info.copyBy) {
		info.copyBy = deadline
	}
}

// mayBeCopy reports whether an owner's write may be such a copy.
func (info *objectInfo) mayBeCopy(s summaryWrite) bool { return s.newMessage && !info.copyBy.IsZero() }
