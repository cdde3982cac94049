package history

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/bundleguard/bundleguard/internal/apimetrics"
	"github.com/bundleguard/bundleguard/internal/config"
)

const (
	// etcd grows quickly if it gains a fiftieth of its quota within five readings. At one a minute, that fills it in
	// four hours.
	quickShare = 50
	window     = 5

	scrapeTimeout = 30 * time.Second
)

// EtcdWatcher adds etcd's size to the history, and the times at which it grew quickly.
type EtcdWatcher struct {
	Recorder *Recorder
	Every    time.Duration
	Read     func(context.Context) (apimetrics.Reading, error)
	Quota    func() config.Quota
	// Seen returns the bytes that this replica has seen stored so far.
	Seen func() int64
	// Tell is called once when etcd starts to grow quickly.
	Tell func(Growth)

	finder growthFinder
}

// growthFinder holds the latest readings of one API server.
type growthFinder struct {
	recent []Reading
	// start is the last reading before the growth that is going on, or nil if none is.
	start *Reading
}

// add returns the growth so far if etcd is growing quickly, and whether that is new.
func (f *growthFinder) add(reading Reading, quota int64) (growth *Growth, began bool) {
	// Another API server may ask another member of etcd, and a file that shrank was defragmented.
	n := len(f.recent)
	if n > 0 && (reading.Started != f.recent[n-1].Started || reading.StorageBytes < f.recent[n-1].StorageBytes) {
		*f = growthFinder{}
	}
	earlier := f.recent[max(0, len(f.recent)-window):]
	f.recent = append(slices.Clone(earlier), reading)
	if len(earlier) == 0 || reading.StorageBytes-earlier[0].StorageBytes < quota/quickShare {
		f.start = nil
		return nil, false
	}
	// What an idle cluster adds in a minute is no part of it.
	grew := func(from, to Reading) bool { return to.StorageBytes-from.StorageBytes >= quota/quickShare/(4*window) }
	began = f.start == nil
	if began {
		i := 0
		for !grew(f.recent[i], f.recent[i+1]) {
			i++
		}
		f.start = &f.recent[i]
	} else if !grew(earlier[len(earlier)-1], reading) {
		return nil, false
	}
	return new(GrowthBetween(*f.start, reading)), began
}

// Start reads until ctx ends.
func (w *EtcdWatcher) Start(ctx context.Context) error {
	wait.UntilWithContext(ctx, w.read, w.Every)
	return nil
}

func (w *EtcdWatcher) read(ctx context.Context) {
	scraping, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	reading, err := w.Read(scraping)
	if ctx.Err() != nil {
		return
	}
	if err == nil && reading.StorageBytes == 0 {
		err = errors.New("the API server reports no apiserver_storage_size_bytes, as when etcd is slow to answer")
	}
	w.Recorder.setEtcdError(err)
	if err != nil {
		return
	}

	quota := w.Quota()
	// Without a quota, growth is as quick as it would be for a default etcd.
	growth, began := w.finder.add(Reading{reading, w.Seen()}, cmp.Or(quota.Bytes(), config.AssumedQuota))
	if began && !w.isStored(ctx, *growth) {
		w.Tell(*growth)
	}
	size := Size{Span: At(reading.At), Bytes: reading.StorageBytes}
	size.Quota, size.NoQuota = quota.Fields()
	w.Recorder.counter.add(func(h *History) {
		h.Sizes = append(h.Sizes, size)
		if growth != nil {
			h.Growth = append(h.Growth, *growth)
		}
	})
}

// isStored reports whether another replica has seen the same growth. That one has told of it, and one Event is enough.
func (w *EtcdWatcher) isStored(ctx context.Context, growth Growth) bool {
	stored := w.Recorder.View(ctx).Stored.Growth
	return slices.ContainsFunc(stored, func(g Growth) bool { return g.Overlaps(growth.Span) })
}

func (r *Recorder) setEtcdError(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil && r.etcdError == nil {
		r.Log.Warn("cannot read etcd's size, so the history goes without it", zap.Error(err))
	}
	r.etcdError = err
}
