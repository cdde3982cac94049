package churn

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/cause"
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

// entry is what the tracker remembers of one object. Its types are narrow because there are 100,000 of them.
type entry struct {
	name                                                               string
	kind, resource, namespace, gitRepo, helmOp, bundle, cluster, owner string

	stored, avoided, avoidable, relabel          int64
	rates                                        rates
	classes                                      [dedupe.Relabel + 1]uint32
	costless, absorbed, deferred, rejected, size uint32
	etcdLimit                                    uint32
	// first and burstStart are Unix times. burstWrites leaves out identical and refused writes.
	first, burstStart, burstWrites uint32

	memory cause.UIDHistory
	// created means that its create was seen.
	created bool
	// recent is the number of writes that patterns and paths describe.
	recent   uint8
	patterns cause.Counts
	// labels are those of Object.
	labels string
	// files are those of cause.History.
	files   []string
	paths   []pathCount
	writers []writerCount
}

// pathCount counts one writer's changes of one path. The first count of a path holds the detectors' memory of it.
type pathCount struct {
	path   string
	memory cause.FieldHistory
	// writer is an index into the entry's writers, or maxWriters for one that lost its place there.
	writer, writes uint8
}

type writerCount struct {
	writer          string
	writes, creates uint32
	written         int64
	savings         Savings
}

func newEntry(w *write) *entry {
	return &entry{
		name:      w.Object.Name,
		kind:      w.Object.Kind,
		resource:  w.resource,
		namespace: w.Object.Namespace,
		first:     uint32(w.Time.Unix()),
	}
}

// weight is about the memory that an entry takes: its texts, and a round figure for each struct.
func (e *entry) weight() int {
	const perEntry, perPath, perWriter = 400, 48, 56
	bytes := perEntry + perPath*len(e.paths) + perWriter*len(e.writers)
	texts := [...]string{e.name, e.kind, e.resource, e.namespace, e.gitRepo, e.helmOp, e.bundle, e.cluster, e.owner}
	bytes += len(e.labels)
	for _, text := range texts {
		bytes += len(text)
	}
	for _, file := range e.files {
		bytes += perPath + len(file)
	}
	for _, count := range e.paths {
		bytes += len(count.path)
	}
	for _, count := range e.writers {
		bytes += len(count.writer)
	}
	return bytes
}

func (e *entry) lastWritten() time.Time {
	return time.UnixMilli(max(e.rates.lastMilli, int64(e.first)*1000))
}

func (e *entry) add(w *write) {
	// Where a GitRepo and a HelmOp take turns at owning a Bundle, both are remembered.
	e.gitRepo, e.helmOp = cmp.Or(w.Object.GitRepo, e.gitRepo), cmp.Or(w.Object.HelmOp, e.helmOp)
	e.bundle, e.cluster, e.owner = w.Object.Bundle, w.Object.Cluster, w.owner
	e.labels = cmp.Or(w.labels, e.labels)

	e.size, e.etcdLimit = uint32(min(w.Bytes, math.MaxUint32)), uint32(w.etcdLimit)
	e.classes[w.Class]++
	e.absorbed += uint32(w.totals.Absorbed)
	e.costless += uint32(w.totals.Costless)
	e.deferred += uint32(w.totals.Deferred)
	e.rejected += uint32(w.totals.Rejected)
	e.stored += w.totals.StoredBytes
	e.avoided += w.totals.AvoidedBytes
	e.avoidable += w.totals.AvoidableBytes
	e.relabel += w.totals.RelabelBytes
	writer := e.addWriter(w)

	w.Pause = w.Time.Sub(time.UnixMilli(e.rates.lastMilli))
	e.memory.FollowUID(&w.Write, &e.patterns)
	if w.totals.WrittenBytes > 0 || w.TooLarge { // Neither an identical write nor a retry says anything new.
		e.addRecent(w, writer)
	}
	if w.totals.WrittenBytes == 0 {
		return
	}
	if w.Pause > burstGap {
		e.burstStart, e.burstWrites = uint32(w.Time.Unix()), 0
	}
	if !w.Refused {
		e.burstWrites++
		e.created = e.created || w.Stored == nil
	}
	e.rates.add(w)
}

func (e *entry) addRecent(w *write, writer uint8) {
	if e.recent == recentLimit {
		e.halve()
	}
	e.recent++
	for n, name := range w.Paths {
		e.countPath(w, pathCount{path: name, writer: writer, writes: 1}, len(w.Paths)-n)
	}
	w.FollowFields(writer, e.fields)
	e.files = w.FollowFiles(e.files, &e.patterns)
	e.patterns.Add(&w.Write)
}

// countPath counts one change of a path. left is how many of the write's paths are still to be counted.
func (e *entry) countPath(w *write, change pathCount, left int) {
	known := slices.IndexFunc(e.paths,
		func(t pathCount) bool { return t.writer == change.writer && t.path == change.path })
	if known >= 0 {
		e.paths[known].writes++
		return
	}
	if len(e.paths) < maxPaths {
		e.paths = append(slices.Grow(e.paths, min(left, maxPaths-len(e.paths))), change)
		return
	}
	stale := slices.IndexFunc(e.paths, w.mayReplace)
	if stale >= 0 {
		e.paths = append(slices.Delete(e.paths, stale, stale+1), change)
	}
}

// mayReplace reports whether a path changed only once, in an earlier write. Such a path gives up its place, because the
// first status of a new object can take every place.
func (w *write) mayReplace(t pathCount) bool {
	return t.writes == 1 && !slices.Contains(w.Paths, t.path)
}

// fields yields each path once, with the detectors' memory of it.
func (e *entry) fields(yield func(string, *cause.FieldHistory) bool) {
	for i, count := range e.paths {
		first := !slices.ContainsFunc(e.paths[:i], func(t pathCount) bool { return t.path == count.path })
		if first && !yield(count.path, &e.paths[i].memory) {
			return
		}
	}
}

// halve halves the recent counts, which also frees the places of paths that have stopped changing.
func (e *entry) halve() {
	e.recent /= 2
	for i := range e.patterns {
		e.patterns[i] /= 2
	}
	for i := range e.paths {
		e.paths[i].writes /= 2
		e.paths[i].memory.Absorbable /= 2
	}
	e.paths = slices.DeleteFunc(e.paths, func(t pathCount) bool { return t.writes == 0 })
}

// addWriter counts the write for its writer. When all places are taken, a new writer replaces the one that wrote least.
func (e *entry) addWriter(w *write) (index uint8) {
	i := slices.IndexFunc(e.writers, func(t writerCount) bool { return t.writer == w.Writer })
	if i < 0 {
		i = len(e.writers)
		if i < maxWriters {
			e.writers = append(e.writers, writerCount{})
		} else {
			least := slices.MinFunc(e.writers, func(a, b writerCount) int { return cmp.Compare(a.written, b.written) })
			i = slices.Index(e.writers, least)
			for n := range e.paths {
				if e.paths[n].writer == uint8(i) {
					e.paths[n].writer = maxWriters
				}
			}
		}
		e.writers[i] = writerCount{writer: w.Writer}
	}
	e.writers[i].writes++
	e.writers[i].written += w.totals.WrittenBytes
	e.writers[i].savings = e.writers[i].savings.plus(w.totals.Savings())
	if w.Stored == nil {
		e.writers[i].creates++
	}
	return uint8(i)
}
