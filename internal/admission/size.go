package admission

import (
	"bytes"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

// The rules by which an object passes over size.limit on purpose.
const (
	// RuleSizeException is a write that an entry of size.exceptions lets through.
	RuleSizeException Rule = "size-exception"
	// RuleSizeMoved is a write whose refusal could leave the workload of a deleted Bundle uninstalled.
	RuleSizeMoved Rule = "size-moved"
)

// limitSize refuses the write that takes an object over size.limit, and warns of a large one.
func limitSize(w *write) *verdict {
	switch {
	case !w.Kind.SizeLimited() || w.Kind.Declared || w.scope == dedupe.Status:
		return nil
	case w.Size > w.SizeLimit:
		return w.overLimit()
	case w.Size >= w.settings.SizeWarn:
		return warn(RuleSizeWarning, gettingLarge(w.Decision, w.settings))
	}
	return nil
}

func (w *write) overLimit() *verdict {
	// An exception's limit takes the place of size.limit, so the object cannot go on to grow past it.
	exception := w.config.Exceptions.For(w.Object, labelsOf(w.Request.Incoming), w.Time)
	if exception != nil && !exception.Ended(w.Time) {
		w.SizeLimit = max(w.SizeLimit, exception.Limit)
	}
	switch {
	case w.Size <= w.SizeLimit:
		return warn(RuleSizeException, passesByException(w.Decision, w.settings, exception))
	case !w.may(fleet.Refuse) || !crossesLimit(w.Decision):
		return warn(RuleSizeWarning, gettingLarge(w.Decision, w.settings))
	}
	// Where etcd would refuse the write anyway, the guard's message at least names the cause.
	if why := w.whyItMayHaveMoved(); why != "" && !w.tooLargeForEtcd() {
		return warn(RuleSizeMoved, passesAsMoved(w.Decision, why))
	}
	return refuseForSize(tooLarge(w.Decision, w.settings, exception))
}

// crossesLimit reports whether a write that leaves the object over the limit is the one that takes it there.
func crossesLimit(d *Decision) bool {
	stored, incoming := d.Request.Stored, d.Request.Incoming
	before, after := payload(stored), payload(incoming)
	switch {
	case fleet.ExemptFromSizeLimit(d.Request.User, d.Object):
		return false
	case stored == nil:
		return true
	case before > d.SizeLimit:
		// It must stay free to shrink in steps.
		return false
	case after <= before:
		// Fleet's commit label and finalizer must pass even when their few bytes cross the limit.
		return false
	default:
		// A controller that adds or removes its finalizer may also spell out a few empty fields.
		return after > d.SizeLimit || bytes.Equal(stored.Metadata("finalizers"), incoming.Metadata("finalizers"))
	}
}

// payload is an object's size without its labels and finalizers.
func payload(doc *dedupe.Document) int64 {
	size := doc.Size()
	for _, key := range [...]string{"labels", "finalizers"} {
		if value := doc.Metadata(key); value != nil {
			size -= len(`"":,`) + len(key) + len(value)
		}
	}
	return int64(size)
}
