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

// record is one object's history. Its types are narrow because there are 100,000 of them.
type record struct {
	name                                                               string
	kind, resource, namespace, gitRepo, helmOp, bundle, cluster, owner string

	stored, avoided, avoidable, relabel          int64
	rates                                        rates
	classes                                      [dedupe.Relabel + 1]uint32
	costless, absorbed, deferred, rejected, size uint32
	etcdLimit                                    uint32
	// first and burstStart are Unix times. burstWrites leaves out identical and refused writes.
	first, burstStart, burstWrites uint32

	memory cause.Memory
	// created means that its create was seen.
	created bool
	// recent is the number of writes that patterns and paths describe.
	recent   uint8
	patterns cause.Counts
	// files are those of cause.History.
	files   []string
	paths   []pathTally
	writers []writerTally
}

// pathTally counts one writer's changes of one path. The first tally of a path holds the detectors' memory of it.
type pathTally struct {
	path   string
	memory cause.FieldMemory
	// writer is an index into the record's writers, or maxWriters for one that lost its place there.
	writer, writes uint8
}

type writerTally struct {
	writer          string
	writes, creates uint32
	written         int64
	savings         Savings
}

func newRecord(w *write) *record {
	return &record{
		name:      w.Object.Name,
		kind:      w.Object.Kind,
		resource:  w.resource,
		namespace: w.Object.Namespace,
		first:     uint32(w.Time.Unix()),
	}
}

// weight is about the memory that a record takes: its texts, and a round figure for each struct.
func (r *record) weight() int {
	const perRecord, perTally, perWriter = 400, 48, 56
	bytes := perRecord + perTally*len(r.paths) + perWriter*len(r.writers)
	for _, text := range [...]string{r.name, r.kind, r.resource, r.namespace, r.gitRepo, r.helmOp, r.bundle, r.cluster, r.owner} {
		bytes += len(text)
	}
	for _, file := range r.files {
		bytes += perTally + len(file)
	}
	for _, tally := range r.paths {
		bytes += len(tally.path)
	}
	for _, tally := range r.writers {
		bytes += len(tally.writer)
	}
	return bytes
}

func (r *record) lastWritten() time.Time {
	return time.UnixMilli(max(r.rates.lastMilli, int64(r.first)*1000))
}

func (r *record) add(w *write) {
	// Where a GitRepo and a HelmOp take turns at owning a Bundle, both stay on record.
	r.gitRepo, r.helmOp = cmp.Or(w.Object.GitRepo, r.gitRepo), cmp.Or(w.Object.HelmOp, r.helmOp)
	r.bundle, r.cluster, r.owner = w.Object.Bundle, w.Object.Cluster, w.owner

	r.size, r.etcdLimit = uint32(min(w.Bytes, math.MaxUint32)), uint32(w.etcdLimit)
	r.classes[w.Class]++
	r.absorbed += uint32(w.totals.Absorbed)
	r.costless += uint32(w.totals.Costless)
	r.deferred += uint32(w.totals.Deferred)
	r.rejected += uint32(w.totals.Rejected)
	r.stored += w.totals.StoredBytes
	r.avoided += w.totals.AvoidedBytes
	r.avoidable += w.totals.AvoidableBytes
	r.relabel += w.totals.RelabelBytes
	writer := r.addWriter(w)

	w.Pause = w.Time.Sub(time.UnixMilli(r.rates.lastMilli))
	r.memory.FollowUID(&w.Write, &r.patterns)
	if w.totals.WrittenBytes > 0 || w.TooLarge { // Neither an identical write nor a retry says anything new.
		r.addRecent(w, writer)
	}
	if w.totals.WrittenBytes == 0 {
		return
	}
	if w.Pause > burstGap {
		r.burstStart, r.burstWrites = uint32(w.Time.Unix()), 0
	}
	if !w.Refused {
		r.burstWrites++
		r.created = r.created || w.Stored == nil
	}
	r.rates.add(w)
}

func (r *record) addRecent(w *write, writer uint8) {
	if r.recent == recentLimit {
		r.halve()
	}
	r.recent++
	for n, name := range w.Paths {
		if i := slices.IndexFunc(
			r.paths,
			func(t pathTally) bool { return t.writer == writer && t.path == name },
		); i >= 0 {
			r.paths[i].writes++
		} else if len(
			r.paths,
		) < maxPaths {
			r.paths = append(slices.Grow(r.paths, min(len(w.Paths)-n, maxPaths-len(r.paths))),
				pathTally{path: name, writer: writer, writes: 1})
		} else if i := slices.IndexFunc(
			r.paths,
			w.mayReplace,
		); i >= 0 {
			r.paths = append(slices.Delete(r.paths, i, i+1), pathTally{path: name, writer: writer, writes: 1})
		}
	}
	w.FollowFields(writer, r.fields)
	r.files = w.FollowFiles(r.files, &r.patterns)
	r.patterns.Add(&w.Write)
}

// mayReplace picks a path that changed only once, earlier. Filling in a new object's status can take up every place.
func (w *write) mayReplace(t pathTally) bool {
	return t.writes == 1 && !slices.Contains(w.Paths, t.path)
}

// fields yields each path once, with the detectors' memory of it.
func (r *record) fields(yield func(string, *cause.FieldMemory) bool) {
	for i, tally := range r.paths {
		first := !slices.ContainsFunc(r.paths[:i], func(t pathTally) bool { return t.path == tally.path })
		if first && !yield(tally.path, &r.paths[i].memory) {
			return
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
		r.paths[i].memory.Idle /= 2
	}
	r.paths = slices.DeleteFunc(r.paths, func(t pathTally) bool { return t.writes == 0 })
}

// addWriter gives a new writer the place of the one that wrote least, if there is no other.
func (r *record) addWriter(w *write) (index uint8) {
	i := slices.IndexFunc(r.writers, func(t writerTally) bool { return t.writer == w.Writer })
	if i < 0 {
		if i = len(r.writers); i < maxWriters {
			r.writers = append(r.writers, writerTally{})
		} else {
			i = slices.Index(
				r.writers,
				slices.MinFunc(r.writers, func(a, b writerTally) int { return cmp.Compare(a.written, b.written) }),
			)
			for n := range r.paths {
				if r.paths[n].writer == uint8(i) {
					r.paths[n].writer = maxWriters
				}
			}
		}
		r.writers[i] = writerTally{writer: w.Writer}
	}
	r.writers[i].writes++
	r.writers[i].written += w.totals.WrittenBytes
	r.writers[i].savings = r.writers[i].savings.plus(w.totals.Savings())
	if w.Stored == nil {
		r.writers[i].creates++
	}
	return uint8(i)
}
