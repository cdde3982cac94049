package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/bundleguard/bundleguard/internal/cause"
	"github.com/bundleguard/bundleguard/internal/cmd/coverage"
	"github.com/bundleguard/bundleguard/internal/cmd/source"
	"github.com/bundleguard/bundleguard/internal/printers"
)

const (
	// harmlessPileRate is cause.HarmlessRate for objects that are never deleted, which compaction does not free. At
	// this many bytes a second they take over three weeks to fill 2 GiB.
	harmlessPileRate = 1 << 10
	minCreateRate    = 256
	// nearlyFull is the above of a budget that cannot tell the flood from wanted objects.
	nearlyFull = "70%"
)

// offerCreates gives a flood of new objects a budget. A budget for the whole kind would starve its healthy creates, so
// it holds only for a label that marks the flood, or else only once etcd is nearly full.
func (k *kindAdvice) offerCreates(answer *source.Answer) {
	floodCause := k.group.Flood()
	if !floodCause.Known() {
		return
	}
	harmless := float64(cause.HarmlessRate)
	if floodCause.ID == cause.PileUp {
		harmless = harmlessPileRate
	}
	if k.createRate < harmless {
		k.noCreates = fmt.Sprintf("the kind's new objects store %s, which is no threat to etcd",
			printers.PerMinute(k.createRate))
		return
	}
	flood := findFlood(k.objects)
	// A recorded trace has filler in place of label values.
	selector := flood.selector(answer.Coverage.Source != coverage.Trace)
	if selector == "" && answer.NoQuota {
		k.noCreates = "the new objects share no label that sets them apart from wanted ones, " +
			"and with no etcd.quota a budget cannot wait until the datastore is nearly full"
		return
	}

	budget, budgetRate := budgetFor(k.createRate, minCreateRate)
	k.Creates.ByteBudget, k.Creates.Selector = budget, selector
	saving := "New objects add " + printers.PerMinute(k.createRate) + "."
	if flood.owner != "" {
		saving += fmt.Sprintf(" %s owns %d of the %d.", strings.Replace(flood.owner, "/", " ", 1),
			len(flood.members), len(flood.members)+len(flood.others))
	}
	saving += fmt.Sprintf(" Once the first %s are spent, the flood could add %s.",
		budget.Bytes, printers.PerMinute(float64(budgetRate)))
	if floodCause.ID == cause.PileUp {
		const day = 24 * 60 * 60
		saving += " That is " + printers.Bytes(day*budgetRate) + " a day, which stays until the objects are deleted."
	}
	k.Savings = append(k.Savings, saving)
	if selector != "" {
		k.Risks = append(k.Risks, "Beyond that, a create with the label "+selector+" gets a 429, wanted or not. "+
			"Objects without it are never refused.")
		return
	}
	k.Above = nearlyFull
	k.Risks = append(k.Risks, "No label sets the flood apart, so this entry refuses nothing until etcd has reached "+
		nearlyFull+" of its quota. From then on every create of the kind beyond the budget gets a 429, wanted or not. "+
		"Check etcd.quota: `bundleguard status` shows what the guard assumes.")
}

// flood divides a kind's new objects into those that come from one source, and the others.
type flood struct {
	members, others []object
	// owner is the owner of all members, and names is what their names start with. One or both may be empty.
	owner, names string
}

// findFlood looks for the owner, or else the pattern of names, that most new objects share.
func findFlood(objects []object) flood {
	created := slices.DeleteFunc(slices.Clone(objects), func(o object) bool { return o.Creator() == "" })
	f := flood{owner: mostCommon(created, func(o object) string { return o.Owner })}
	f.names = mostCommon(created, namePrefix)
	for _, o := range created {
		if f.owner != "" && o.Owner == f.owner || f.owner == "" && f.names != "" && namePrefix(o) == f.names {
			f.members = append(f.members, o)
		} else {
			f.others = append(f.others, o)
		}
	}
	return f
}

// namePrefix returns the part of a generated name that is not generated.
func namePrefix(o object) string {
	family, isGenerated := cause.FamilyOf(o.Identity())
	if !isGenerated {
		return ""
	}
	return strings.TrimSuffix(family.Names, "*")
}

// mostCommon returns the value that more than half of the objects have, or nothing.
func mostCommon(objects []object, value func(object) string) string {
	counts := map[string]int{}
	for _, o := range objects {
		v := value(o)
		counts[v]++
		if 2*counts[v] > len(objects) {
			return v
		}
	}
	return ""
}

// selector returns a label that every member has and no other new object, such as longhornvolume=shop, or nothing.
//
// Every object of the kind may have a label such as app=longhorn, also if the sample saw only the flood. So the label
// must name the flood's owner, or else the sample must hold new objects with another value in it.
func (f flood) selector(labelsAreReal bool) string {
	if len(f.members) == 0 {
		return ""
	}
	_, ownerName, _ := strings.Cut(f.owner, "/")
	var namesOwner, differs []string
	for label := range strings.SplitSeq(f.members[0].Labels, ",") {
		key, value, _ := strings.Cut(label, "=")
		has := func(o object) bool { return slices.Contains(strings.Split(o.Labels, ","), label) }
		lacks := func(o object) bool { return !has(o) }
		hasKey := func(o object) bool { return strings.Contains(","+o.Labels, ","+key+"=") }
		_, err := labels.ValidatedSelectorFromSet(labels.Set{key: value})
		switch {
		case err != nil, slices.ContainsFunc(f.members, lacks), slices.ContainsFunc(f.others, has):
		case ownerName != "" && value == ownerName:
			namesOwner = append(namesOwner, label)
		case labelsAreReal && slices.ContainsFunc(f.others, hasKey):
			differs = append(differs, label)
		}
	}
	return cmp.Or(append(namesOwner, differs...)...)
}
