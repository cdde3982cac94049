package budget

import (
	"math"
	"time"
)

const (
	// PromptStalls is how many stalls of one object get the shortest wait. Each further one waits stallGrowth times as
	// long as the last, so the sixth would come after the hold has ended anyway.
	PromptStalls = 3
	stallGrowth  = 4
	// holdsPerStall is how long it takes until one stall is forgotten, in units of Limits.Hold.
	holdsPerStall = 3
)

// Stalls counts how often an object's writes have lately stopped while one was deferred. People then read its status to
// find the stuck cluster, so it is stored soon. That costs a copy each time that the writes go on, so the wait grows.
type Stalls struct {
	count float64
	at    int64 // Unix nanoseconds
}

// Wait returns how long the object's writes must have stopped before that counts as a stall: 4 s at first, by default.
func (s *Stalls) Wait(now time.Time, limits Limits) time.Duration {
	shortest := max(limits.MaxDelay/30, 4*time.Second)
	steps := max(0, math.Ceil(s.recent(now, limits))+1-PromptStalls)
	return time.Duration(min(float64(shortest)*math.Pow(stallGrowth, steps), float64(limits.MaxDelay)))
}

// Add counts one more.
func (s *Stalls) Add(now time.Time, limits Limits) {
	s.count, s.at = s.recent(now, limits)+1, now.UnixNano()
}

func (s *Stalls) recent(now time.Time, limits Limits) float64 {
	elapsed := max(0, now.UnixNano()-s.at)
	return max(0, s.count-float64(elapsed)/float64(holdsPerStall*limits.Hold()))
}
