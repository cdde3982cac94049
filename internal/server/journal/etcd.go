package journal

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/history"
	"github.com/bundleguard/bundleguard/internal/kube"
)

const (
	// etcd grows quickly if it gains a fiftieth of its quota within five readings. At one a minute, that fills it in
	// four hours.
	quickShare = 50
	window     = 5

	scrapeTimeout = 30 * time.Second
)

// Etcd is what it takes to follow etcd's size.
type Etcd struct {
	Every time.Duration
	Read  func(context.Context) (kube.Counters, error)
	Quota func() config.Quota
	// Seen returns the bytes that this replica has seen stored so far.
	Seen func() int64
	// Tell is called once when etcd starts to grow quickly.
	Tell func(history.Growth)
}

// Reading is one look at the API server's metrics.
type Reading struct {
	kube.Counters
	At time.Time
	// Seen is the bytes that the guard had seen stored by then.
	Seen int64
}

// Between describes how etcd grew from one reading to a later one.
func Between(from, to Reading) history.Growth {
	g := history.Growth{
		Span:      history.At(from.At),
		FromBytes: from.StorageBytes,
		ToBytes:   to.StorageBytes,
		SeenBytes: max(0, to.Seen-from.Seen),
	}
	g.Widen(history.At(to.At))
	activity := to.Since(from.Counters)
	busiest := activity.Busiest()
	for _, r := range busiest[:min(len(busiest), history.MaxBusiest)] {
		// Leases are written all the time, and would be named beside every culprit.
		if activity.Bytes[r] >= activity.Bytes[busiest[0]]/100 {
			g.Busiest = append(
				g.Busiest,
				history.Resource{
					Name:        r.String(),
					Writes:      activity.Writes[r],
					Bytes:       activity.Bytes[r],
					MoreObjects: activity.MoreObjects[r],
				},
			)
		}
	}
	return g
}

// growthFinder holds the latest readings of one API server.
type growthFinder struct {
	recent []Reading
	// start is the last reading before the growth that is going on, or nil if none is.
	start *Reading
}

// add returns the growth so far if etcd is growing quickly, and whether that is new.
func (f *growthFinder) add(r Reading, quota int64) (growth *history.Growth, began bool) {
	// Another API server may ask another member of etcd, and a file that shrank was defragmented.
	if n := len(
		f.recent,
	); n > 0 &&
		(r.Started != f.recent[n-1].Started || r.StorageBytes < f.recent[n-1].StorageBytes) {
		*f = growthFinder{}
	}
	earlier := f.recent[max(0, len(f.recent)-window):]
	f.recent = append(slices.Clone(earlier), r)
	if len(earlier) == 0 || r.StorageBytes-earlier[0].StorageBytes < quota/quickShare {
		f.start = nil
		return nil, false
	}
	// What an idle cluster adds in a minute is no part of it.
	grew := func(from, to Reading) bool { return to.StorageBytes-from.StorageBytes >= quota/quickShare/(4*window) }
	if began = f.start == nil; began {
		i := 0
		for !grew(f.recent[i], f.recent[i+1]) {
			i++
		}
		f.start = &f.recent[i]
	} else if !grew(earlier[len(earlier)-1], r) {
		return nil, false
	}
	return new(Between(*f.start, r)), began
}

// FollowEtcd records etcd's size, and when it grew quickly, until ctx ends.
func (j *Journal) FollowEtcd(ctx context.Context, etcd Etcd) {
	var finder growthFinder
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		scraping, cancel := context.WithTimeout(ctx, scrapeTimeout)
		defer cancel()
		counters, err := etcd.Read(scraping)
		if err == nil && counters.StorageBytes == 0 {
			err = errors.New("the API server reports no apiserver_storage_size_bytes, as when etcd is slow to answer")
		}
		if ctx.Err() != nil {
			return
		}
		if j.setBlind(err); err != nil {
			return
		}

		now, quota := j.Now(), etcd.Quota()
		// Without a quota, growth is as quick as it would be for a default etcd.
		growth, began := finder.add(Reading{counters, now, etcd.Seen()}, cmp.Or(quota.Bytes(), config.AssumedQuota))
		// Every replica sees the same growth, and one Event is enough.
		if began &&
			!slices.ContainsFunc(
				j.Account(ctx).Stored.Growth,
				func(g history.Growth) bool { return g.Overlaps(growth.Span) },
			) {
			etcd.Tell(*growth)
		}
		size := history.Size{Span: history.At(now), Bytes: counters.StorageBytes}
		size.Quota, size.NoQuota = quota.Fields()
		j.tally.add(func(h *history.History) {
			h.Sizes = append(h.Sizes, size)
			if growth != nil {
				h.Growth = append(h.Growth, *growth)
			}
		})
	}, etcd.Every)
}

func (j *Journal) setBlind(err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if err != nil && j.blind == nil {
		j.Log.Warn("cannot read etcd's size, so the history goes without it", zap.Error(err))
	}
	j.blind = err
}
