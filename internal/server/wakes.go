package server

import (
	"cmp"
	"time"

	utilrand "k8s.io/apimachinery/pkg/util/rand"

	"github.com/bundleguard/bundleguard/internal/cmstore"
	"github.com/bundleguard/bundleguard/internal/metrics"
	"github.com/bundleguard/bundleguard/internal/wake"
)

func (g *guard) newWaker() {
	g.behind = cmstore.New(g.cluster.ConfigMaps(), wake.ConfigMapName)
	g.waker = wake.New(wake.Options{
		Cluster: &wake.APIServer{Cluster: g.cluster}, Store: g.behind, Key: utilrand.String(10),
		Config: g.config.Current, Paused: g.paused, Ledger: g.ledger,
		Replicas: g.options.Replicas, Log: g.log,
	})
}

func scrapeWakes(out metrics.Scrape, s *wake.Status, now time.Time) {
	for _, k := range s.Kinds {
		out.Gauge("behind_objects", "Objects whose latest status is deferred.", float64(k.Behind), "kind", k.Kind)
		out.Gauge("behind_seconds", "How long the object that fell behind first has been so.",
			max(0, now.Sub(cmp.Or(k.Since, now)).Seconds()), "kind", k.Kind)
		out.Flag("can_wake", "1 while the guard can wake the kind's controller, and so defer.", k.Problem == "", "kind",
			k.Kind)
	}
	out.Flag("behind_recorded", "1 unless the last write of the record of what is behind failed.",
		s.CheckpointProblem == "")
	for result, n := range map[string]int64{"ok": s.Wakes, "failed": s.Failures} {
		out.Counter("wakes_total", "Wakes sent.", float64(n), "result", result)
	}
}
