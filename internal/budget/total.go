package budget

import "time"

// busyPeriod is how long an object counts as busy, at the least, after it has asked for the total budget.
const busyPeriod = 30 * time.Second

// total is the state that all objects share.
type total struct {
	bytes bucket
	// busy counts the objects that have asked in this period, and busyBefore those of the one before.
	period           uint32
	busy, busyBefore int
	// rejects are the times of the latest refusals that stood in for a wake, oldest first.
	rejects [rejectsPerSecond]time.Time
}

// rejectsPerSecond is half of the ten retries a second that a controller has in all, up to Fleet v0.14.
const rejectsPerSecond = 5

// sizes are the three buckets that a write draws on, at one replica.
type sizes struct{ own, share, total refill }

// sizes counts the object as busy, and divides the total budget among all that are.
func (t *total) sizes(a *account, w Write, limits Limits) sizes {
	if period := uint32(w.Time.UnixNano() / int64(busyPeriod)); period != t.period {
		t.busyBefore = 0
		if period == t.period+1 {
			t.busyBefore = t.busy
		}
		t.period, t.busy = period, 0
	}
	if a.busyIn != t.period {
		a.busyIn = t.period
		t.busy++
	}
	all := refill{float64(limits.TotalBytes), float64(limits.TotalBytesPerSecond)}.dividedBy(w.Replicas)
	return sizes{
		own:   limits.own(w.Replicas),
		share: all.dividedBy(max(t.busy, t.busyBefore)),
		total: all,
	}
}

// wait returns how long it is until the total budget has room for the write. The upper half of the bucket goes to
// whoever comes first, so that nothing is wasted. The lower half is kept for objects that are within their equal share.
func (t *total) wait(a *account, w Write, s sizes) time.Duration {
	cost := float64(w.Bytes)
	withinShare := max(a.share.wait(w.Time, cost, s.share), t.bytes.wait(w.Time, cost, s.total))
	return min(withinShare, t.bytes.wait(w.Time, cost+s.total.burst/2, s.total))
}

func (t *total) take(a *account, w Write, s sizes) {
	a.share.take(float64(w.Bytes), s.share)
	t.bytes.take(float64(w.Bytes), s.total)
}

// mayRejectSparingly reports whether this replica's part of the rejects in any one second has room for another.
func (t *total) mayRejectSparingly(w Write) bool {
	each := max(1, rejectsPerSecond/max(1, w.Replicas))
	return w.Time.Sub(t.rejects[rejectsPerSecond-each]).Abs() >= time.Second
}

func (t *total) noteSparingReject(now time.Time) {
	copy(t.rejects[:], t.rejects[1:])
	t.rejects[rejectsPerSecond-1] = now
}
