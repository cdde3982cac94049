package dedupe

import (
	"bytes"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// Difference is one place at which two objects differ. A path with [] has one for each entry of the list that differs.
type Difference struct {
	// Before and After are the JSON at that place, or nil for a side that lacks it. They point into the documents, and
	// may be secret. For an opaque field they are its whole value.
	Before, After []byte
	// Entry tells the entries of lists apart. It is the same for the same position, and zero outside any list.
	Entry uint64
	// ReorderedList is the path of a list, at or around the place, whose entries changed places and are otherwise the
	// same but for their digits, as conditions with new times are. Before and After may then be of different entries.
	ReorderedList string
}

// maxDifferences bounds the memory that Diff takes, to about 2 MB.
const maxDifferences = 16 << 10

// Diff is Classify that also returns the differences at each of the result's Paths, in the same order. It returns no
// more than the first 16,384 in all.
func Diff(stored, incoming *Document, scope Scope, rules *Rules) (Result, [][]Difference) {
	return classify(stored, incoming, scope, rules, maxDifferences)
}

// isReordered reports whether some entries of a list changed places, and none changed in more than its digits.
func isReordered(a, b []rawjson.Entry) bool {
	if len(a) != len(b) {
		return false
	}
	var before, after [][]byte
	var sizeBefore, sizeAfter int
	for i := range a {
		if !bytes.Equal(a[i].Value, b[i].Value) {
			before, after = append(before, a[i].Value), append(after, b[i].Value)
			sizeBefore, sizeAfter = sizeBefore+len(a[i].Value), sizeAfter+len(b[i].Value)
		}
	}
	// Matching entries but for their digits takes quadratic time, so a long list must match exactly.
	const maxMatched = 16 << 10
	switch {
	case len(before) < 2:
		return false
	case sizeBefore == sizeAfter && hashInAnyOrder(before) == hashInAnyOrder(after):
		return true
	case sizeBefore > maxMatched:
		return false
	}
	moved := false
	for _, entry := range before {
		i := slices.IndexFunc(after, func(other []byte) bool { return rawjson.EqualButDigits(entry, other) })
		if i < 0 {
			return false
		}
		after, moved = slices.Delete(after, i, i+1), moved || i > 0
	}
	return moved
}

func hashInAnyOrder(values [][]byte) (sum uint64) {
	for _, value := range values {
		sum += xxhash.Sum64(value)
	}
	return sum
}
