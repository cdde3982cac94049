package wake

import "time"

// The guard's own writes stay under a twentieth of what it saves, or 100 KB a minute if that is more. Half of each is
// handed out, so that their sum keeps to the larger, and of that 20 KB a minute go to Events and kept audit records.
const (
	allowedPerMinute = 100_000/2 - 20_000
	savedPerByte     = 20 * 2
	mostAllowed      = 1 << 20
)

// allowance is the bytes that the guard may write of its own accord. Writes that a promise calls for are made regardless,
// and take it below zero.
type allowance struct {
	bytes float64
	at    time.Time
}

func (a *allowance) left(now time.Time, replicas int) float64 {
	perMinute := allowedPerMinute / float64(max(1, replicas))
	if a.bytes < perMinute {
		a.bytes = min(perMinute, a.bytes+now.Sub(a.at).Abs().Minutes()*perMinute)
	}
	a.at = now
	return a.bytes
}

func (a *allowance) saved(bytes int64) {
	a.bytes = min(mostAllowed, a.bytes+float64(bytes)/savedPerByte)
}

func (a *allowance) spend(bytes int) { a.bytes = max(-mostAllowed, a.bytes-float64(bytes)) }
