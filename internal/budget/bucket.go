package budget

import "time"

// refill sizes a token bucket: it holds burst, and gains perSecond.
type refill struct{ burst, perSecond float64 }

func (r refill) dividedBy(n int) refill {
	return refill{r.burst / float64(max(1, n)), r.perSecond / float64(max(1, n))}
}

// bucket is a token bucket whose zero value is full. Unlike a rate.Limiter it takes its size with each call, so it
// needs no update when the config or the number of busy objects changes, and it can be copied for a dry run.
type bucket struct {
	used float64
	at   int64 // Unix nanoseconds
}

// wait returns how long it is until the bucket holds cost. A cost beyond the burst waits for a full bucket, so that an
// object larger than the whole budget is still let through.
func (b *bucket) wait(now time.Time, cost float64, r refill) time.Duration {
	const longest = 24 * 60 * 60
	elapsed := time.Duration(max(0, now.UnixNano()-b.at)) // A clock that is set back earns nothing, and costs nothing.
	b.used, b.at = max(0, b.used-elapsed.Seconds()*r.perSecond), now.UnixNano()
	missing := b.used + min(cost, r.burst) - r.burst
	if missing <= 1e-6 {
		return 0
	}
	return time.Duration(min(missing/r.perSecond, longest) * float64(time.Second))
}

// take spends cost, after a call of wait. A write that was let through regardless leaves no lasting debt.
func (b *bucket) take(cost float64, r refill) {
	b.used = min(b.used+cost, max(r.burst, cost))
}
