package server

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/bundleguard/bundleguard/internal/record/metrics"
	"github.com/bundleguard/bundleguard/internal/server/wake"

	utilrand "k8s.io/apimachinery/pkg/util/rand"
)

// drainTimeout, with the chart's shutdown delay, stays within a pod's 30 seconds of grace.
const drainTimeout = 15 * time.Second

func (g *guard) newWaker() {
	g.wakes = wake.NewAPIServer(g.cluster)
	g.waker = wake.New(wake.Options{
		Cluster: g.wakes, Key: utilrand.String(10), Config: g.config.Current, Paused: g.paused,
		Replicas: g.options.Replicas, Now: time.Now, Log: g.log,
	})
}

// runWaker wakes everything as soon as stop ends. The function that it returns is for when the hooks have closed, and sends
// what is left.
func (g *guard) runWaker(stop, running context.Context) (drain func()) {
	var stopped sync.WaitGroup
	stopped.Go(func() { g.wakes.Run(running) })
	stopped.Go(func() { g.waker.Run(running) })
	context.AfterFunc(stop, g.waker.Close)
	return func() {
		stopped.Wait()
		g.waker.Close()
		ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
		defer cancel()
		g.waker.Drain(ctx)
	}
}

func scrapeWakes(out metrics.Scrape, s *wake.Status, now time.Time) {
	for _, k := range s.Kinds {
		out.Gauge("behind_objects", "Objects whose latest status is deferred.", float64(k.Behind), "kind", k.Kind)
		out.Gauge("behind_seconds", "How long the object that fell behind first has been so.", max(0, now.Sub(cmp.Or(k.Since, now)).Seconds()), "kind", k.Kind)
		out.Flag("can_wake", "1 while the guard can wake the kind's controller, and so defer.", k.Problem == "", "kind", k.Kind)
	}
	out.Flag("behind_recorded", "1 unless the last write of the record of what is behind failed.", s.RecordProblem == "")
	for result, n := range map[string]int64{"ok": s.Wakes, "failed": s.Failures} {
		out.Counter("wakes_total", "Wakes sent.", float64(n), "result", result)
	}
}
