package churn

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/fleet/cause"
)

const (
	// burstGap is the quiet after which the next write starts a new burst. etcd has compacted the last one by then.
	burstGap = 10 * time.Minute
	// recentLimit is the number of writes at which the counts of paths and patterns are halved, so that they describe
	// the latest hundred or so.
	recentLimit = 128
	maxPaths    = 24
	maxWriters  = 4
)

// record is one object's history. Its types are narrow because there are 100,000 of them.
type record struct {
	name                                              string
	kind, namespace, gitRepo, helmOp, bundle, cluster text

	stored, avoided, avoidable int64
	rates                      rates
	classes                    [dedupe.Change + 1]uint32
	absorbed, rejected, size   uint32
	// first and burstStart are Unix times. burstWrites leaves out identical and refused writes.
	first, burstStart, burstWrites uint32

	memory cause.Memory
	// recent is the number of writes that patterns and paths describe.
	recent   uint8
	patterns cause.Counts
	paths    []pathTally
	writers  []writerTally
}

type pathTally struct {
	path   text
	writes uint8
}

type writerTally struct {
	writer         text
	writes         uint32
	written, saved int64
}

func newRecord(w *write) *record {
	return &record{
		name: strings.Clone(w.Object.Name), kind: unique.Make(w.Object.Kind), namespace: unique.Make(w.Object.Namespace),
		first: uint32(w.time.Unix()),
	}
}

func (r *record) lastWritten() time.Time {
	return time.UnixMilli(max(r.rates.lastMilli, int64(r.first)*1000))
}

func (r *record) add(w *write) {
	r.gitRepo, r.helmOp = unique.Make(w.Object.GitRepo), unique.Make(w.Object.HelmOp)
	r.bundle, r.cluster = unique.Make(w.Object.Bundle), unique.Make(w.Object.Cluster)

	r.size = uint32(min(w.Bytes, math.MaxUint32))
	r.classes[w.Class]++
	r.absorbed += uint32(w.totals.Absorbed)
	r.rejected += uint32(w.totals.Rejected)
	r.stored += w.totals.StoredBytes
	r.avoided += w.totals.AvoidedBytes
	r.avoidable += w.totals.AvoidableBytes
	r.addWriter(w)

	w.Pause = w.time.Sub(time.UnixMilli(r.rates.lastMilli))
	r.memory.FollowUID(&w.Write, &r.patterns)
	if w.totals.WrittenBytes == 0 {
		return // Neither an identical write nor a retry says anything new.
	}
	if w.Pause > burstGap {
		r.burstStart, r.burstWrites = uint32(w.time.Unix()), 0
	}
	if !w.Refused {
		r.burstWrites++
	}
	r.rates.add(w)
	r.addRecent(w)
}

func (r *record) addRecent(w *write) {
	if r.recent == recentLimit {
		r.halve()
	}
	r.recent++
	r.patterns.Add(&w.Write)
	for n, name := range w.Paths {
		path := unique.Make(name)
		if i := slices.IndexFunc(r.paths, func(t pathTally) bool { return t.path == path }); i >= 0 {
			r.paths[i].writes++
		} else if len(r.paths) < maxPaths {
			r.paths = append(slices.Grow(r.paths, min(len(w.Paths)-n, maxPaths-len(r.paths))), pathTally{path, 1})
		}
	}
}

// halve also frees the places of paths that have stopped changing.
func (r *record) halve() {
	r.recent /= 2
	for i := range r.patterns {
		r.patterns[i] /= 2
	}
	for i := range r.paths {
		r.paths[i].writes /= 2
	}
	r.paths = slices.DeleteFunc(r.paths, func(t pathTally) bool { return t.writes == 0 })
}

// addWriter gives a new writer the place of the one that wrote least, if there is no other.
func (r *record) addWriter(w *write) {
	writer := unique.Make(w.Writer)
	i := slices.IndexFunc(r.writers, func(t writerTally) bool { return t.writer == writer })
	if i < 0 {
		if i = len(r.writers); i < maxWriters {
			r.writers = append(r.writers, writerTally{})
		} else {
			i = slices.Index(r.writers, slices.MinFunc(r.writers, func(a, b writerTally) int { return cmp.Compare(a.written, b.written) }))
		}
		r.writers[i] = writerTally{writer: writer}
	}
	r.writers[i].writes++
	r.writers[i].written += w.totals.WrittenBytes
	r.writers[i].saved += w.totals.Saved()
}
