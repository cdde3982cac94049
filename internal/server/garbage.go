package server

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	liveHeap = "/gc/heap/live:bytes"
	// garbageBytes is what some 400 reviews leave.
	garbageBytes = 6 << 20
)

// paceCollector collects after every garbageBytes, until ctx ends, unless GOGC is set. Go's own pace would let garbage grow as
// large as the tables, which would double the guard's memory.
func paceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	live, inForce := []metrics.Sample{{Name: liveHeap}}, 100
	wait.Until(func() {
		metrics.Read(live)
		if percent := gcPercent(live[0].Value.Uint64()); percent != inForce {
			inForce = percent
			debug.SetGCPercent(percent)
		}
	}, pollEvery, ctx.Done())
}

// gcPercent has a floor, so that the collector's share of the CPU does not grow with larger tables.
func gcPercent(live uint64) int {
	return int(min(max(100*garbageBytes/max(1, live), 8), 200))
}
