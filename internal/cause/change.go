package cause

import (
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// change is what one write did to one path. In a list, that covers every entry that differs.
type change struct {
	path string
	// hasValues is false for a path whose values were not looked at. The fields below are then all zero.
	hasValues bool
	// before and after are the values in the last entry that differs, and from and to are hashes of those in all.
	before, after []byte
	from, to      uint64
	growth        int
	// timestamp means that only times differ, also if they stand inside a text.
	timestamp bool
	// reordered means that the values only moved, because the list at list changed its order.
	reordered bool
	list      string
	// types sums up all the entries.
	types ChangeType

	// returns is how many times in a row the field has now gone back to an earlier value, and undoes means that another
	// writer had changed it last.
	returns uint8
	undoes  bool
}

// readChanges sums up the differences at each of the write's paths.
func (w *Write) readChanges() {
	// The class says enough about the guard's most frequent writes, whose writers wait for this.
	classSuffices := w.Class == dedupe.Progress || w.Class == dedupe.Resample && w.Object.Kind != fleet.BundleDeployment
	w.changes = make([]change, len(w.Paths))
	for i, path := range w.Paths {
		w.changes[i].path = path
		if i < len(w.Differences) && (!classSuffices || path == "status.resourceKey") {
			w.readChange(&w.changes[i], w.Differences[i])
		}
	}
}

func (w *Write) readChange(c *change, differences []dedupe.Difference) {
	isFile := w.Object.Kind == fleet.Bundle && strings.HasPrefix(c.path, "spec.resources")
	edits, list := withoutMoves(c.path, differences)
	if len(edits) == 0 && list != "" && !isFile {
		last := differences[len(differences)-1]
		c.hasValues, c.before, c.after = true, last.Before, last.After
		c.reordered, c.list, c.types = true, list, Order
		return
	}
	if isFile {
		edits = differences
	}
	c.hasValues, c.timestamp = len(edits) > 0, len(edits) > 0 && !isFile
	for _, d := range edits {
		from, to := hashPair(d.Before, d.After)
		c.from, c.to = c.from+from*(2*d.Entry+1), c.to+to*(2*d.Entry+1)
		c.before, c.after = d.Before, d.After
		c.growth += len(d.After) - len(d.Before)
		c.timestamp = c.timestamp && onlyTimesDiffer(c.path, d.Before, d.After, w.Time)
		if !fleet.IsOwn(w.Object.Kind) { // Only the printed rules read the type, and none is for Fleet's kinds.
			c.types |= typeOfChange(c.path, d.Before, d.After, w.Time)
		}
	}
}

// withoutMoves leaves out the differences that come only from a new order of a list, and names that list. A value that
// moved and also changed in its digits is paired with what it became.
func withoutMoves(path string, differences []dedupe.Difference) (edits []dedupe.Difference, list string) {
	if !slices.ContainsFunc(differences, func(d dedupe.Difference) bool { return d.ReorderedList != "" }) {
		return differences, ""
	}
	var moved []dedupe.Difference
	// surplus counts how much more often each value stands in the list after the write than before it.
	surplus := map[string]int{}
	for _, d := range differences {
		switch d.ReorderedList {
		case "":
			edits = append(edits, d)
		case path:
			list = path
		default:
			list, moved = d.ReorderedList, append(moved, d)
			surplus[string(d.Before)]--
			surplus[string(d.After)]++
		}
	}
	for _, from := range moved {
		for i := 0; i < len(moved) && surplus[string(from.Before)] < 0; i++ {
			after := moved[i].After
			if surplus[string(after)] > 0 && rawjson.EqualButDigits(from.Before, after) {
				surplus[string(from.Before)]++
				surplus[string(after)]--
				edits = append(edits, dedupe.Difference{Before: from.Before, After: after, Entry: from.Entry})
			}
		}
	}
	return edits, list
}

// hashPair hashes two values, so that a value that comes back can be told from a new one. Of a large value it takes
// only the length, and the page in which the two first differ.
func hashPair(before, after []byte) (from, to uint64) {
	const page, hashedWhole = 4 << 10, 64 << 10
	if max(len(before), len(after)) <= hashedWhole {
		return xxhash.Sum64(before), xxhash.Sum64(after)
	}
	start := rawjson.CommonPrefix(before, after) / page * page
	hash := func(value []byte) uint64 {
		return xxhash.Sum64(value[start:min(start+page, len(value))]) * uint64(2*len(value)+1)
	}
	return hash(before), hash(after)
}
