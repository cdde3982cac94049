package usage

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/bundleguard/bundleguard/internal/printers"
)

// Any resource is pointed out from these counts on.
const (
	manyInNamespace = 1000
	manyInCluster   = 10_000
	// manyOfOneOwner holds if most of the objects have one owner, and they take over half of all that is stored.
	manyOfOneOwner = 100
)

// manyObjectsFindings points out any resource by its count alone. It leaves out the terminating objects, and those
// that other findings explain.
func (t *counter) manyObjectsFindings(explained []Finding, stored Totals) (found []Finding) {
	consider := func(at place, all *objectSet, many int64) {
		resource, rest := at.resource.String(), all.Objects-all.terminating
		if rest < many {
			return
		}
		for _, f := range slices.Concat(explained, found) {
			if f.Resource == resource && f.Namespace == cmp.Or(at.namespace, f.Namespace) {
				rest -= f.Objects
			}
		}
		if rest >= many {
			found = append(found, manyObjectsFinding(at, all, t.now))
		}
	}
	resources := map[place]*objectSet{}
	for at, all := range t.places {
		if at.resource.Empty() {
			continue
		}
		if at.namespace != "" && at.namespace != unknownNamespace {
			many := int64(manyInNamespace)
			// With -n, what is stored elsewhere is not known.
			if t.Namespace == "" && 2*all.Bytes > stored.Bytes && all.owners.majority(all.objects) != "" {
				many = manyOfOneOwner
			}
			consider(at, all, many)
		}
		everywhere := place{resource: at.resource}
		resources[everywhere] = cmp.Or(resources[everywhere], &objectSet{})
		resources[everywhere].Totals.add(all.Totals)
		resources[everywhere].merge(&all.lifecycleSummary)
	}
	for at, all := range resources {
		consider(at, all, manyInCluster)
	}
	return found
}

// dataWarning goes with every remedy that deletes objects of a kind of which nothing is known.
const dataWarning = "Before you delete an object or its owner, check what data goes with it: " +
	"a Secret holds some, and deleting a Volume or a claim can erase a disk for good."

func manyObjectsFinding(at place, all *objectSet, now time.Time) Finding {
	f := Finding{
		Type: "many-objects", Resource: at.resource.String(), Namespace: at.namespace, Objects: all.Objects,
		Bytes:   all.Bytes,
		Summary: fmt.Sprintf("There are %d %s", all.Objects, at.resource),
		Remedy:  all.remedy(now) + " " + dataWarning,
	}
	command, where := "kubectl get "+printers.ShellWord(f.Resource)+" --sort-by .metadata.creationTimestamp", " -A"
	if all.growing(now) {
		f.Remedy += " A sample names their writer."
		command, where = "bundleguard top --sample 60s --resource "+printers.ShellWord(f.Resource), ""
	}
	if at.namespace != "" {
		f.Summary, where = f.Summary+" in "+at.namespace, " -n "+printers.ShellWord(at.namespace)
	}
	f.Command = command + where
	return f
}
