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

// recentState is an overall state that an object was in lately.
type recentState struct {
	state uint64
	// version is the stored version that it last followed. A retry, or a request admitted twice, has the same one.
	version uint64
	seenAt  int64
	returns int
}

// Flaps notes that an object goes from one overall state to another, and reports whether it has come back to that one
// more often than the limits let pass.
func (l *Ledger) Flaps(w Write, limits Limits, from, to uint64) (flaps bool) {
	now := w.Time.UnixNano()
	l.update(w, func(a *account, _ *total) {
		// On a copy, which a dry run throws away.
		states := slices.DeleteFunc(slices.Clone(*cmp.Or(a.states, new([]recentState))), func(s recentState) bool {
			return time.Duration(now-s.seenAt).Abs() > flapMemory
		})
		touch := func(state uint64) (s *recentState, known bool) {
			entry := recentState{state: state}
			if i := slices.IndexFunc(states, func(s recentState) bool { return s.state == state }); i >= 0 {
				entry, known = states[i], true
				states = slices.Delete(states, i, i+1)
			}
			entry.seenAt = now
			states = append(states, entry)
			return &states[len(states)-1], known
		}
		touch(from)
		entered, known := touch(to)
		if known && entered.version != w.StoredVersion {
			entered.returns++
		}
		entered.version = w.StoredVersion

		// Each replica sees only its part of the returns.
		replicas := max(1, w.Replicas)
		flaps = entered.returns > (limits.Flaps+replicas-1)/replicas
		a.states = new(states[max(0, len(states)-maxStates):])
	})
	return flaps
}
