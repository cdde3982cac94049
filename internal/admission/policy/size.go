package policy

import (
	"bytes"
	"net/http"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/admission/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

// The rules by which an object passes over size.limit on purpose.
const (
	// RuleSizeException is a write that an entry of size.exceptions lets through.
	RuleSizeException Rule = "size-exception"
	// RuleSizeMoved is a new Bundle that may stand in for an oversized one, which its GitRepo's job has just deleted.
	RuleSizeMoved Rule = "size-moved"
)

// NearEtcdLimit reports whether an object of so many bytes, with its status, nears etcd's request limit. Past that, a
// write fails with an error that names no cause.
func NearEtcdLimit(bytes int64, settings config.Settings) bool {
	const margin = 136 << 10
	return bytes >= settings.EtcdLimit-margin
}

// OverEtcdLimit reports whether etcd refuses an object of so many bytes.
func OverEtcdLimit(bytes int64, settings config.Settings) bool {
	// The request holds the key once more, in its condition, and a header.
	const requestOverhead = 256
	return bytes+requestOverhead > settings.EtcdLimit
}

// warnNearEtcdLimit warns of a write that passes and nears etcd's request limit.
func warnNearEtcdLimit(d *Decision, settings config.Settings) {
	if d.Action != Pass || d.StoredBytes == 0 || !NearEtcdLimit(d.StoredBytes, settings) {
		return
	}
	d.tell(nearEtcdLimit(d, settings))
	// An override must stay on record as one.
	if d.Rule != RuleSizeException && d.Rule != RuleSizeMoved {
		d.Rule = RuleEtcdLimit
	}
}

// judgeSize refuses the write that takes an object over the limit, and warns of a large one.
func (e *Engine) judgeSize(d *Decision, settings config.Settings) {
	if !d.Kind.SizeLimit {
		return
	}
	if d.Size <= d.SizeLimit {
		if d.Size >= settings.SizeWarn {
			d.warn(RuleSizeWarning, gettingLarge(d, settings))
		}
		return
	}

	// An exception's limit takes the place of size.limit, so the object cannot go on to grow past it.
	exception := e.Config().Exceptions.For(d.Object, labelsOf(d.Request.Incoming), d.Time)
	if exception != nil && !exception.Ended(d.Time) {
		d.SizeLimit = max(d.SizeLimit, exception.Limit)
	}
	switch {
	case d.Size <= d.SizeLimit:
		d.warn(RuleSizeException, passesByException(d, settings, exception))
	case !mayRefuseForSize(d):
		d.warn(RuleSizeWarning, gettingLarge(d, settings))
	case e.mayHaveMoved(d):
		d.warn(RuleSizeMoved, passesAsMoved(d))
	default:
		d.reject(RuleSizeLimit, http.StatusRequestEntityTooLarge, tooLarge(d, settings, exception))
	}
}

// mayRefuseForSize reports whether a write that leaves the object over the limit is the one that takes it there.
func mayRefuseForSize(d *Decision) bool {
	stored, incoming := d.Request.Stored, d.Request.Incoming
	before, after := payload(stored), payload(incoming)
	switch {
	case fleet.ExemptFromSizeLimit(d.Request.User, d.Object):
		return false
	case stored == nil:
		return true
	case d.Kind.ProtectUpdates:
		// It is spared whoever writes it, since a mistake about who Fleet is could uninstall a workload.
		return false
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
