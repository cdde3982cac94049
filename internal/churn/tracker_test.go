package churn

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/cause"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/review"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/reviews"
)

var start = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func at(second int) time.Time { return start.Add(time.Duration(second) * time.Second) }

// clocked returns a tracker that began at start, and the clock that it reads.
func clocked(capacity int) (*Tracker, *time.Time) {
	now := start
	return New(capacity, func() time.Time { return now }), &now
}

// stored is a status write that passed.
func stored(name string, second int, bytes int64, paths ...string) *admission.Decision {
	return &admission.Decision{
		Time:        at(second),
		Judged:      true,
		Outcome:     admission.Outcome{Action: admission.Pass},
		Bytes:       bytes,
		StoredBytes: bytes,
		Request: &review.Request{
			Group:       fleet.Group,
			Subresource: "status",
			User:        "controller",
			Stored:      &dedupe.Document{},
			Incoming:    &dedupe.Document{},
		},
		Object: fleet.Object{Kind: fleet.Bundle, Namespace: "ns", Name: name, UID: name, GitRepo: "ns/repo"},
		Result: dedupe.Result{Class: dedupe.Detail, Paths: paths},
	}
}

func names(objects []Object) string {
	var all []string
	for _, o := range objects {
		all = append(all, o.Name)
	}
	return strings.Join(all, " ")
}

func TestEachActionLandsInItsOwnSum(t *testing.T) {
	tracker, _ := clocked(10)
	for _, change := range []func(*admission.Decision){
		func(*admission.Decision) {},
		func(d *admission.Decision) { d.Class, d.StoredBytes = dedupe.Identical, 0 },
		func(d *admission.Decision) {
			d.Outcome, d.StoredBytes, d.AvoidedBytes = admission.ParseOutcome("absorb"), 0, 100
		},
		func(d *admission.Decision) {
			d.Outcome, d.StoredBytes, d.AvoidedBytes = admission.ParseOutcome("reject"), 0, 100
		},
		func(d *admission.Decision) { d.Outcome, d.StoredBytes = admission.ParseOutcome("reject"), 0 }, // a retry
		func(d *admission.Decision) { d.Outcome, d.AvoidedBytes = admission.ParseOutcome("would_absorb"), 100 },
		func(d *admission.Decision) {
			d.Outcome, d.StoredBytes, d.AvoidedBytes = admission.ParseOutcome("defer"), 0, 100
		},
		func(d *admission.Decision) { d.Request.DryRun = true },
		func(d *admission.Decision) { d.Judged = false },
	} {
		d := stored("a", 0, 100, "status.x")
		change(d)
		tracker.OnDecision(d)
	}
	want := Totals{
		Writes:         7,
		Costless:       2,
		Absorbed:       2,
		Deferred:       1,
		Rejected:       2,
		WrittenBytes:   500,
		StoredBytes:    200,
		AvoidedBytes:   300,
		AvoidableBytes: 100,
	}
	s := tracker.Stats(Query{})
	for name, got := range map[string]Totals{
		"object": s.Objects[0].Totals, "query": s.Totals, "timeline": s.Timeline.Points[0].Totals,
		"summary": tracker.Summary().Totals,
	} {
		if got != want {
			t.Errorf("%s: %+v, want %+v", name, got, want)
		}
	}
	if o := s.Objects[0]; o.Recent != 5 || o.Paths[0].Writers["controller"] != 5 || o.Burst.Writes != 4 {
		t.Errorf("recent %d, paths %v, burst %+v", o.Recent, o.Paths, o.Burst)
	}
	if o := s.Objects[0]; math.Round(o.AvoidedRate/o.AvoidableRate) != 3 ||
		s.Writers[0].Savings != (Savings{400, 100, 0}) {
		t.Errorf("avoided and avoidable are not kept apart: %+v, %+v", o.Rates, s.Writers[0])
	}
}

func TestRateIsRightFromTheStartAndFades(t *testing.T) {
	tracker, now := clocked(10)
	tracker.OnDecision(stored("old", 0, 1_000_000))
	for second := 1; second <= 900; second++ {
		tracker.OnDecision(stored("steady", second, 1000))
		*now = at(second)
		if second == 10 || second == 900 {
			if rate := tracker.Stats(Query{Name: "steady"}).Objects[0].StoredRate; math.Abs(rate-1000) > 20 {
				t.Errorf("after %d s the rate is %v, want 1000", second, rate)
			}
		}
	}
	byBytes, byRate := names(
		tracker.Stats(Query{}).Objects,
	), names(
		tracker.Busiest(1),
	)
	if byBytes != "old steady" ||
		byRate != "steady" {
		t.Errorf("by bytes %q, by rate %q", byBytes, byRate)
	}
	*now = at(7200)
	if len(tracker.Busiest(10)) > 0 {
		t.Error("objects are still busy two hours later")
	}
}

