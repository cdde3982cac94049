package policy

// Waker says whether a deferred write's writer could be woken.
type Waker interface {
	CanWake(d *Decision) bool
}

// AssumeWakes is the Waker of a guard that is only simulated, as in a replay. It takes every wake to be possible.
type AssumeWakes struct{}

// CanWake implements Waker.
func (AssumeWakes) CanWake(*Decision) bool { return true }
