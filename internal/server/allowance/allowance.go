// Package allowance limits what the guard writes to etcd for people to read.
package allowance

import (
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// Allowance is so many bytes a minute, which all replicas share. It is safe for concurrent use.
type Allowance struct {
	bucket *rate.Limiter
	spent  atomic.Int64
}

// New returns one replica's share, with a minute's worth to start with.
func New(bytesPerMinute, replicas int) *Allowance {
	share := max(1, bytesPerMinute/replicas)
	return &Allowance{bucket: rate.NewLimiter(rate.Limit(share)/60, share)}
}

// Left reports whether a write may be made. It may be of any size, and the next then waits that much longer.
func (a *Allowance) Left(now time.Time) bool { return a.bucket.TokensAt(now) > 0 }

// Spend counts a write that was made.
func (a *Allowance) Spend(now time.Time, bytes int) {
	a.spent.Add(int64(bytes))
	for ; bytes > 0; bytes -= a.bucket.Burst() {
		a.bucket.ReserveN(now, min(bytes, a.bucket.Burst()))
	}
}

// Spent returns the bytes written so far.
func (a *Allowance) Spent() float64 { return float64(a.spent.Load()) }
