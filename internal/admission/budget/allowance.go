package budget

import (
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// What each sort of the guard's own writes gets of the bytes a minute.
const (
	ForWakes  = 30_000
	ForAudit  = 12_000
	ForEvents = 8_000
)

const (
	savedPerByte = 2 * 20
	// maxCredit bounds both what can be earned and what can be owed.
	maxCredit = 1 << 20
)

// Allowance keeps the guard's own writes under a twentieth of what it saves, or 100 KB a minute if that is more. Half of each
// is handed out, so that their sum keeps to the larger. All replicas share it, and it is safe for concurrent use.
type Allowance struct {
	bucket        *rate.Limiter
	spent, earned atomic.Int64
}

// NewAllowance returns one replica's share, with a minute's worth to start with.
func NewAllowance(bytesPerMinute, replicas int) *Allowance {
	share := max(1, bytesPerMinute/max(1, replicas))
	return &Allowance{bucket: rate.NewLimiter(rate.Limit(share)/60, share)}
}

// Left reports whether a write may be made. It may be of any size, and the next then waits that much longer.
func (a *Allowance) Left(now time.Time) bool {
	return a.earned.Load() > 0 || a.bucket.TokensAt(now) > 0
}

// Saved adds a part of some bytes that the guard has kept out of etcd.
func (a *Allowance) Saved(bytes int64) {
	if a.earned.Load() < maxCredit {
		a.earned.Add(bytes / savedPerByte)
	}
}

// Spend counts a write that was made.
func (a *Allowance) Spend(now time.Time, bytes int) {
	a.spent.Add(int64(bytes))
	fromEarned := max(0, min(int64(bytes), a.earned.Load()))
	a.earned.Add(-fromEarned)
	for bytes -= int(fromEarned); bytes > 0 && a.bucket.TokensAt(now) > -maxCredit; bytes -= a.bucket.Burst() {
		a.bucket.ReserveN(now, min(bytes, a.bucket.Burst()))
	}
}

// Spent returns the bytes written so far.
func (a *Allowance) Spent() int64 { return a.spent.Load() }
