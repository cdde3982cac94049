package usage

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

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

// text returns the string at a path in a JSON document, or nothing.
func text(document []byte, path ...string) string {
	return rawjson.Name(rawjson.Get(document, path...))
}

// tally sums what a source gives it. It keeps nothing for an ordinary object, so its memory does not grow with them.
type tally struct {
	Options
	places  map[place]*heap
	largest ranking
	// nearLimit holds the largest of the objects that are near their limit.
	nearLimit ranking
	etcdLimit int64
	piles     piles
	contents  contents
	held      held
	// now is the time by which ages go. A snapshot has none, so there it is the latest at which an object was made or
	// deleted.
	now time.Time
}

func newTally(o Options) *tally {
	o.Limit = cmp.Or(o.Limit, MaxLimit)
	return &tally{
		Options: o, places: map[place]*heap{}, largest: ranking{limit: o.Limit}, nearLimit: ranking{limit: MaxLimit},
		piles: piles{},
		held:  held{}, etcdLimit: fleet.DefaultEtcdLimit,
		contents: contents{all: map[string]item{}, used: map[string]bool{}, partial: o.Namespace != ""},
	}
}

func (t *tally) count(at place, more Totals) *heap {
	all := t.places[at]
	if all == nil {
		all = &heap{}
		t.places[at] = all
	}
	all.Totals.add(more)
	return all
}

func (t *tally) add(i item) {
	here := t.count(i.place, Totals{Objects: 1, Bytes: i.bytes})
	if i.resource.Empty() {
		return
	}
	if t.largest.admits(i.bytes) {
		t.largest.put(i.object())
	}
	if t.isNearLimit(i) {
		t.nearLimit.put(i.object())
	}
	t.contents.add(i)
	t.now = slices.MaxFunc([]time.Time{t.now, i.created, i.deleted}, time.Time.Compare)
	if i.held() {
		// No other pile's remedy would work for it.
		t.held[i.resource] = t.held[i.resource].with(i, i.deleted)
		here.held++
		return
	}
	t.piles.add(i)
	here.traits.add(i.lifecycle, i.created)
}

func (t *tally) report(covered coverage.Coverage) *Report {
	r := &Report{
		Coverage:  covered,
		Namespace: t.Namespace,
		Largest:   append([]Object{}, t.largest.objects...),
		limit:     t.Limit,
	}
	resources, namespaces := map[string]Totals{}, map[string]Totals{}
	addTo := func(rows map[string]Totals, name string, more Totals) {
		more.add(rows[name])
		rows[name] = more
	}
	for at, all := range t.places {
		r.Total.add(all.Totals)
		if at.resource.Group == fleet.Group {
			r.Fleet.add(all.Totals)
		}
		addTo(resources, cmp.Or(at.resource.String(), otherKeys), all.Totals)
		addTo(namespaces, cmp.Or(at.namespace, clusterScoped), all.Totals)
	}
	r.Resources, r.Namespaces = largestFirst(resources), largestFirst(namespaces)

	r.Findings = append([]Finding{},
		slices.Concat(t.piles.findings(t.now), t.contents.findings(), t.nearLimitFindings())...)
	r.Findings = append(r.Findings, t.crowds(r.Findings)...)
	r.Findings = append(r.Findings, t.held.findings(t.Namespace, t.now, t.contents.unused(true))...)
	slices.SortFunc(r.Findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), strings.Compare(a.Summary, b.Summary))
	})
	return r
}

func largestFirst(byName map[string]Totals) []Row {
	rows := make([]Row, 0, len(byName))
	for name, totals := range byName {
		rows = append(rows, Row{name, totals})
	}
	slices.SortFunc(rows, func(a, b Row) int {
		return cmp.Or(cmp.Compare(b.allBytes(), a.allBytes()), cmp.Compare(b.Objects, a.Objects),
			strings.Compare(a.Name, b.Name))
	})
	return rows
}

// ranking keeps the largest objects, largest first.
type ranking struct {
	limit   int
	objects []Object
}

func (r *ranking) admits(bytes int64) bool {
	return bytes > 0 && (len(r.objects) < r.limit || bytes > r.objects[len(r.objects)-1].Bytes)
}

// put adds an object, or moves one whose figure has grown.
func (r *ranking) put(object Object) {
	r.objects = slices.DeleteFunc(r.objects, func(o Object) bool {
		return o.Name == object.Name && o.Namespace == object.Namespace && o.Resource == object.Resource
	})
	at, _ := slices.BinarySearchFunc(r.objects, object, func(a, b Object) int { return cmp.Compare(b.Bytes, a.Bytes) })
	r.objects = slices.Insert(r.objects, at, object)
	r.objects = r.objects[:min(len(r.objects), r.limit)]
}
