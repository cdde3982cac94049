package budget

import (
	"sync"
	"time"
)

// What each sort of the guard's own writes gets of the bytes a minute.
const (
	ForWakes   = 27_000
	ForAudit   = 10_000
	ForEvents  = 7_000
	ForHistory = 6_000
)

const (
	savedPerByte = 2 * 20
	// maxCredit bounds both what can be earned and what can be owed.
	maxCredit = 1 << 20
)

// Allowance keeps the guard's own writes under a twentieth of what it saves, or 100 KB a minute if that is more. Half
// of each is handed out, so that their sum keeps to the larger. All replicas share it, and it is safe for concurrent
// use.
type Allowance struct {
	perMinute float64

	mu sync.Mutex
	// balance is below zero while a large write is being paid off, by time and by what is saved alike.
	balance float64
	at      time.Time
	spent   int64
}

// NewAllowance returns one replica's share, with a minute's worth to start with.
func NewAllowance(bytesPerMinute, replicas int) *Allowance {
	share := float64(max(1, bytesPerMinute/max(1, replicas)))
	return &Allowance{perMinute: share, balance: share}
}

// Left reports whether a write may be made. It may be of any size, and the next then waits that much longer.
func (a *Allowance) Left(now time.Time) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.balanceAt(now) > 0
}

// balanceAt adds what time has brought, which saves up a minute's worth at most.
func (a *Allowance) balanceAt(now time.Time) float64 {
	return max(a.balance, min(a.balance+now.Sub(a.at).Minutes()*a.perMinute, a.perMinute))
}

// Saved adds a part of some bytes that the guard has kept out of etcd.
func (a *Allowance) Saved(bytes int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.balance = min(a.balance+float64(bytes)/savedPerByte, maxCredit)
}

// Spend counts a write that was made.
func (a *Allowance) Spend(now time.Time, bytes int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.balance, a.at, a.spent = max(a.balanceAt(now)-float64(bytes), -maxCredit), now, a.spent+int64(bytes)
}

// Spent returns the bytes written so far.
func (a *Allowance) Spent() int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.spent
}
