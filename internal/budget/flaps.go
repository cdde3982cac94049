package budget

import (
	"cmp"
	"slices"
	"time"
)

const (
	// flapMemory is how long a state counts as seen lately.
	flapMemory = 5 * time.Minute
	// maxStates is how many states are remembered of one object. Fleet has seven.
	maxStates = 8
)

// recentState is an overall state that an object has left lately.
type recentState struct {
	state uint64
	// version is the stored version that it last followed. A retry, or a request admitted twice, has the same one.
	version uint64
	seenAt  int64
	returns int
}

// Flaps notes that an object goes from one overall state to another, and reports whether it has come back to that one
// more often than is free. Only a state that was stored is one to come back to.
func (l *Ledger) Flaps(w Write, free int, from, to uint64) (flaps bool) {
	now := w.Time.UnixNano()
	l.update(w, func(a *account, _ *total) {
		// On a copy, which a dry run throws away.
		states := slices.DeleteFunc(slices.Clone(*cmp.Or(a.states, new([]recentState))), func(s recentState) bool {
			return time.Duration(now-s.seenAt).Abs() > flapMemory
		})
		left := recentState{state: from}
		if i := indexOf(states, from); i >= 0 {
			left = states[i]
			states = slices.Delete(states, i, i+1)
		}
		left.seenAt = now
		states = append(states, left)

		if i := indexOf(states, to); i >= 0 {
			entered := &states[i]
			if entered.version != w.StoredVersion {
				entered.returns++
			}
			entered.version, entered.seenAt = w.StoredVersion, now
			// Each replica sees only its part of the returns.
			replicas := max(1, w.Replicas)
			flaps = entered.returns > (free+replicas-1)/replicas
		}
		a.states = new(states[max(0, len(states)-maxStates):])
	})
	return flaps
}

func indexOf(states []recentState, state uint64) int {
	return slices.IndexFunc(states, func(s recentState) bool { return s.state == state })
}
