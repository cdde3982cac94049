package budget

import "time"

// AllowSample reports whether another sample may be stored. With inTotal it draws on the total budget too.
func (l *Ledger) AllowSample(w Write, limits Limits, inTotal bool) (allowed bool) {
	if limits.Samples == 0 {
		return false
	}
	samples := refill{float64(limits.Samples), 1 / limits.SampleEvery.Seconds()}.dividedBy(w.Replicas)
	l.update(w, func(a *account, t *total) {
		if a.samples.wait(w.Time, 1, samples) > 0 {
			return
		}
		if inTotal {
			s := t.sizes(a, w, limits)
			if t.wait(a, w, s) > 0 {
				return
			}
			t.take(a, w, s)
		}
		a.samples.take(1, samples)
		allowed = true
	})
	return allowed
}

// NoteSample records a resample, and reports whether its list is a random sample. If it is not, the list was sorted
// before it was cut off, and its new entries are a real difference.
//
// A sorted list can shift, but is never shuffled. So a list is random if the object's was shuffled in the last minute.
// While a write is held, the difference spans several reports and shows neither, so it is taken for real.
func (l *Ledger) NoteSample(w Write, shifted bool) (random bool) {
	const lately = time.Minute
	l.update(w, func(a *account, _ *total) {
		if !shifted && a.lastHeld == 0 {
			a.shuffledAt = w.Time.UnixNano()
		}
		random = a.lastHeld == 0 && w.Time.Sub(time.Unix(0, a.shuffledAt)).Abs() < lately
	})
	return random
}

// NoteSorted records whether the agent that last reported on a Bundle sorts its lists before it cuts them off.
func (l *Ledger) NoteSorted(bundle string, sorted bool) {
	if sorted {
		l.sorted.Add(bundle, struct{}{})
	} else {
		l.sorted.Remove(bundle)
	}
}

// Sorted reports what NoteSorted recorded.
func (l *Ledger) Sorted(bundle string) bool {
	return l.sorted.Contains(bundle)
}
