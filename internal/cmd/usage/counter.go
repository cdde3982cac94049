package usage

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/internal/aggregate"
	"github.com/bundleguard/bundleguard/internal/cmd/coverage"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// MaxLimit is the most objects that a ranking keeps.
const MaxLimit = 1000

// place is a resource's objects in one namespace. The resource is empty for keys that are not Kubernetes'.
type place struct {
	resource  schema.GroupResource
	namespace string
}

// item is one live object, from either source.
type item struct {
	place
	name  string
	bytes int64
	lifecycle
	// json is called only for the few resources that a finding looks into. It is nil if the object cannot be read.
	json func() []byte
}

func (i item) object() Object { return Object{i.resource.String(), i.namespace, i.name, i.bytes} }

// ownedByFleet reports whether the object is of another kind than Fleet's, and one of Fleet's objects owns it.
func (i item) ownedByFleet() bool {
	return i.resource.Group != fleet.Group && strings.HasPrefix(i.owner.APIVersion, fleet.Group+"/")
}

// text returns the string at a path in a JSON document, or nothing.
func text(document []byte, path ...string) string {
	return rawjson.Name(rawjson.Get(document, path...))
}

// counter sums what a source gives it. It keeps nothing for an ordinary object, so its memory does not grow with them.
type counter struct {
	Options
	places  map[place]*objectSet
	largest *aggregate.Top[Object]
	// nearLimit holds the largest of the objects that are near their limit.
	nearLimit   *aggregate.Top[Object]
	etcdLimit   int64
	leftovers   leftovers
	contents    contents
	terminating terminating
	// ownedByFleet sums the objects of other kinds that Fleet's objects own, such as a GitRepo's Jobs.
	ownedByFleet Totals
	// now is the time up to which ages count. A snapshot has none, so there it is the latest at which an object was
	// made or deleted.
	now time.Time
}

func newCounter(o Options) *counter {
	o.Limit = cmp.Or(o.Limit, MaxLimit)
	return &counter{
		Options: o, places: map[place]*objectSet{},
		largest:     aggregate.NewTop(o.Limit, largestObjectFirst),
		nearLimit:   aggregate.NewTop(MaxLimit, largestObjectFirst),
		leftovers:   leftovers{},
		terminating: terminating{}, etcdLimit: fleet.DefaultEtcdLimit,
		contents: contents{all: map[string]item{}, used: map[string]bool{}, partial: o.Namespace != ""},
	}
}

func (t *counter) count(at place, more Totals) *objectSet {
	all := t.places[at]
	if all == nil {
		all = &objectSet{}
		t.places[at] = all
	}
	all.Totals.add(more)
	return all
}

func (t *counter) add(i item) {
	here := t.count(i.place, Totals{Objects: 1, Bytes: i.bytes})
	if i.resource.Empty() {
		return
	}
	if i.ownedByFleet() {
		t.ownedByFleet.add(Totals{Objects: 1, Bytes: i.bytes})
	}
	if i.bytes > 0 {
		t.largest.Add(i.object())
	}
	if t.isNearLimit(i) {
		t.nearLimit.Add(i.object())
	}
	t.contents.add(i)
	t.now = slices.MaxFunc([]time.Time{t.now, i.created, i.deleted}, time.Time.Compare)
	if i.isTerminating() {
		// Every other finding's remedy is a delete, which does nothing for such an object.
		t.terminating[i.resource] = t.terminating[i.resource].with(i, i.deleted)
		here.terminating++
		return
	}
	t.leftovers.add(i)
	here.lifecycleSummary.add(i.lifecycle, i.created)
}

func (t *counter) report(covered coverage.Coverage) *Report {
	r := &Report{
		Coverage:  covered,
		Namespace: t.Namespace,
		Largest:   t.largest.Values(),
		Fleet:     t.ownedByFleet,
		limit:     t.Limit,
	}
	resources, namespaces := newRowSums(), newRowSums()
	for at, all := range t.places {
		r.Total.add(all.Totals)
		if at.resource.Group == fleet.Group {
			r.Fleet.add(all.Totals)
		}
		resources.Add(Row{cmp.Or(at.resource.String(), otherKeys), all.Totals})
		namespaces.Add(Row{cmp.Or(at.namespace, clusterScoped), all.Totals})
	}
	r.Resources, r.Namespaces = resources.Ranked(largestRowFirst), namespaces.Ranked(largestRowFirst)

	r.Findings = append([]Finding{},
		slices.Concat(t.leftovers.findings(t.now), t.contents.findings(), t.nearLimitFindings())...)
	r.Findings = append(r.Findings, t.manyObjectsFindings(r.Findings, r.Total)...)
	r.Findings = append(r.Findings, t.terminating.findings(t.Namespace, t.now, t.contents.unused(true))...)
	slices.SortFunc(r.Findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), strings.Compare(a.Summary, b.Summary))
	})
	return r
}

func newRowSums() *aggregate.Sums[string, Row] {
	return aggregate.NewSums(func(r Row) string { return r.Name }, func(sum *Row, r Row) { sum.add(r.Totals) })
}

func largestRowFirst(a, b Row) int {
	return cmp.Or(cmp.Compare(b.allBytes(), a.allBytes()), cmp.Compare(b.Objects, a.Objects),
		strings.Compare(a.Name, b.Name))
}

// largestObjectFirst ranks equal sizes by name, so that the order in which objects are read does not matter.
func largestObjectFirst(a, b Object) int {
	return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), strings.Compare(a.Resource, b.Resource),
		strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
}
