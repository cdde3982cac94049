package churn

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"
	"unsafe"

	"github.com/bundleguard/bundleguard/dedupe"
)

const (
	// burstGap is the quiet after which the next write starts a new burst. etcd has compacted the last one by then.
	burstGap = 10 * time.Minute
	// recentLimit is the number of writes at which paths and signs are halved, so that they describe the latest
	// hundred or so.
	recentLimit = 128
	maxPaths    = 24
	maxWriters  = 4
	// recordOverhead is an entry of the LRU's list, and its places in the LRU's map and the tracker's slots.
	recordOverhead = 80 + 24 + 8
)

// record is one object's history. Its types are narrow because there are 100,000 of them.
type record struct {
	name                                              string
	kind, namespace, gitRepo, helmOp, bundle, cluster symbol

	stored, avoided, avoidable int64
	rates                      rates
	classes                    [dedupe.Change + 1]uint32
	absorbed, rejected, size   uint32
	// first and burstStart are Unix times. burstWrites leaves out identical and refused writes.
	first, burstStart, burstWrites uint32

	// uid is that of the last update, and creates counts the creates since, which may all have failed.
	uid, syncPair uint32
	creates       uint8
	// forgotten tells a reader that still holds the record that its symbols are no longer its own.
	forgotten bool
	// recent is the number of writes that signs and paths describe.
	recent uint8
	signs  [len(allSigns)]uint8

	paths   []pathTally
	writers []writerTally
}

// pathTally is a path's symbol in 24 bits, and its count of recent writes in the lowest 8.
type pathTally uint32

const maxPathSymbol = 1<<24 - 1

func (t pathTally) path() symbol { return symbol(t >> 8) }
func (t pathTally) writes() int  { return int(t & 0xff) }

type writerTally struct {
	writer         symbol
	writes         uint32
	written, saved int64
}

func newRecord(w *write, table *symbols) *record {
	return &record{
		name: strings.Clone(w.object.Name), kind: table.acquire(w.object.Kind), namespace: table.acquire(w.object.Namespace),
		first: uint32(w.time.Unix()),
	}
}

func (r *record) weight() int {
	const allocationSlack = 16
	return recordOverhead + int(unsafe.Sizeof(*r)) + len(r.name) + allocationSlack +
		cap(r.paths)*int(unsafe.Sizeof(pathTally(0))) + cap(r.writers)*int(unsafe.Sizeof(writerTally{}))
}

func (r *record) release(table *symbols) {
	for _, id := range [...]symbol{r.kind, r.namespace, r.gitRepo, r.helmOp, r.bundle, r.cluster} {
		table.release(id)
	}
	for _, tally := range r.paths {
		table.release(tally.path())
	}
	for _, tally := range r.writers {
		table.release(tally.writer)
	}
	r.forgotten = true
}

func (r *record) add(w *write, table *symbols) {
	table.set(&r.gitRepo, w.object.GitRepo)
	table.set(&r.helmOp, w.object.HelmOp)
	table.set(&r.bundle, w.object.Bundle)
	table.set(&r.cluster, w.object.Cluster)

	r.size = uint32(min(w.size, math.MaxUint32))
	r.classes[w.class]++
	r.absorbed += uint32(w.totals.Absorbed)
	r.rejected += uint32(w.totals.Rejected)
	r.stored += w.totals.StoredBytes
	r.avoided += w.totals.AvoidedBytes
	r.avoidable += w.totals.AvoidableBytes
	r.addWriter(w, table)

	newBurst := w.time.Sub(time.UnixMilli(r.rates.lastMilli)) > burstGap
	if w.totals.WrittenBytes > 0 {
		if newBurst {
			r.burstStart, r.burstWrites = uint32(w.time.Unix()), 0
		}
		if !w.refused {
			r.burstWrites++
		}
	}
	r.followIdentity(w, newBurst)
	r.rates.add(w)
	if w.totals.WrittenBytes > 0 { // Neither an identical write nor a retry says anything new.
		r.addRecent(w, table)
	}
}

// followIdentity notices one name under new UIDs. A create of what already exists passes the hooks before it fails, so
// creates are taken back if the old UID turns up again.
func (r *record) followIdentity(w *write, newBurst bool) {
	recreated := Recreated.index()
	switch {
	case w.create && (w.refused || r.stored == w.totals.StoredBytes || newBurst):
		if !w.refused {
			r.uid = 0
		}
	case w.create:
		w.signs[recreated] = true
		r.creates = min(r.creates, recentLimit) + 1
	case w.uid == r.uid:
		r.signs[recreated] -= min(r.signs[recreated], r.creates)
		r.creates = 0
	default:
		w.signs[recreated] = r.uid != 0 && r.creates == 0 && !newBurst
		r.uid, r.creates = w.uid, 0
	}
}

func (r *record) addRecent(w *write, table *symbols) {
	if w.syncPair != 0 {
		w.signs[SyncFlipped.index()] = w.syncPair == r.syncPair
		r.syncPair = w.syncPair
	}
	if r.recent == recentLimit {
		r.halve(table)
	}
	r.recent++
	for i, shown := range w.signs {
		if shown {
			r.signs[i]++
		}
	}
	for n, path := range w.paths {
		if i := slices.IndexFunc(r.paths, func(t pathTally) bool { return table.text(t.path()) == path }); i >= 0 {
			r.paths[i]++
		} else if len(r.paths) < maxPaths && len(table.entries) < maxPathSymbol {
			r.paths = slices.Grow(r.paths, min(len(w.paths)-n, maxPaths-len(r.paths)))
			r.paths = append(r.paths, pathTally(table.acquire(path)<<8|1))
		}
	}
}

// halve also frees the places of paths that have stopped changing.
func (r *record) halve(table *symbols) {
	r.recent /= 2
	for i := range r.signs {
		r.signs[i] /= 2
	}
	kept := r.paths[:0]
	for _, tally := range r.paths {
		if half := tally.writes() / 2; half > 0 {
			kept = append(kept, tally&^0xff|pathTally(half))
		} else {
			table.release(tally.path())
		}
	}
	r.paths = kept
}

// addWriter gives a new writer the place of the one that wrote least, if there is no other.
func (r *record) addWriter(w *write, table *symbols) {
	i := slices.IndexFunc(r.writers, func(t writerTally) bool { return table.text(t.writer) == w.writer })
	if i < 0 {
		if i = len(r.writers); i < maxWriters {
			r.writers = append(r.writers, writerTally{})
		} else {
			least := slices.MinFunc(r.writers, func(a, b writerTally) int { return cmp.Compare(a.written, b.written) })
			i = slices.Index(r.writers, least)
			table.release(least.writer)
		}
		r.writers[i] = writerTally{writer: table.acquire(w.writer)}
	}
	r.writers[i].writes++
	r.writers[i].written += w.totals.WrittenBytes
	r.writers[i].saved += w.totals.Saved()
}
