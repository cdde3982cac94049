package admission

import (
	"bytes"
	"fmt"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/printers"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// The checks in this file apply the limits that an entry of kinds in the config sets.

// IsArmed reports whether etcd is full enough for an entry's limits. A size or quota that is not known arms nothing.
func (e *Engine) IsArmed(settings config.Settings) bool {
	return settings.Above == 0 || e.EtcdFullness != nil && e.EtcdFullness() >= settings.Above
}

// limitsApply reports whether a declared kind's limits may refuse the write, or charge it.
func (w *write) limitsApply() bool {
	if !w.Kind.Declared || w.Class == dedupe.Identical || fleet.ExemptFromCaps(w.Request.User) {
		return false
	}
	// Without its finalizers and owners, an object cannot be deleted, adopted or collected.
	stored, after := w.Request.Stored, w.effective()
	differs := func(field string) bool { return !bytes.Equal(stored.Metadata(field), after.Metadata(field)) }
	if stored != nil && (differs("finalizers") || differs("ownerReferences")) {
		return false
	}
	return w.engine.IsArmed(w.settings)
}

// limitDeclaredSize refuses a write that leaves an object over its kind's limit, and larger than it was.
func limitDeclaredSize(w *write) *verdict {
	if !w.Kind.SizeLimited() || w.Size <= w.SizeLimit || !w.limitsApply() {
		return nil
	}
	stored, after := w.Request.Stored, w.effective()
	// The API server's own counters gain a digit now and then.
	growth := w.Size - w.OldSize - int64(counterDigits(after)-counterDigits(stored))
	if stored != nil && growth <= 0 {
		return nil
	}
	path, value := largestField(after, w.status())
	size := len(value)
	if w.isConfigMap() && !rawjson.IsObject(value) {
		size = len(rawjson.String(value))
	}
	const refusal = "%s is %s (%d bytes), over the limit of %s (%d bytes). Its largest field is %.200q (%s). " +
		"It may shrink or be deleted; to let it grow, " +
		"raise size.limit in the entry for %s under kinds in bundleguard's config"
	return refuseForSize(fmt.Sprintf(refusal, w.Object, printers.Bytes(w.Size), w.Size,
		printers.Bytes(w.SizeLimit), w.SizeLimit, path, printers.Bytes(min(int64(size), w.Size)), w.Kind))
}

func counterDigits(doc *dedupe.Document) int {
	return len(doc.Metadata("generation")) + len(doc.Metadata("resourceVersion"))
}

// limitCreates refuses the new objects that are beyond their kind's budget.
func limitCreates(w *write) *verdict {
	limits, selector := w.settings.Creates, w.settings.CreateSelector
	if w.Request.Stored != nil || limits.Bytes == 0 || !w.limitsApply() {
		return nil
	}
	if selector != nil && !selector.Matches(labelsOf(w.Request.Incoming)) {
		return nil
	}
	var name string
	if !rawjson.IsEmpty(w.Request.Incoming.Metadata("name")) {
		name = w.Object.Namespace + "/" + w.Object.Name
	}
	allowed := w.engine.Ledger.AllowCreate(w.Object.Kind, name, w.ledgerWrite, limits)
	if allowed {
		return nil
	}
	which := "new objects of kind " + w.Kind.String()
	if selector != nil {
		which += " with the labels " + selector.String()
	}
	return throttle(RuleCreateBudget, beyondBudget(which, limits, RuleCreateBudget)+
		"Try again later, or raise creates in that kind's entry under kinds in bundleguard's config")
}

// limitUpdates refuses the updates that are beyond their kind's budget. Noise has a limit of its own in refresh.
func limitUpdates(w *write) *verdict {
	limits, refresh := w.settings.Updates, w.settings.Refresh
	if w.Request.Stored == nil || limits.Bytes == 0 || w.Rule == RuleRefresh || !w.limitsApply() {
		return nil
	}
	allowed := w.engine.Ledger.AllowUpdate(w.Object.Kind, w.Request.User, w.ledgerWrite, limits, refresh)
	if allowed {
		return nil
	}
	return throttle(RuleUpdateBudget, beyondBudget("updates of kind "+w.Kind.String(), limits, RuleUpdateBudget)+
		fmt.Sprintf("Each writer may still update %s once in %s, so a retry will be stored. ", w.Object, refresh)+
		"To allow more, raise updates in that kind's entry under kinds in bundleguard's config")
}

func beyondBudget(what string, limits budget.KindBudget, rule Rule) string {
	return fmt.Sprintf("%s are beyond their budget of %s and %s a second (rule %s). ",
		what, printers.Bytes(limits.Bytes), printers.Bytes(limits.BytesPerSecond), rule)
}
