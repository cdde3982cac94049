package churn

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/bundleguard/bundleguard/internal/cause"
)

// Merge sums several replicas' answers to one query. Each write reaches one replica, so none is counted twice.
func Merge(q Query, snapshots ...Snapshot) Snapshot {
	var (
		sum      Snapshot
		objects  []Object
		families = families{}
	)
	for _, s := range snapshots {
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
			if known := families[family.Family]; known != nil {
				family.Objects = max(0, family.Objects-known.Objects) // Replicas mostly see the same objects.
			}
			families.add(family)
		}
	}
	for _, list := range []*[]Group{&sum.Writers, &sum.GitRepos, &sum.Kinds, &sum.Groups} {
		*list = mergeGroups(q, *list)
	}
	sum.Objects, sum.Families = mergeObjects(objects), families.largest()
	sum.Matched = max(sum.Matched, len(sum.Objects))
	sortObjects(sum.Objects, q.Order)
	return sum
}

func mergeGroups(q Query, list []Group) []Group {
	sum := groups{}
	for _, group := range list {
		if known := sum[group.Name]; known != nil {
			// Replicas mostly see the same objects.
			group.Objects, group.Size = max(0, group.Objects-known.Objects), max(0, group.Size-known.Size)
		}
		sum.add(group)
	}
	return sum.ranked(q)
}

func mergeObjects(objects []Object) []Object {
	merged, places := []Object{}, map[string]int{}
	for _, o := range objects {
		if i, known := places[o.ID()]; known {
			merged[i] = merged[i].plus(o)
		} else {
			places[o.ID()], merged = len(merged), append(merged, o)
		}
	}
	return merged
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
	o.Paths = sumPaths(o.Paths, other.Paths)
	o.Writers = sumLists(
		o.Writers,
		other.Writers,
		func(w Writer) string { return w.Name },
		func(sum *Writer, w Writer) {
			sum.Writes, sum.Creates, sum.WrittenBytes = sum.Writes+w.Writes, sum.Creates+w.Creates,
				sum.WrittenBytes+w.WrittenBytes
			sum.Savings = sum.plus(w.Savings)
		},
	)
	o.sortTallies()

	if a, b := o.Deployments, other.Deployments; a == nil || b == nil {
		o.Deployments = cmp.Or(a, b)
	} else {
		busiest := leaders[Object]{limit: maxDeployments}
		for _, d := range mergeObjects(slices.Concat(a.Busiest, b.Busiest)) {
			busiest.offer(d, deploymentScore(d.Patterns[cause.OtherSample], d.Burst.Writes))
		}
		o.Deployments = &Deployments{Writes: a.Writes + b.Writes, Busiest: busiest.items()}
	}
	return o
}

func sumPaths(a, b []cause.Path) []cause.Path {
	return sumLists(a, b, func(p cause.Path) string { return p.Path }, func(sum *cause.Path, p cause.Path) {
		sum.Writes, sum.Writers, sum.Returns = sum.Writes+p.Writes, sumMaps(sum.Writers, p.Writers),
			max(sum.Returns, p.Returns)
		sum.Shape, sum.Idle, sum.List = sum.Shape|p.Shape, sum.Idle+p.Idle, cmp.Or(sum.List, p.List)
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

func sumLists[T any](a, b []T, key func(T) string, add func(*T, T)) []T {
	sum := slices.Clone(a)
	for _, item := range b {
		if i := slices.IndexFunc(sum, func(known T) bool { return key(known) == key(item) }); i >= 0 {
			add(&sum[i], item)
		} else {
			sum = append(sum, item)
		}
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
