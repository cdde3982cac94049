package churn

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/aggregate"
	"github.com/bundleguard/bundleguard/internal/cause"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

const (
	maxDeployments = 3
	// echoDelay is how long before a Bundle's burst a BundleDeployment's write may have set it off.
	echoDelay = 5 * time.Second
)

// NoTime is where a simulated clock stands until a write brings a time.
var NoTime = time.Date(1980, 1, 1, 0, 0, 0, 0, time.UTC)

// Shown returns a time as an answer gives it: in UTC, and zero for NoTime.
func Shown(at time.Time) time.Time {
	if at.Equal(NoTime) {
		return time.Time{}
	}
	return at.UTC()
}

func (e *entry) totals() Totals {
	totals := Totals{
		Costless: int64(e.costless), Absorbed: int64(e.absorbed), Deferred: int64(e.deferred),
		Rejected:     int64(e.rejected),
		WrittenBytes: e.stored + e.avoided, StoredBytes: e.stored, AvoidedBytes: e.avoided, AvoidableBytes: e.avoidable,
		RelabelBytes: e.relabel,
	}
	for _, n := range e.classes {
		totals.Writes += int64(n)
	}
	return totals
}

func (v reading) objects(scored []scoredEntry) []Object {
	entries := make([]*entry, len(scored))
	for i := range scored {
		entries[i] = scored[i].entry
	}
	objects := make([]Object, 0, len(entries))
	v.inBatches(slices.Values(entries), func(e *entry) { objects = append(objects, v.object(e)) })
	return objects
}

func (v reading) object(e *entry) Object {
	o := Object{
		Kind: e.kind, Namespace: e.namespace, Name: e.name,
		GitRepo: e.gitRepo, HelmOp: e.helmOp, Bundle: e.bundle, Cluster: e.cluster, Owner: e.owner,
		Size: int64(e.size), Totals: e.totals(), Rates: v.ratesOf(e), FirstSeen: Shown(time.Unix(int64(e.first), 0)),
		Classes: map[string]int64{}, Recent: int(e.recent), Paths: []cause.Path{}, Patterns: e.patterns.ByPattern(),
		Files: e.files, Labels: e.labels,
	}
	if e.etcdLimit != fleet.DefaultEtcdLimit {
		o.EtcdLimit = int64(e.etcdLimit)
	}
	if e.burstStart != 0 {
		o.Burst = Burst{
			Shown(time.Unix(int64(e.burstStart), 0)),
			Shown(time.UnixMilli(e.rates.lastMilli)),
			int64(e.burstWrites),
		}
	}
	for class, n := range e.classes {
		if n > 0 {
			o.Classes[dedupe.Class(class).String()] = int64(n)
		}
	}
	for _, count := range e.paths {
		writer, writes := Others, int(count.writes)
		if count.writer < maxWriters {
			writer = e.writers[count.writer].writer
		}
		path := count.memory.Path(count.path)
		path.Writes, path.Writers = writes, map[string]int{writer: writes}
		o.Paths = append(o.Paths, path)
	}
	o.Paths = sumPaths(o.Paths)
	for _, count := range e.writers {
		o.Writers = append(o.Writers,
			Writer{count.writer, int64(count.writes), count.written, int64(count.creates), count.savings})
	}
	o.sortCounts()
	return o
}

func (o *Object) sortCounts() {
	slices.SortFunc(o.Paths, func(a, b cause.Path) int {
		return cmp.Or(cmp.Compare(b.Writes, a.Writes), cmp.Compare(len(a.Path), len(b.Path)),
			strings.Compare(a.Path, b.Path))
	})
	slices.SortFunc(o.Writers, func(a, b Writer) int {
		return cmp.Or(cmp.Compare(b.WrittenBytes, a.WrittenBytes), cmp.Compare(b.Writes, a.Writes),
			strings.Compare(a.Name, b.Name))
	})
}

// linkDeployments gives each Bundle the BundleDeployments that were written during its burst.
func (v reading) linkDeployments(objects []Object) {
	type family struct {
		bundle  *Object
		writes  int64
		busiest *aggregate.Top[scoredEntry]
	}
	families := map[string]*family{}
	for i := range objects {
		o := &objects[i]
		if cause.SumsUpDeployments(o.Kind) {
			busiest := aggregate.NewTop(maxDeployments, highestScoreFirst)
			families[o.Namespace+"/"+o.Name] = &family{bundle: o, busiest: busiest}
		}
	}
	v.walk(func(e *entry) {
		if f := families[e.bundle]; f != nil && e.burstWrites > 0 &&
			e.rates.lastMilli >= f.bundle.Burst.Start.Add(-echoDelay).UnixMilli() {
			f.writes += int64(e.burstWrites)
			f.busiest.Add(scoredEntry{e, deploymentScore(e.patterns.Of(cause.OtherSample), int64(e.burstWrites))})
		}
	})
	for _, f := range families {
		if f.writes > 0 {
			f.bundle.Deployments = &Deployments{Writes: f.writes, Busiest: v.objects(f.busiest.Values())}
		}
	}
}

// deploymentScore ranks by resamples, and among equals by writes.
func deploymentScore(resamples int, writes int64) float64 {
	return float64(resamples)*(1<<32) + float64(writes)
}
