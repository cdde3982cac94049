package server

import (
	"context"
	"math"
	"os"
	"runtime/debug"
	"runtime/metrics"

	"k8s.io/apimachinery/pkg/util/wait"
)

const liveHeap = "/gc/heap/live:bytes"

// paceCollector collects garbage sooner as the tables fill, until ctx ends. Go's own pace would let it grow right up to
// GOMEMLIMIT, and leave no room for a burst of reviews. With GOGC set, or GOMEMLIMIT not, it does nothing.
func paceCollector(ctx context.Context) {
	limit := debug.SetMemoryLimit(-1)
	if os.Getenv("GOGC") != "" || limit == math.MaxInt64 {
		return
	}
	live, inForce := []metrics.Sample{{Name: liveHeap}}, 100
	wait.Until(func() {
		metrics.Read(live)
		if percent := gcPercent(int64(live[0].Value.Uint64()), limit); percent != inForce {
			inForce = percent
			debug.SetGCPercent(percent)
		}
	}, pollEvery, ctx.Done())
}

// gcPercent aims at just over half of GOMEMLIMIT, with which the whole process takes under half of the chart's limit.
// Its floor bounds the collector's share of the CPU.
func gcPercent(live, limit int64) int {
	return int(min(max(100*(limit/100*53-live)/max(1, live), 6), 100))
}
