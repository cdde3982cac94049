package churn

import (
	"cmp"
	"slices"

	"github.com/bundleguard/bundleguard/internal/cause"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

const (
	// leastFamily is the fewest objects that are worth summing up, and maxFamilies how many such sums a snapshot holds.
	leastFamily = 5
	maxFamilies = 100
)

// Family sums objects that one writer stamps out.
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

type families map[cause.Family]*Family

func (f families) addRecord(r *record, totals Totals, rates Rates) {
	name, belongs := cause.FamilyOf(fleet.Object{Kind: r.kind, Namespace: r.namespace, Name: r.name, Bundle: r.bundle})
	if !belongs {
		return
	}
	share := Family{Family: name, Objects: 1, Owner: r.owner, Totals: totals, Rates: rates}
	if r.created {
		share.Created = 1
	}
	f.add(share)
}

func (f families) add(share Family) {
	if sum := f[share.Family]; sum != nil {
		sum.Objects, sum.Created = sum.Objects+share.Objects, sum.Created+share.Created
		sum.ManyOwners = sum.ManyOwners || share.ManyOwners || sum.Owner != share.Owner
		sum.Add(share.Totals)
		sum.addRates(share.Rates)
	} else if len(f) < maxGroups {
		f[share.Family] = new(share)
	}
}

func (f families) largest() (sums []Family) {
	for _, sum := range f {
		if sum.Objects >= leastFamily {
			sums = append(sums, *sum)
		}
	}
	slices.SortFunc(sums, func(a, b Family) int {
		return cmp.Or(cmp.Compare(b.WrittenBytes, a.WrittenBytes),
			cmp.Compare(a.Kind+a.Namespace+a.Names+a.Bundle, b.Kind+b.Namespace+b.Names+b.Bundle))
	})
	return sums[:min(len(sums), maxFamilies)]
}