func TestBurstStartsAnewAfterTenQuietMinutes(t *testing.T) {
	tracker, _ := clocked(10)
	for _, second := range []int{0, 500, 1200, 1201} {
		tracker.OnDecision(stored("a", second, 1))
	}
	if o := tracker.Stats(Query{}).Objects[0]; o.Burst != (Burst{at(1200), at(1201), 2}) ||
		!o.FirstSeen.Equal(start) {
		t.Errorf("burst %+v, first seen %v", o.Burst, o.FirstSeen)
	}
}

func TestQuerySelects(t *testing.T) {
	tracker, _ := clocked(10)
	deployment, foreign := stored("deployment", 0, 2), stored("foreign", 0, 1)
	deployment.Object.Kind, deployment.Object.Namespace, deployment.Object.Bundle = fleet.BundleDeployment, "cluster-x",
		"ns/bundle"
	foreign.Object.Kind, foreign.Object.Namespace = "Lease.coordination.k8s.io", "other"
	for _, d := range []*admission.Decision{stored("bundle", 0, 3), deployment, foreign} {
		tracker.OnDecision(d)
	}
	for query, want := range map[Query]string{
		{}: "bundle deployment foreign", {Limit: 1}: "bundle", {Namespace: "ns"}: "bundle deployment",
		{Namespace: "cluster-x"}:          "deployment",
		{Kind: "bundles.fleet.cattle.io"}: "bundle", {Kind: "leases"}: "foreign", {Kind: "lease.apps"}: "",
		{Name: "foreign"}: "foreign",
	} {
		if got := names(tracker.Stats(query).Objects); got != want {
			t.Errorf("%+v: %q, want %q", query, got, want)
		}
	}
}

func TestGroupsAddUpWhenWritersOverflow(t *testing.T) {
	tracker, _ := clocked(10)
	for i := range 7 {
		d := stored("a", i, int64(100*(i+1)))
		d.Request.User = fmt.Sprint("user", i)
		tracker.OnDecision(d)
	}
	s := tracker.Stats(Query{})
	var got []string
	for _, group := range s.Writers {
		got = append(got, fmt.Sprint(group.Name, "=", group.WrittenBytes))
	}
	if want := "user6=700 (others)=600 user5=600 user4=500 user3=400"; strings.Join(got, " ") != want ||
		s.GitRepos[0].WrittenBytes != 2800 {
		t.Errorf("writers %v, repos %v", got, s.GitRepos)
	}
}

func TestMergedReplicasEqualOneTracker(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 7))
	whole, _ := clocked(10)
	a, _ := clocked(10)
	b, _ := clocked(10)
	for second := range 500 {
		d := stored(fmt.Sprint("o", random.IntN(6)), second, 1000, fmt.Sprint("status.p", random.IntN(3)))
		d.Request.User = fmt.Sprint("user", random.IntN(3))
		whole.OnDecision(d)
		if second < 100 && random.IntN(2) == 0 { // So that the timelines have steps of different lengths.
			a.OnDecision(d)
		} else {
			b.OnDecision(d)
		}
	}
	query := Query{AverageOver: time.Second, GroupBy: ByNamespace}
	got, want := Merge(query, a.Stats(query), b.Stats(query)), whole.Stats(query)
	for _, s := range []*Stats{&got, &want} {
		for i := range s.Writers {
			s.Writers[i].WrittenRate = math.Round(s.Writers[i].WrittenRate)
		}
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("merged:\n%+v\nwhole:\n%+v", got, want)
	}
}

