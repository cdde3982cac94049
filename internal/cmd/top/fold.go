package top

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bundleguard/bundleguard/internal/cause"
	"github.com/bundleguard/bundleguard/internal/churn"
)

const (
	// leastByName is the fewest objects that are folded for their names alone.
	leastByName = 10
	// standsOut is how many times its family's average an object must have written to keep a row of its own.
	standsOut = 3
)

// fold puts one row in the place of each family's members. Those that stand out keep their own: by their bytes, or by a
// cause that most of the others lack.
func fold(entries []Entry, families []churn.Family, order churn.Order) []Entry {
	members := map[cause.Family][]Entry{}
	for _, family := range families {
		if family.Bundle != "" || family.Objects >= leastByName {
			members[family.Family] = nil
		}
	}
	var rows []Entry
	for _, e := range entries {
		family, belongs := cause.FamilyOf(e.Identity())
		if _, folds := members[family]; belongs && folds {
			members[family] = append(members[family], e)
		} else {
			rows = append(rows, e)
		}
	}
	for _, family := range families {
		if known, folds := members[family.Family]; folds {
			rows = append(rows, foldFamily(family, known)...)
		}
	}
	slices.SortStableFunc(rows, func(a, b Entry) int { return order.Compare(&a.Object, &b.Object) })
	return rows
}

// foldFamily is given the members that rank high enough to be known, which may be none.
func foldFamily(family churn.Family, members []Entry) (rows []Entry) {
	causes, usual := map[string]int{}, cause.Unknown
	for _, e := range members {
		causes[e.Cause.ID]++
		if 2*causes[e.Cause.ID] > family.Objects ||
			len(members) < family.Objects && 2*causes[e.Cause.ID] > len(members) {
			usual = e.Cause.ID
		}
	}
	var typical *Entry
	average := family.WrittenBytes / int64(family.Objects)
	totals, rates, count := family.Totals, family.Rates, family.Objects
	for i, e := range members {
		if e.WrittenBytes <= standsOut*average && (e.Cause.ID == usual || e.Cause.ID == cause.Unknown) {
			if typical == nil || typical.Cause.ID != usual {
				typical = &members[i]
			}
			continue
		}
		rows, count = append(rows, e), count-1
		totals.Subtract(e.Totals)
		rates.SubtractRates(e.Rates)
	}
	if count < 2 {
		return members
	}

	sum := Entry{Diagnosis: cause.Diagnosis{Cause: cause.None}}
	if typical != nil {
		sum = *typical
	}
	_, bundle, _ := strings.Cut(family.Bundle, "/")
	sum.Kind, sum.Namespace, sum.Name, sum.Bundle = family.Kind, family.Namespace, cmp.Or(family.Names, bundle),
		family.Bundle
	sum.Totals, sum.Rates, sum.Folded, sum.Cluster = totals, rates, count, ""
	shared := family.Diagnose(family.Created, family.Deleted, family.ManyOwners)
	if shared.Known() && !sum.Cause.Known() {
		if family.Owner != "" && !family.ManyOwners {
			shared.Evidence += " All are owned by " + strings.Replace(family.Owner, "/", " ", 1) + "."
		}
		sum.Cause, sum.MainPath, sum.Writer = shared, "", cmp.Or(sum.Creator(), sum.Writer)
	}
	return append(rows, sum)
}
