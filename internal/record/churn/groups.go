package churn

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

const (
	// Others names the writes whose writer lost its place in an object's record, and the groups beyond maxGroups.
	Others = "(others)"
	// maxGroups bounds the memory of one query, to about 2 MB.
	maxGroups = 4 * MaxLimit
)

type groups map[string]*Group

func (g groups) add(share Group) {
	if g[share.Name] == nil && len(g) >= maxGroups {
		share.Name = Others
	}
	sum := g[share.Name]
	if sum == nil {
		sum = &Group{Name: share.Name}
		g[share.Name] = sum
	}
	sum.Objects += share.Objects
	sum.Writes += share.Writes
	sum.WrittenBytes += share.WrittenBytes
	sum.SavedBytes += share.SavedBytes
	sum.WrittenRate += share.WrittenRate
}

func (g groups) addObject(name string, totals Totals, rates Rates) {
	g.add(Group{name, 1, totals.Writes, totals.WrittenBytes, totals.Saved(), rates.WrittenRate})
}

// addShares divides an object among its writers. Each gets of its rate the share that it has of its bytes.
func (g groups) addShares(r *record, totals Totals, rates Rates) {
	add := func(name string, writes, written, saved int64) {
		g.add(Group{name, 1, writes, written, saved, rates.WrittenRate * float64(written) / float64(max(1, totals.WrittenBytes))})
	}
	writes, written, saved := totals.Writes, totals.WrittenBytes, totals.Saved()
	for _, tally := range r.writers {
		add(tally.writer.Value(), int64(tally.writes), tally.written, tally.saved)
		writes, written, saved = writes-int64(tally.writes), written-tally.written, saved-tally.saved
	}
	if writes > 0 {
		add(Others, writes, written, saved)
	}
}

// ranked orders the groups as the query says. A group has neither a size nor stored bytes, so those go by written bytes.
func (g groups) ranked(q Query) []Group {
	score := func(group *Group) float64 {
		totals := Totals{Writes: group.Writes, WrittenBytes: group.WrittenBytes, AvoidedBytes: group.SavedBytes}
		return q.Order.score(totals, Rates{WrittenRate: group.WrittenRate}, 0)
	}
	sorted := slices.SortedFunc(maps.Values(g), func(a, b *Group) int {
		return cmp.Or(cmp.Compare(score(b), score(a)), cmp.Compare(b.WrittenBytes, a.WrittenBytes), strings.Compare(a.Name, b.Name))
	})
	ranked := make([]Group, min(len(sorted), cmp.Or(q.Limit, MaxLimit)))
	for i := range ranked {
		ranked[i] = *sorted[i]
	}
	return ranked
}
