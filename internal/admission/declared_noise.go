package admission

import (
	"strconv"

	"github.com/bundleguard/bundleguard/internal/fleet"
)

// absorbDeclaredNoise absorbs a declared kind's noise, but leaves enough of it to keep a heartbeat alive. What it
// leaves must still keep to the size limit.
func absorbDeclaredNoise(w *write) *verdict {
	// Who owns which field decides what a later server-side apply removes, so that is no noise.
	if !w.Kind.Declared || !w.may(fleet.Absorb) || ownersDiffer(w.Request.Stored, w.Request.Incoming) {
		return nil
	}
	allowed := w.engine.Ledger.AllowNoise(w.ledgerWrite, w.changedFields(), w.settings.Refresh)
	if !allowed {
		return absorb(RuleNoop)
	}
	w.Rule = RuleRefresh
	return nil
}

// changedFields returns the paths that differ. One in a list comes once for each of the first entries that differ,
// since each entry may be patched by itself.
func (w *write) changedFields() (fields []string) {
	const maxEntries = 32
	for i, path := range w.Paths {
		differences := w.Differences[i]
		if len(differences) == 0 {
			fields = append(fields, path)
		}
		for _, difference := range differences[:min(len(differences), maxEntries)] {
			fields = append(fields, path+" "+strconv.FormatUint(difference.Entry, 10))
		}
	}
	return fields
}
