package churn

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/dedupe"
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

func (r *record) totals() Totals {
	totals := Totals{
		Costless: int64(r.costless), Absorbed: int64(r.absorbed), Deferred: int64(r.deferred),
		Rejected:     int64(r.rejected),
		WrittenBytes: r.stored + r.avoided, StoredBytes: r.stored, AvoidedBytes: r.avoided, AvoidableBytes: r.avoidable,
		RelabelBytes: r.relabel,
	}
	for _, n := range r.classes {
		totals.Writes += int64(n)
	}
	return totals
}

func (v reading) objects(records []*record) []Object {
	objects := make([]Object, 0, len(records))
	v.inTurns(slices.Values(records), func(r *record) { objects = append(objects, v.object(r)) })
	return objects
}

func (v reading) object(r *record) Object {
	o := Object{
		Kind: r.kind, Namespace: r.namespace, Name: r.name,
		GitRepo: r.gitRepo, HelmOp: r.helmOp, Bundle: r.bundle, Cluster: r.cluster, Owner: r.owner,
		Size: int64(r.size), Totals: r.totals(), Rates: v.ratesOf(r), FirstSeen: Shown(time.Unix(int64(r.first), 0)),
		Classes: map[string]int64{}, Recent: int(r.recent), Paths: []cause.Path{}, Patterns: r.patterns.ByPattern(),
		Files: r.files,
	}
	if r.etcdLimit != fleet.DefaultEtcdLimit {
		o.EtcdLimit = int64(r.etcdLimit)
	}
	if r.burstStart != 0 {
		o.Burst = Burst{
			Shown(time.Unix(int64(r.burstStart), 0)),
			Shown(time.UnixMilli(r.rates.lastMilli)),
			int64(r.burstWrites),
		}
	}
	for class, n := range r.classes {
		if n > 0 {
			o.Classes[dedupe.Class(class).String()] = int64(n)
		}
	}
	for _, tally := range r.paths {
		writer, writes := Others, int(tally.writes)
		if tally.writer < maxWriters {
			writer = r.writers[tally.writer].writer
		}
		path := tally.memory.Path(tally.path)
		path.Writes, path.Writers = writes, map[string]int{writer: writes}
		o.Paths = sumPaths(o.Paths, []cause.Path{path})
	}
	for _, tally := range r.writers {
		o.Writers = append(o.Writers,
			Writer{tally.writer, int64(tally.writes), tally.written, int64(tally.creates), tally.savings})
	}
	o.sortTallies()
	return o
}

func (o *Object) sortTallies() {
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
		busiest leaders[*record]
	}
	families := map[string]*family{}
	for i := range objects {
		if o := &objects[i]; cause.SumsUpDeployments(o.Kind) {
			families[o.Namespace+"/"+o.Name] = &family{bundle: o, busiest: leaders[*record]{limit: maxDeployments}}
		}
	}
	v.walk(func(r *record) {
		if f := families[r.bundle]; f != nil && r.burstWrites > 0 &&
			r.rates.lastMilli >= f.bundle.Burst.Start.Add(-echoDelay).UnixMilli() {
			f.writes += int64(r.burstWrites)
			f.busiest.offer(r, deploymentScore(r.patterns.Of(cause.OtherSample), int64(r.burstWrites)))
		}
	})
	for _, f := range families {
		if f.writes > 0 {
			f.bundle.Deployments = &Deployments{Writes: f.writes, Busiest: v.objects(f.busiest.items())}
		}
	}
}

// deploymentScore ranks by resamples, and among equals by writes.
func deploymentScore(resamples int, writes int64) float64 {
	return float64(resamples)*(1<<32) + float64(writes)
}
