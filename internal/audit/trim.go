package audit

import (
	"cmp"
	"slices"

	"github.com/bundleguard/bundleguard/internal/fleet"
)

// Trim returns at most n of the records, each once and oldest first. Those that go are the oldest of whichever rule and
// source has the most, so a writer that retries without end, or a Bundle that is refused on every cluster, displaces
// only its own.
func Trim(records []Record, n int) (left []Record, dropped int) {
	type source struct{ rule, owner string }
	type ranked struct {
		*Record
		// newer is how many newer records its source has.
		newer int
	}
	all := Distinct(records)
	var order []ranked
	counts := map[source]int{}
	for i := range slices.Backward(all) {
		r := &all[i]
		from := source{rule: string(r.Rule)}
		switch {
		case r.isPauseOrMode():
		case r.Kind != "" && !fleet.IsOwn(r.Kind):
			from.owner = r.Kind // Another controller can make any number of names.
		default:
			from.owner = cmp.Or(r.Bundle, r.Namespace+"/"+r.Name)
		}
		order = append(order, ranked{r, counts[from]})
		counts[from]++
	}
	// One GitRepo can have any number of Bundles, so pauses and changes of mode get some room before all of those.
	const reserved = 20
	rank := func(r ranked) int {
		if !r.isPauseOrMode() {
			return r.newer
		}
		return r.newer - reserved
	}
	slices.SortStableFunc(order, func(a, b ranked) int { return rank(a) - rank(b) })
	for _, r := range order[:min(n, len(order))] {
		left = append(left, *r.Record)
	}
	slices.Reverse(left)
	return Distinct(left), len(all) - len(left)
}

// Distinct sorts records by time, and drops the later copies of each. It works in place.
func Distinct(records []Record) []Record {
	slices.SortStableFunc(records, func(a, b Record) int { return a.Time.Compare(b.Time) })
	seen := make(map[Identity]bool, len(records))
	return slices.DeleteFunc(records, func(r Record) bool {
		repeated := seen[r.Identity()]
		seen[r.Identity()] = true
		return repeated
	})
}