func TestTimelineIsBoundedAndSaysWhereItStarts(t *testing.T) {
	tracker, _ := clocked(1)
	const day = 24 * 3600
	for second := 0; second < 3*day; second += 100 {
		tracker.OnDecision(stored("a", second, 1))
		if second == day {
			var sum int64
			for _, point := range tracker.timeline.Points {
				sum += point.StoredBytes
			}
			if sum != day/100+1 || !tracker.timeline.Start.IsZero() {
				t.Errorf("after a day the timeline holds %d bytes, from %v", sum, tracker.timeline.Start)
			}
		}
	}
	if line := tracker.timeline; len(line.Points) > maxPoints || line.Start.Before(at(day)) ||
		line.Start.After(at(2*day)) {
		t.Errorf("%d points from %v", len(line.Points), line.Start)
	}
}

func liveHeap() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestMemoryIsBoundedInBytes(t *testing.T) {
	for name, c := range map[string]struct {
		write         func(i int) *admission.Decision
		writes, least int
	}{
		"200 Bundles on 500 clusters": {writes: 100_000, least: 100_000, write: func(i int) *admission.Decision {
			d := stored(fmt.Sprint("platform-charts-", i%200), 0, 1, "status.ready", "status.modifiedStatus",
				"status.display.state", "status.conditions[].status")
			d.Object.Namespace = fmt.Sprint("cluster-fleet-default-production-0123456789ab-", i/200)
			d.Object.Kind, d.Object.Bundle, d.Object.Cluster = fleet.BundleDeployment, "fleet-default/"+d.Object.Name,
				fmt.Sprint("fleet-default/c", i/200)
			d.Request.User = "system:serviceaccount:" + d.Object.Namespace + ":request-agent"
			return d
		}},
		"100,000 Bundles in a rollout": {writes: 100_000, least: 100_000, write: func(i int) *admission.Decision {
			return stored(fmt.Sprint("platform-charts-", i), 0, 1, strings.Fields("a b c d e f g h i")...)
		}},
		"every string long and new": {writes: 16_000, least: 10_000, write: func(i int) *admission.Decision {
			long := func(n int) string { return fmt.Sprint(i, "-", n, strings.Repeat("x", 190)) }
			d := stored(long(0), 0, 1)
			for n := range 32 {
				d.Paths = append(d.Paths, long(n))
			}
			d.Request.User = strings.Repeat(long(0), 20)
			return d
		}},
	} {
		before := liveHeap()
		tracker, _ := clocked(Capacity)
		for i := range c.writes {
			tracker.OnDecision(c.write(i))
		}
		used := liveHeap() - before
		objects, evictions := tracker.Size()
		t.Logf("%s: %d objects in %.1f MB", name, objects, float64(used)/1e6)
		if used > Capacity*bytesPerObject*11/10 || objects < c.least || int(evictions) != c.writes-objects {
			t.Errorf("%s: %d objects in %d bytes, after %d evictions", name, objects, used, evictions)
		}
	}
}

func TestEvictionFreesAllThatAnObjectHeld(t *testing.T) {
	tracker, _ := clocked(2)
	fresh, _ := clocked(2)
	for i := range 50 {
		for n := range 300 {
			d := stored(fmt.Sprint("o", i), 300*i+n, 1, fmt.Sprint("status.", i, ".", n%40))
			d.Request.User, d.Object.GitRepo = fmt.Sprint("user", i, n%6), fmt.Sprint("repo", i, n)
			tracker.OnDecision(d)
			if i >= 48 {
				fresh.OnDecision(d)
			}
		}
	}
	if tracker.weight != fresh.weight || tracker.evictions != 48 {
		t.Errorf("weight %d, want %d", tracker.weight, fresh.weight)
	}
}

func TestConcurrentWritesAreAllCounted(t *testing.T) {
	tracker, _ := clocked(4)
	var writers sync.WaitGroup
	for w := range 8 {
		writers.Go(func() {
			for i := range 200 {
				tracker.OnDecision(stored(fmt.Sprint("o", w), i, 1, "status.x"))
				tracker.Stats(Query{Limit: 2})
			}
		})
	}
	writers.Wait()
	if got := tracker.Summary().Writes; got != 1600 {
		t.Errorf("%d writes", got)
	}
}

