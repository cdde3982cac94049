//go:build traces

package tracefile_test

import (
	"maps"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/bundleguard/bundleguard/internal/cause"
	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/input"
)

// recorded replays a recording of real Fleet from the directory that FLEET_TRACES names.
func recorded(t *testing.T, name string) churn.Stats {
	t.Helper()
	dir := os.Getenv("FLEET_TRACES")
	if dir == "" {
		t.Fatal("set FLEET_TRACES to the directory that holds " + name)
	}
	file, err := input.Open(filepath.Join(dir, name), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	stats, _, err := run(t, file)
	if err != nil {
		t.Fatal(err)
	}
	return stats
}

func TestRecordedSampleLoop(t *testing.T) {
	s := recorded(t, "v0.11.3-sample-loop.jsonl.gz")
	if len(s.Objects) != 2 || s.Objects[0].Kind != "Bundle" {
		t.Fatalf("objects: %+v", s.Objects)
	}
	// Each turn is one sample, and one write by the controller that changes nothing.
	for _, o := range s.Objects {
		if want := map[string]int64{
			"identical": 50,
			"resample":  50,
		}; !maps.Equal(o.Classes, want) ||
			o.Diagnose().Cause.ID != "sample-loop" {
			t.Errorf("%s: classes %v, cause %+v", o.ID(), o.Classes, o.Diagnose().Cause)
		}
	}
	want := cause.Echo{
		Namespace: "cluster-x", Name: "eso-eso", Cluster: "fleet-default/x", Only: true,
		Writer: "system:serviceaccount:cluster-x:request-agent", Path: "status.modifiedStatus",
	}
	if got := s.Objects[0].Diagnose().Echo; got == nil || *got != want {
		t.Errorf("echo %+v", got)
	}
	// etcd's own counter read 19.3 MB a minute in this loop. Three samples and one more each minute pass.
	if perMinute := s.WrittenRate * 60; math.Abs(perMinute/19.3e6-1) > 0.06 || s.Absorbed != 2*(50-4) ||
		s.Rejected != 0 {
		t.Errorf("%.0f bytes a minute, %+v", perMinute, s.Totals)
	}
}

func TestRecordedRollout(t *testing.T) {
	s := recorded(t, "v0.16.1-rollout-100-clusters.jsonl.gz")
	bundle := &s.Objects[0]
	diagnosis := bundle.Diagnose()
	if bundle.Kind != "Bundle" || bundle.Class() != "progress" || bundle.Classes["resample"] != 0 ||
		diagnosis.Cause.ID != "fan-out" || len(diagnosis.Also) > 0 || diagnosis.Echo != nil {
		t.Errorf("%s: classes %v, %+v", bundle.ID(), bundle.Classes, diagnosis)
	}
	if content := &s.Objects[1]; content.Kind != "Content" || content.Diagnose().Cause.ID != "fan-out" {
		t.Errorf("%s: %+v", content.ID(), content.Diagnose())
	}
	for _, o := range s.Objects[2:] {
		if got := o.Diagnose().Cause.ID; got != cause.Unknown || o.Absorbed+o.Deferred+o.Rejected > 0 {
			t.Errorf("the healthy %s was called %s, and %d of its writes were held back", o.ID(), got,
				o.Absorbed+o.Deferred+o.Rejected)
		}
	}
	// etcd's own counter read 99 MB for this rollout.
	if len(s.Objects) != 102 || math.Abs(float64(s.WrittenBytes)/99e6-1) > 0.03 || s.AvoidedBytes < s.WrittenBytes*3/4 {
		t.Errorf("%d objects, %+v", len(s.Objects), s.Totals)
	}
}
