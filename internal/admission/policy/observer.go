package policy

import "time"

// Failure is why a write was let through with no decision.
type Failure string

// The failures.
const (
	Panicked   Failure = "panic"
	Unreadable Failure = "unreadable"
	TooLarge   Failure = "too_large"
	Overloaded Failure = "overload"
)

// Failures lists every failure.
var Failures = []Failure{Panicked, Unreadable, TooLarge, Overloaded}

// Observer hears how each review ended, while its writer waits, so it must not block. Either func may be nil.
type Observer struct {
	Decided func(d *Decision, took time.Duration)
	Failed  func(failure Failure, err error)
}
