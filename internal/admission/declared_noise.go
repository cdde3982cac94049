package admission

import (
	"bytes"
	"iter"
	"strconv"
	"strings"

	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/rawjson"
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

// changedFields returns the paths that differ. One in a list comes once for each entry that differs, with that entry's
// position, since each entry may be patched by itself.
func (w *write) changedFields() (fields []string) {
	for _, path := range w.Paths {
		var positions []int
		if list, _, isInList := strings.Cut(path, "[]"); isInList {
			keys := strings.Split(list, ".")
			stored, incoming := w.Request.Stored.Text(), w.Request.Incoming.Text()
			positions = differingEntries(rawjson.Get(stored, keys...), rawjson.Get(incoming, keys...))
		}
		if len(positions) == 0 {
			fields = append(fields, path)
		}
		for _, position := range positions {
			fields = append(fields, path+" "+strconv.Itoa(position))
		}
	}
	return fields
}

// differingEntries returns the first few positions at which two JSON arrays both have an entry, and differ.
func differingEntries(a, b []byte) (positions []int) {
	const limit = 32
	nextOfB, stop := iter.Pull2(rawjson.All(b))
	defer stop()
	position := 0
	for _, entry := range rawjson.All(a) {
		_, other, found := nextOfB()
		if !found || len(positions) == limit {
			break
		}
		if !bytes.Equal(entry, other) {
			positions = append(positions, position)
		}
		position++
	}
	return positions
}
