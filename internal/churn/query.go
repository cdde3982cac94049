package churn

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/internal/fleet"
)

// MaxLimit bounds a snapshot's objects, to about 10 MB.
const MaxLimit = 5000

// Order is what objects are ranked by.
type Order string

// The orders.
const (
	ByWritten Order = "written"
	ByRate    Order = "rate"
	ByStored  Order = "stored"
	ByAvoided Order = "avoided"
	ByWrites  Order = "writes"
	BySize    Order = "size"
)

// Orders lists every order, the default first.
var Orders = []Order{ByWritten, ByRate, ByStored, ByAvoided, ByWrites, BySize}

func (o Order) score(totals Totals, rates Rates, size int64) float64 {
	switch o {
	case ByRate:
		return rates.WrittenRate
	case ByStored:
		return float64(totals.StoredBytes)
	case ByAvoided:
		return float64(totals.Saved())
	case ByWrites:
		return float64(totals.Writes)
	case BySize:
		return float64(size)
	default:
		return float64(totals.WrittenBytes)
	}
}

// Query selects objects. An empty field matches all.
type Query struct {
	// Namespace also matches the BundleDeployments of that namespace's Bundles.
	Namespace string
	// Kind matches in any case, singular or plural, and with or without a group.
	Kind, Name string
	Order      Order
	// Limit is the most objects, and groups of each sort, to return. Zero means MaxLimit.
	Limit int
	// GroupBy asks for Snapshot.Groups.
	GroupBy Grouping
	// AverageOver, if set, gives rates as averages over that span, and not over the last minute or so.
	AverageOver time.Duration
	// Untimed leaves out the rates and the timeline, for a source with no times.
	Untimed bool
}

func (q Query) matches(r *record) bool {
	if q.Name != "" && q.Name != r.name {
		return false
	}
	if q.Kind != "" && !NamesKind(q.Kind, r.kind) {
		return false
	}
	workspace, _, _ := strings.Cut(r.bundle, "/")
	return q.Namespace == "" || q.Namespace == r.namespace || q.Namespace == workspace
}

// NamesKind reports whether a person who writes word means the kind.
func NamesKind(word, kind string) bool {
	word, wantedGroup, _ := strings.Cut(word, ".")
	kind, group, _ := strings.Cut(kind, ".")
	if wantedGroup != "" && wantedGroup != cmp.Or(group, fleet.Group) {
		return false
	}
	// A snapshot names an encrypted custom resource by its plural, so either may be the longer.
	return strings.EqualFold(word, kind) || isPlural(word, kind) || isPlural(kind, word)
}

// isPlural knows the endings that Kubernetes' resources have: bundles, ingresses and networkpolicies.
func isPlural(plural, singular string) bool {
	stem, endsInY := strings.CutSuffix(strings.ToLower(singular), "y")
	return strings.EqualFold(plural, singular+"s") || strings.EqualFold(plural, singular+"es") ||
		endsInY && strings.EqualFold(plural, stem+"ies")
}

// reading is one look at the tracker. Writes go on meanwhile, so it may take in some that came after it began.
type reading struct {
	*Tracker
	query Query
	at    time.Time
}

func (v reading) ratesOf(r *record) Rates {
	switch {
	case v.query.Untimed:
		return Rates{}
	case v.query.AverageOver > 0:
		return r.totals().averageOver(v.query.AverageOver)
	}
	return r.rates.at(v.at, v.started)
}

// Busiest returns up to n objects that are being written, by their recent rate.
func (t *Tracker) Busiest(n int) []Object {
	view := reading{Tracker: t, at: t.now()}
	best := leaders[*record]{limit: n}
	t.walk(func(r *record) {
		if rate := view.ratesOf(r).WrittenRate; rate > 0 {
			best.offer(r, rate)
		}
	})
	return view.objects(best.items())
}

// Snapshot ranks the objects that match.
func (t *Tracker) Snapshot(q Query) Snapshot {
	if q.Limit <= 0 || q.Limit > MaxLimit {
		q.Limit = MaxLimit
	}
	view := reading{Tracker: t, at: t.now(), query: q}
	s := Snapshot{Since: t.started.UTC(), Until: view.at.UTC()}
	t.locked(func() {
		if s.Evictions = t.evictions; !q.Untimed {
			s.Timeline = Timeline{t.timeline.StepSeconds, slices.Clone(t.timeline.Points), t.timeline.Start}
		}
	})

	best, families := leaders[*record]{limit: q.Limit}, families{}
	writers, repos, kinds, asked := groups{}, groups{}, groups{}, groups{}
	t.walk(func(r *record) {
		if !q.matches(r) {
			return
		}
		totals, rates := r.totals(), view.ratesOf(r)
		s.Matched++
		s.Add(totals)
		s.addRates(rates)
		best.offer(r, q.Order.score(totals, rates, int64(r.size)))
		repos.add(shareOf(r.gitRepo, r, totals, rates))
		writers.addShares(r, totals, rates)
		kinds.addToKind(r, totals, rates)
		families.addRecord(r, totals, rates)
		if name, wanted := q.GroupBy.groupOf(r); wanted {
			asked.add(shareOf(name, r, totals, rates))
		}
	})
	s.Objects, s.Writers, s.GitRepos = view.objects(best.items()), writers.ranked(q), repos.ranked(q)
	s.Kinds, s.Groups, s.Families = kinds.ranked(q), asked.ranked(q), families.largest()
	view.linkDeployments(s.Objects)
	sortObjects(s.Objects, q.Order)
	return s
}

// Compare puts the object that ranks higher first.
func (o Order) Compare(a, b *Object) int {
	return cmp.Or(
		cmp.Compare(o.score(b.Totals, b.Rates, b.Size), o.score(a.Totals, a.Rates, a.Size)),
		cmp.Compare(b.WrittenBytes, a.WrittenBytes), strings.Compare(a.ID(), b.ID()))
}

func sortObjects(objects []Object, order Order) {
	slices.SortFunc(objects, func(a, b Object) int { return order.Compare(&a, &b) })
}