// BenchmarkRecord sets counting a write, with its detectors, beside reading and deciding it.
func BenchmarkRecord(b *testing.B) {
	settings, err := config.Parse(nil, nil)
	require.NoError(b, err)
	engine := &admission.Engine{
		Config: func() *config.Config { return settings },
		Ledger: budget.NewLedger(10),
		Now:    time.Now,
	}
	bundle := reviews.Bundle("shop", 1_000_000).Progress(40, 100)
	committed := bundle.DeepCopy()
	committed.Spec.Resources[1].Content += "x"
	deployment := fixture.NewBundleDeployment(bundle, "cluster-x", "x").Report(nil, fixture.Starting(3))
	for name, write := range map[string]reviews.Write{
		"progress":  reviews.Status(bundle, bundle.DeepCopy().Progress(41, 100)),
		"new files": {Stored: fixture.JSON(bundle), Incoming: fixture.JSON(committed)},
		"deployment": {
			Kind: fleet.BundleDeployment, Subresource: "status",
			Stored: fixture.JSON(deployment), Incoming: fixture.JSON(deployment.Report(nil, nil)),
		},
	} {
		text := write.JSON()
		decide := func() *admission.Decision {
			request, err := review.Parse(text)
			require.NoError(b, err)
			return engine.Admit(request)
		}
		tracker, d := New(Capacity, time.Now), decide()
		b.Run(name+"/decide", func(b *testing.B) {
			for b.Loop() {
				decide()
			}
		})
		b.Run(name+"/entry", func(b *testing.B) {
			for b.Loop() {
				tracker.OnDecision(d)
			}
		})
	}
}

// A released command reads a newer guard's answer by these names, and a newer command a released guard's.
func TestSnapshotKeepsItsReleasedJSON(t *testing.T) {
	var released Stats
	require.NoError(
		t,
		json.Unmarshal(
			[]byte(`{"objects":[{"kind":"BundleDeployment","name":"a","recentWrites":9,"signs":{"otherSample":9},
		"writers":[{"name":"agent","savedBytes":7}],"paths":[{"path":"status.modifiedStatus","writes":9}]}]}`),
			&released,
		),
	)
	got := released.Objects[0].Diagnose()
	require.Equal(t, []string{cause.SampleLoop, "agent", "status.modifiedStatus"},
		[]string{got.Cause.ID, got.Writer, got.MainPath})

	tracker, _ := clocked(1)
	tracker.OnDecision(stored("a", 0, 1, "status.x"))
	text, err := json.Marshal(tracker.Stats(Query{}))
	require.NoError(t, err)
	for _, want := range []string{`"signs":{"statusWrite":1}`, `"paths":[{"path":"status.x",` +
		`"writes":1,`, `"recentWrites":1`, `"savedBytes":0`, `"gitRepos":[{"name":"ns/repo"`} {
		require.Contains(t, string(text), want)
	}
}

func TestGroupsByOwnerAndBundle(t *testing.T) {
	tracker, _ := clocked(10)
	deployment, pod := stored("a", 0, 2), stored("web-1", 0, 1)
	deployment.Object.Kind, deployment.Object.Namespace, deployment.Object.Bundle = fleet.BundleDeployment, "cluster-x",
		"ns/a"
	pod.Object = fleet.Object{Kind: "Pod", Namespace: "apps", Name: "web-1"}
	pod.Request.Incoming, _ = dedupe.Read([]byte(`{"metadata":{"ownerReferences":[{"kind":"ReplicaSet",`+
		`"name":"web"}]}}`), nil)
	for _, d := range []*admission.Decision{stored("a", 0, 4), deployment, pod} {
		tracker.OnDecision(d)
	}
	for by, want := range map[Grouping]string{
		ByKind: "Bundle=4;BundleDeployment=2;Pod=1;", ByNamespace: "ns=4;cluster-x=2;apps=1;",
		ByOwner: "GitRepo ns/repo=4;Bundle ns/a=2;ReplicaSet apps/web=1;", ByBundle: "ns/a=6;=1;",
	} {
		got, s := "", tracker.Stats(Query{GroupBy: by})
		for _, group := range s.GroupsBy(by) {
			got += fmt.Sprint(group.Name, "=", group.WrittenBytes, ";")
		}
		require.Equal(t, want, got, by)
	}
}

// BenchmarkSnapshot measures a query of a full tracker, which holds the lock for 256 objects at a time.
func BenchmarkSnapshot(b *testing.B) {
	tracker, _ := clocked(Capacity)
	for i := range Capacity {
		tracker.OnDecision(stored(fmt.Sprint("o", i), 0, int64(i), "status.x"))
	}
	b.Run("top", func(b *testing.B) {
		for b.Loop() {
			tracker.Stats(Query{Limit: 20})
		}
	})
	b.Run("scrape", func(b *testing.B) {
		for b.Loop() {
			tracker.Busiest(10)
		}
	})
}
