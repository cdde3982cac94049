package admission

import "time"

// Failure is why a write was let through with no decision.
type Failure string

// The failures.
const (
	Panicked   Failure = "panic"
	Unreadable Failure = "unreadable"
	TooLarge   Failure = "too_large"
	Overloaded Failure = "overload"
	Unsaved    Failure = "unsaved"
)

// Failures lists every failure.
var Failures = []Failure{Panicked, Unreadable, TooLarge, Overloaded, Unsaved}

// Observer hears how each review ended, while its writer waits. Any of its funcs may be nil.
type Observer struct {
	// Decided and Failed must not block.
	Decided func(d *Decision, took time.Duration)
	Failed  func(failure Failure, err error)
	// Deferred follows Decided for a deferred write, and may wait briefly until a wake is certain to follow. If it
	// fails, the write is stored after all. The review's memory has been given back, so it must not read d.Request.
	Deferred func(d *Decision) error
}
