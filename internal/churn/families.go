package churn

import (
	"cmp"
	"slices"

	"github.com/bundleguard/bundleguard/internal/aggregate"
	"github.com/bundleguard/bundleguard/internal/cause"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

const (
	// leastFamily is the fewest objects that are worth summing up, and maxFamilies how many such sums an answer holds.
	leastFamily = 5
	maxFamilies = 100
)

// Family sums objects that one writer makes from one template.
type Family struct {
	cause.Family
	Objects int `json:"objects"`
	Created int `json:"created"`
	// Deleted is left to the source, since a guard sees no deletes.
	Deleted int `json:"deleted"`
	// Owner is that of one of them, and ManyOwners means that not all have the same.
	Owner      string `json:"owner,omitempty"`
	ManyOwners bool   `json:"manyOwners,omitempty"`
	Totals
	Rates
}

// families sums by family. Beyond its bound, the smallest are folded into the zero Family, which no answer shows.
type families struct {
	*aggregate.Sums[cause.Family, Family]
}

func newFamilies() families {
	key := func(f Family) cause.Family { return f.Family }
	unnamed := func(Family) Family { return Family{} }
	return families{aggregate.NewSums(key, addFamily).Bounded(maxGroups, largestFamilyFirst, unnamed)}
}

func (f families) addEntry(e *entry, totals Totals, rates Rates) {
	name, belongs := cause.FamilyOf(fleet.Object{Kind: e.kind, Namespace: e.namespace, Name: e.name, Bundle: e.bundle})
	if !belongs {
		return
	}
	share := Family{Family: name, Objects: 1, Owner: e.owner, Totals: totals, Rates: rates}
	if e.created {
		share.Created = 1
	}
	f.Add(share)
}

func addFamily(sum *Family, share Family) {
	sum.Objects += share.Objects
	sum.Created += share.Created
	sum.ManyOwners = sum.ManyOwners || share.ManyOwners || sum.Owner != share.Owner
	sum.Add(share.Totals)
	sum.addRates(share.Rates)
}

func largestFamilyFirst(a, b Family) int {
	if a.WrittenBytes != b.WrittenBytes {
		return cmp.Compare(b.WrittenBytes, a.WrittenBytes)
	}
	return cmp.Compare(a.Kind+a.Namespace+a.Names+a.Bundle, b.Kind+b.Namespace+b.Names+b.Bundle)
}

func (f families) largest() []Family {
	large := slices.DeleteFunc(f.Values(), func(sum Family) bool { return sum.Objects < leastFamily })
	return aggregate.Highest(large, maxFamilies, largestFamilyFirst)
}
