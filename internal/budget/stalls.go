package budget

import (
	"math"
	"time"
)

const (
	// PromptStalls is how many stalls of one object get the shortest wait. Each further one waits stallGrowth times as
	// long as the last, so by the sixth the hold would have ended anyway.
	PromptStalls = 3
	stallGrowth  = 4
	// shortestWait has a Bundle and its GitRepo right within 15 seconds: Fleet sums the GitRepo up 3 seconds after the
	// Bundle is stored. With several replicas the two may reach different ones, and each then waits in turn.
	shortestWait, shortestWaitInTurn = 9 * time.Second, 4 * time.Second
	// holdsPerStall is how long it takes until one stall is forgotten, in units of Limits.Hold.
	holdsPerStall = 3
)

// stalls counts how often an object's writes have lately stopped while one was deferred. People then read its status to
// find the stuck cluster, so it is stored soon. That costs a copy each time that the writes go on, so the wait grows.
type stalls struct {
	count float64
	at    int64 // Unix nanoseconds
}

// wait returns how long the object's writes must have stopped before that counts as a stall.
func (s *stalls) wait(now time.Time, limits Limits, replicas int) time.Duration {
	shortest := shortestWait
	if replicas > 1 {
		shortest = shortestWaitInTurn
	}
	shortest = max(shortest, limits.MaxDelay/30)
	steps := max(0, math.Ceil(s.recent(now, limits))+1-PromptStalls)
	return time.Duration(min(float64(shortest)*math.Pow(stallGrowth, steps), float64(limits.MaxDelay)))
}

func (s *stalls) add(now time.Time, limits Limits) {
	s.count, s.at = s.recent(now, limits)+1, now.UnixNano()
}

func (s *stalls) recent(now time.Time, limits Limits) float64 {
	elapsed := max(0, now.UnixNano()-s.at)
	return max(0, s.count-float64(elapsed)/float64(holdsPerStall*limits.Hold()))
}
