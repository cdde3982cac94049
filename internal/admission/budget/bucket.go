package budget

import "time"

// bucket is a token bucket, held as the time at which it is full again, with every amount given as the time it takes
// to earn. That is 8 bytes where a rate.Limiter is 80, and it needs no update when the limits change.
type bucket struct {
	fullAt time.Duration
}

func (b *bucket) take(now, cost, capacity time.Duration) bool {
	// The debt is capped, so a clock set back or a limit lowered leaves the bucket empty and no worse.
	debt := min(max(b.fullAt-now, 0), capacity)
	allowed := debt+cost <= capacity
	if allowed {
		debt += cost
	}
	b.fullAt = now + debt
	return allowed
}

func (b *bucket) drain(now, capacity time.Duration) {
	b.fullAt = now + capacity
}
