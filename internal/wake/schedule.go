package wake

import "time"

// slowPace and fastPace are wakes per second. At the slow pace, the default budget.maxDelay has room for 5,500 wakes.
const slowPace, fastPace = 50, 200

// schedule gives each wake a second in which to go out, so that a backlog starts early enough to end by its deadline.
// Objects that stay busy keep their places from then on, and so each is held for the whole time again.
type schedule struct {
	// perSecond counts the wakes scheduled in each second of Unix time, and total all of them.
	perSecond map[int64]int
	total     int
}

// add schedules one wake, and returns its time.
func (s *schedule) add(now, deadline time.Time) time.Time {
	at := s.findRoom(now, later(now, deadline))
	s.perSecond[at.Unix()]++
	s.total++
	return at
}

// findRoom returns the latest second up to the deadline that has room, at the slowest pace at which one has. If none
// has, it returns the first second with room after the deadline.
func (s *schedule) findRoom(now, deadline time.Time) time.Time {
	for pace := slowPace; pace <= fastPace; pace += slowPace {
		for at := deadline; !at.Before(now); at = at.Add(-time.Second) {
			if s.perSecond[at.Unix()] < pace {
				return at
			}
		}
	}
	at := deadline
	for s.perSecond[at.Unix()] >= fastPace {
		at = at.Add(time.Second)
	}
	return at
}

func (s *schedule) remove(at time.Time) {
	s.total--
	s.perSecond[at.Unix()]--
	if s.perSecond[at.Unix()] == 0 {
		delete(s.perSecond, at.Unix())
	}
}

// capacity returns how many objects can be woken within the time for which a write is held.
func capacity(hold time.Duration) int { return fastPace * max(1, int(hold/time.Second)) }
