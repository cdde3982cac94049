package churn

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/bundleguard/bundleguard/internal/aggregate"
	"github.com/bundleguard/bundleguard/internal/cause"
)

// Merge sums several replicas' answers to one query. Each write reaches one replica, so none is counted twice.
func Merge(q Query, answers ...Stats) Stats {
	var (
		sum      Stats
		objects  []Object
		families = newFamilies()
	)
	for _, s := range answers {
		sum.Since, sum.Until = earliest(sum.Since, s.Since), latest(sum.Until, s.Until)
		sum.Matched = max(sum.Matched, s.Matched)
		sum.Add(s.Totals)
		sum.addRates(s.Rates)
		sum.Evictions += s.Evictions
		sum.Timeline.merge(s.Timeline)
		objects = append(objects, s.Objects...)
		sum.Writers, sum.GitRepos = append(sum.Writers, s.Writers...), append(sum.GitRepos, s.GitRepos...)
		sum.Kinds, sum.Groups = append(sum.Kinds, s.Kinds...), append(sum.Groups, s.Groups...)
		for _, family := range s.Families {
			// Replicas mostly see the same objects, so the largest count stands.
			family.Objects = max(0, family.Objects-families.Get(family.Family).Objects)
			families.Add(family)
		}
	}
	for _, list := range []*[]Group{&sum.Writers, &sum.GitRepos, &sum.Kinds, &sum.Groups} {
		*list = MergeGroups(q, *list)
	}
	sum.Objects, sum.Families = mergeObjects(objects), families.largest()
	sum.Matched = max(sum.Matched, len(sum.Objects))
	sortObjects(sum.Objects, q.Order)
	return sum
}

// MergeGroups sums the groups of each name, and ranks them as the query says.
func MergeGroups(q Query, list []Group) []Group {
	sums := newGroups(q)
	for _, group := range list {
		// Replicas mostly see the same objects, so the largest count and size stand.
		known := sums.Get(group.Name)
		group.Objects, group.Size = max(0, group.Objects-known.Objects), max(0, group.Size-known.Size)
		sums.Add(group)
	}
	return sums.ranked()
}

// FoldGroups keeps the n groups that wrote most, and sums the rest as Others.
func FoldGroups(list []Group, n int) []Group {
	sums := newGroups(Query{})
	sums.Add(list...)
	sums.Fold(n, ByWritten.compareGroups, asOthers)
	return sums.ranked()
}

func mergeObjects(objects []Object) []Object {
	id := func(o Object) string { return o.ID() }
	return aggregate.Sum(objects, id, func(sum *Object, o Object) { *sum = sum.plus(o) })
}

// plus leaves both objects as they were. The size and the links are those of the later write.
func (o Object) plus(other Object) Object {
	if other.Burst.End.After(o.Burst.End) {
		o, other = other, o
	}
	o.Add(other.Totals)
	o.addRates(other.Rates)
	o.FirstSeen = earliest(o.FirstSeen, other.FirstSeen)
	if o.Burst.Start.Sub(other.Burst.End) <= burstGap {
		o.Burst.Start, o.Burst.Writes = earliest(o.Burst.Start, other.Burst.Start), o.Burst.Writes+other.Burst.Writes
	}
	o.Recent += other.Recent
	o.Classes, o.Patterns = sumMaps(o.Classes, other.Classes), sumMaps(o.Patterns, other.Patterns)
	o.Paths = sumPaths(slices.Concat(o.Paths, other.Paths))
	o.Writers = sumWriters(slices.Concat(o.Writers, other.Writers))
	o.sortCounts()

	o.Deployments = mergeDeployments(o.Deployments, other.Deployments)
	return o
}

func mergeDeployments(a, b *Deployments) *Deployments {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	score := func(d Object) float64 { return deploymentScore(d.Patterns[cause.OtherSample], d.Burst.Writes) }
	busiestFirst := func(x, y Object) int { return cmp.Compare(score(y), score(x)) }
	all := mergeObjects(slices.Concat(a.Busiest, b.Busiest))
	return &Deployments{Writes: a.Writes + b.Writes, Busiest: aggregate.Highest(all, maxDeployments, busiestFirst)}
}

func sumWriters(writers []Writer) []Writer {
	return aggregate.Sum(writers, func(w Writer) string { return w.Name }, func(sum *Writer, w Writer) {
		sum.Writes += w.Writes
		sum.Creates += w.Creates
		sum.WrittenBytes += w.WrittenBytes
		sum.Savings = sum.plus(w.Savings)
	})
}

func sumPaths(paths []cause.Path) []cause.Path {
	return aggregate.Sum(paths, func(p cause.Path) string { return p.Path }, func(sum *cause.Path, p cause.Path) {
		sum.Writes += p.Writes
		sum.Writers = sumMaps(sum.Writers, p.Writers)
		sum.Returns = max(sum.Returns, p.Returns)
		sum.Types |= p.Types
		sum.Absorbable += p.Absorbable
		sum.List = cmp.Or(sum.List, p.List)
	})
}

func sumMaps[K comparable, N int | int64](a, b map[K]N) map[K]N {
	sum := map[K]N{}
	maps.Copy(sum, a)
	for key, n := range b {
		sum[key] += n
	}
	return sum
}

// earliest passes over a zero time.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
