package server

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

// sizeHoldsFor is how long a reading of etcd's size is trusted. The file shrinks only when it is defragmented, and a
// busy etcd can miss some readings.
const sizeHoldsFor = 10 * time.Minute

// fullness knows how much of its quota etcd has reached, for the entries of kinds that have above.
type fullness struct {
	config func() *config.Config
	// storedBytes estimates the bytes that all replicas have let through so far.
	storedBytes func() int64
	// read asks the API server for etcd's size, and passes it to observe.
	read func(context.Context)

	last atomic.Pointer[sizeReading]
}

type sizeReading struct {
	at                time.Time
	size, storedBytes int64
}

func (f *fullness) observe(size int64) {
	if size > 0 {
		f.last.Store(&sizeReading{time.Now(), size, f.storedBytes()})
	}
}

// Share returns etcd's size over its quota, or zero if either is not known.
func (f *fullness) Share() float64 {
	last, quota := f.last.Load(), f.config().EtcdQuota.Bytes()
	if last == nil || time.Since(last.at) > sizeHoldsFor || quota == 0 {
		return 0
	}
	return float64(last.size) / float64(quota)
}

// Start reads the size ahead of the regular readings whenever an entry may be about to arm. A storm can use up the rest
// of the quota within the minute between two of those.
func (f *fullness) Start(ctx context.Context) error {
	var askedAt int64
	wait.Until(func() {
		if stored := f.storedBytes(); f.mayHaveArmed(stored, askedAt) {
			askedAt = stored
			f.read(ctx)
		}
	}, pollEvery, ctx.Done())
	return nil
}

// mayHaveArmed reports whether enough was stored since the last reading to take etcd past an entry's above. askedAt is
// the bytes stored at the last early reading. Those are a hundredth of the quota apart, since each is costly.
func (f *fullness) mayHaveArmed(stored, askedAt int64) bool {
	last, current := cmp.Or(f.last.Load(), &sizeReading{}), f.config()
	quota := current.EtcdQuota.Bytes()
	if stored-askedAt < quota/100 {
		return false
	}
	// etcd's pages take up to twice the bytes that they hold.
	largestPossible := last.size + 2*(stored-last.storedBytes)
	for _, entry := range current.Declared {
		threshold := int64(current.For(fleet.Object{Kind: entry.Name()}).Above * float64(quota))
		if last.size < threshold && threshold <= largestPossible {
			return true
		}
	}
	return false
}
