package wake

import "time"

// The turns in one second. At the gentle pace, the default budget.maxDelay has room for 5,500.
const gentlePace, fastestPace = 50, 200

// calendar spreads the wakes over time, so that a backlog starts early enough to end by its deadline. Objects that stay
// busy keep their distances from then on, and so each is held for the whole time again.
type calendar struct {
	// turns counts those booked in each second of Unix time.
	turns  map[int64]int
	booked int
}

// book returns the latest turn up to the deadline, at the slowest pace that has one free. If none has, it returns the
// first that is free afterwards.
func (c *calendar) book(now, deadline time.Time) time.Time {
	turn := c.free(now, later(now, deadline))
	c.turns[turn.Unix()]++
	c.booked++
	return turn
}

func (c *calendar) free(now, deadline time.Time) time.Time {
	for pace := gentlePace; pace <= fastestPace; pace += gentlePace {
		for turn := deadline; !turn.Before(now); turn = turn.Add(-time.Second) {
			if c.turns[turn.Unix()] < pace {
				return turn
			}
		}
	}
	turn := deadline
	for c.turns[turn.Unix()] >= fastestPace {
		turn = turn.Add(time.Second)
	}
	return turn
}

func (c *calendar) cancel(turn time.Time) {
	c.booked--
	if c.turns[turn.Unix()]--; c.turns[turn.Unix()] == 0 {
		delete(c.turns, turn.Unix())
	}
}

// room returns how many objects can be woken within the time for which a write is held.
func room(hold time.Duration) int { return fastestPace * max(1, int(hold/time.Second)) }
