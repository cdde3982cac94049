package budget

import (
	"fmt"
	"math/bits"
	"time"
)

// Limits size the budgets.
type Limits struct {
	// Samples may be stored at once, and one more after each SampleEvery.
	Samples     int
	SampleEvery time.Duration
	// Bytes of one object's detail and progress may be stored at once, and BytesPerSecond more each second.
	Bytes, BytesPerSecond int64
	// MaxRefusals is how many writes in a row may be refused.
	MaxRefusals int
	// MaxDelay is the longest that the true status may stay out of etcd. It outranks every budget.
	MaxDelay time.Duration
	// Flaps is how often a state may come back before it is budgeted. Zero never budgets one.
	Flaps int
	// TotalBytes and TotalBytesPerSecond are the budget of all objects together.
	TotalBytes, TotalBytesPerSecond int64
}

// own returns one replica's part of an object's budget.
func (l Limits) own(replicas int) refill {
	return refill{float64(l.Bytes), float64(l.BytesPerSecond)}.dividedBy(replicas)
}

// firstBackoff is Fleet's wait after one failure. It doubles with each further one.
const firstBackoff = 5 * time.Millisecond

// Hold returns how long after one stored status the next is let through, whatever the budgets say. The rest of MaxDelay
// is for the wake to reach Fleet and for Fleet to answer.
func (l Limits) Hold() time.Duration {
	return l.MaxDelay - min(l.MaxDelay/4, 10*time.Second)
}

// RefusalsEach returns how many refusals in a row one of so many replicas may give. A share below one is rounded up, as
// long as the waits after all of them together stay within MaxDelay.
func (l Limits) RefusalsEach(replicas int) int {
	replicas = max(1, replicas)
	most := bits.Len64(uint64(l.MaxDelay/firstBackoff)+1) - 1
	return min(max(l.MaxRefusals/replicas, min(l.MaxRefusals, 1)), most/replicas)
}

// Warnings says where so many replicas cannot keep to the limits.
func (l Limits) Warnings(replicas int) []string {
	switch all := replicas * l.RefusalsEach(replicas); {
	case l.MaxRefusals > 0 && all == 0:
		return []string{fmt.Sprintf("%d replicas cannot share the refusals that budget.maxDelay leaves room for, "+
			"so none answers 429", replicas)}
	case all > l.MaxRefusals:
		return []string{fmt.Sprintf("budget.maxRefusals is %d, but each of %d replicas may refuse once, "+
			"so up to %d refusals can come in a row",
			l.MaxRefusals, replicas, all)}
	}
	return nil
}
