package admission

import (
	"bytes"
	"fmt"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/printers"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// capSize refuses a write that leaves an object of a declared kind over its limit, and larger than it was.
func capSize(w *write) *verdict {
	if !w.Kind.Declared || !w.may(fleet.Refuse) || w.Size <= w.SizeLimit || fleet.ExemptFromCaps(w.Request.User) {
		return nil
	}
	stored, after := w.Request.Stored, w.effective()
	// The API server's own counters gain a digit now and then.
	growth := w.Size - w.OldSize - int64(counterDigits(after)-counterDigits(stored))
	if stored != nil && (growth <= 0 || !bytes.Equal(stored.Metadata("finalizers"), after.Metadata("finalizers"))) {
		return nil
	}
	path, size := largestField(after, w.status())
	return refuseForSize(fmt.Sprintf("%s is %s (%d bytes), over the limit of %s (%d bytes). "+
		"Its largest field is %.200q (%s). "+
		"It may shrink or be deleted; to let it grow, raise size.limit in the entry for %s under kinds in "+
		"bundleguard's config",
		w.Object, printers.Bytes(w.Size), w.Size, printers.Bytes(w.SizeLimit), w.SizeLimit, path,
		printers.Bytes(int64(size)), w.Kind))
}

func counterDigits(doc *dedupe.Document) int {
	return len(doc.Metadata("generation")) + len(doc.Metadata("resourceVersion"))
}

// capCreates refuses new objects of a kind beyond its budget.
func capCreates(w *write) *verdict {
	if w.Request.Stored != nil || !w.may(fleet.Throttle) || fleet.ExemptFromCaps(w.Request.User) {
		return nil
	}
	limits := w.settings.Creates
	allowed := w.engine.Ledger.AllowCreate(w.Object.Kind, w.ledgerWrite, limits)
	if allowed {
		return nil
	}
	return throttle(RuleCreateBudget, fmt.Sprintf("new objects of kind %s are beyond their budget of %s and %s a "+
		"second (rule %s). "+
		"Try again later, or raise creates in that kind's entry under kinds in bundleguard's config",
		w.Kind, printers.Bytes(limits.Bytes), printers.Bytes(limits.BytesPerSecond), RuleCreateBudget))
}

// largestField returns the path of an object's largest field, and goes on into any that holds more than half of its
// parent.
func largestField(doc *dedupe.Document, status []byte) (path string, size int) {
	var value []byte
	for key, field := range rawjson.All(doc.Text()) {
		if name := string(key); name != "status" && name != "metadata" && len(field) > len(value) {
			path, value = name, field
		}
	}
	for key, field := range map[string][]byte{"status": status, "metadata.annotations": doc.Metadata("annotations")} {
		if len(field) > len(value) {
			path, value = key, field
		}
	}
	const deepest = 8
	for key, depth := path, 0; rawjson.IsObject(value) && !fleet.HoldsValues("", key) && depth < deepest; depth++ {
		name, inner := largestMember(value)
		if 2*len(inner) <= len(value) {
			break
		}
		key, path, value = name, path+"."+name, inner
	}
	return path, len(value)
}

func largestMember(object []byte) (name string, value []byte) {
	for key, member := range rawjson.All(object) {
		if len(member) > len(value) {
			name, value = string(key), member
		}
	}
	return name, value
}
