package usage

import (
	"context"
	"errors"
	"fmt"

	"github.com/cespare/xxhash/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bundleguard/bundleguard/internal/aggregate"
	"github.com/bundleguard/bundleguard/internal/cmd/coverage"
	"github.com/bundleguard/bundleguard/internal/etcdfile"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// FromSnapshot reports on an etcd snapshot, or a copy of a member's db.
func FromSnapshot(ctx context.Context, name string, o Options) (*Report, error) {
	file, err := etcdfile.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()

	t := newCounter(o)
	w := &walk{
		counter:     t,
		file:        File{Bytes: file.Bytes, FreeBytes: file.FreeBytes},
		history:     map[uint64]int64{},
		mostHistory: newLargestHistories(t.Limit),
	}
	err = file.WalkBack(func(revision etcdfile.Revision) error {
		if ctx.Err() != nil {
			return fmt.Errorf("interrupted while reading %s", name)
		}
		w.visit(revision)
		return nil
	})
	if err != nil {
		return nil, err
	}
	split := &w.file
	split.NoSpace, err = file.OutOfSpace()
	if err != nil {
		return nil, err
	}
	split.OverheadBytes = split.Bytes - split.LiveBytes - split.HistoryBytes - split.FreeBytes

	r := t.report(coverage.New(coverage.Files, name))
	r.File, r.MostHistory = split, aggregate.Highest(w.mostHistory.Values(), t.Limit, largestObjectFirst)
	if split.Encrypted+split.Undecodable > 0 {
		r.Notef("%s could not be decoded (%d encrypted, %d in an unknown encoding). "+
			"They count by their key and stored size.",
			printers.Count(split.Encrypted+split.Undecodable, "object"), split.Encrypted, split.Undecodable)
	}
	return r, nil
}

// walk goes from the newest revision to the oldest, so the first of each key is the live object and the rest are
// history.
type walk struct {
	*counter
	file File
	// history holds the bytes so far for each key that has been seen. A hash takes a fifth of the memory that a key
	// would.
	history     map[uint64]int64
	mostHistory *aggregate.Sums[Object, Object]
}

// newLargestHistories keeps at least the n objects with the most history. Each figure that it is given is the object's
// total so far, so one that was dropped comes back whole. The dropped become the zero Object, which ranks below those
// n.
func newLargestHistories(n int) *aggregate.Sums[Object, Object] {
	name := func(o Object) Object { return Object{o.Resource, o.Namespace, o.Name, 0} }
	replace := func(kept *Object, latest Object) { *kept = latest }
	drop := func(Object) Object { return Object{} }
	return aggregate.NewSums(name, replace).Bounded(2*n+2, largestObjectFirst, drop)
}

func (w *walk) visit(revision etcdfile.Revision) {
	key := xxhash.Sum64String(revision.Path)
	history, seen := w.history[key]
	i := item{
		place: place{revision.GroupResource(), revision.Namespace},
		name:  revision.Name,
		bytes: int64(revision.Size),
	}
	wanted := w.Namespace == "" || w.Namespace == i.namespace
	w.file.Revision = max(w.file.Revision, revision.Number)

	if seen || revision.Delete {
		w.file.HistoryBytes += i.bytes
		w.history[key] = history + i.bytes
		if wanted {
			w.countHistory(i, revision)
		}
		i.bytes += history
		if wanted && !i.resource.Empty() && i.bytes > 0 {
			w.mostHistory.Add(i.object())
		}
		return
	}

	w.file.LiveBytes += i.bytes
	w.history[key] = 0
	if err := revision.Opaque(); errors.Is(err, etcdfile.ErrEncrypted) {
		w.file.Encrypted++
	} else if err != nil && !i.resource.Empty() {
		w.file.Undecodable++
	}
	if wanted {
		i.json = func() []byte {
			document, _ := revision.JSON()
			return document
		}
		i.lifecycle = lifecycleAt(revision)
		w.add(i)
	}
}

func (w *walk) countHistory(i item, revision etcdfile.Revision) {
	history := Totals{HistoryRevisions: 1, HistoryBytes: i.bytes}
	w.count(i.place, history)
	if i.resource.Empty() || i.resource.Group == fleet.Group {
		return
	}
	i.lifecycle = lifecycleAt(revision)
	if i.ownedByFleet() {
		w.ownedByFleet.add(history)
	}
}

func lifecycleAt(revision etcdfile.Revision) lifecycle {
	asJSON, asProtobuf := revision.Metadata()
	if asProtobuf == nil {
		return lifecycleIn(asJSON)
	}
	var metadata metav1.ObjectMeta
	_ = metadata.Unmarshal(asProtobuf) // A field that does not decode stays empty.
	return lifecycleOf(&metadata)
}
