package churn

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/internal/aggregate"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

// MaxLimit bounds an answer's objects, to about 10 MB.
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
	// GroupBy asks for Stats.Groups.
	GroupBy Grouping
	// AverageOver, if set, gives rates as averages over that span, and not over the last minute or so.
	AverageOver time.Duration
	// Untimed leaves out the rates and the timeline, for a source with no times.
	Untimed bool
}

func (q Query) matches(e *entry) bool {
	if q.Name != "" && q.Name != e.name {
		return false
	}
	if q.Kind != "" && !NamesKind(q.Kind, e.kind) {
		return false
	}
	workspace, _, _ := strings.Cut(e.bundle, "/")
	return q.Namespace == "" || q.Namespace == e.namespace || q.Namespace == workspace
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

func (v reading) ratesOf(e *entry) Rates {
	switch {
	case v.query.Untimed:
		return Rates{}
	case v.query.AverageOver > 0:
		return e.totals().averageOver(v.query.AverageOver)
	}
	return e.rates.at(v.at, v.started)
}

// scoredEntry has the score that the entry had when it was read, since writes go on between the batches of a walk.
type scoredEntry struct {
	*entry
	score float64
}

func highestScoreFirst(a, b scoredEntry) int { return cmp.Compare(b.score, a.score) }

// Busiest returns up to n objects that are being written, by their recent rate.
func (t *Tracker) Busiest(n int) []Object {
	view := reading{Tracker: t, at: t.now()}
	best := aggregate.NewTop(n, highestScoreFirst)
	t.walk(func(e *entry) {
		if rate := view.ratesOf(e).WrittenRate; rate > 0 {
			best.Add(scoredEntry{e, rate})
		}
	})
	return view.objects(best.Values())
}

// Stats ranks the objects that match.
func (t *Tracker) Stats(q Query) Stats {
	if q.Limit <= 0 || q.Limit > MaxLimit {
		q.Limit = MaxLimit
	}
	view := reading{Tracker: t, at: t.now(), query: q}
	s := Stats{Since: t.started.UTC(), Until: view.at.UTC()}
	t.locked(func() {
		s.Evictions = t.evictions
		if !q.Untimed {
			s.Timeline = Timeline{t.timeline.StepSeconds, slices.Clone(t.timeline.Points), t.timeline.Start}
		}
	})

	best, families := aggregate.NewTop(q.Limit, highestScoreFirst), newFamilies()
	writers, repos, kinds, asked := newGroups(q), newGroups(q), newGroups(q), newGroups(q)
	t.walk(func(e *entry) {
		if !q.matches(e) {
			return
		}
		totals, rates := e.totals(), view.ratesOf(e)
		s.Matched++
		s.Add(totals)
		s.addRates(rates)
		best.Add(scoredEntry{e, q.Order.score(totals, rates, int64(e.size))})
		repos.Add(shareOf(e.gitRepo, e, totals, rates))
		writers.addShares(e, totals, rates)
		kinds.addToKind(e, totals, rates)
		families.addEntry(e, totals, rates)
		if name, wanted := q.GroupBy.groupOf(e); wanted {
			asked.Add(shareOf(name, e, totals, rates))
		}
	})
	s.Objects, s.Writers, s.GitRepos = view.objects(best.Values()), writers.ranked(), repos.ranked()
	s.Kinds, s.Groups, s.Families = kinds.ranked(), asked.ranked(), families.largest()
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
