package policy

import (
	"github.com/bundleguard/bundleguard/internal/admission/budget"
	"github.com/bundleguard/bundleguard/internal/admission/config"
)

// WakeManager is the field manager by which every replica knows the guard's own wakes.
const WakeManager = "bundleguard"

// Reach says whether a writer could be woken later.
type Reach int

// The answers of a Waker.
const (
	// Wakeable lets a write be deferred.
	Wakeable Reach = iota
	// Unwakeable leaves the 429, for a kind whose controller retries.
	Unwakeable
	// Closing means that the guard is shutting down, and holds nothing more back.
	Closing
	// Owed means that the object's turn has come, so this write is stored whatever the budgets say.
	Owed
)

// Waker is asked before a write is deferred. It must not block.
type Waker interface {
	Reach(d *Decision) Reach
}

// AssumeWakes is the Waker of a guard that is only simulated, as in a replay. It takes every wake to be possible.
type AssumeWakes struct{}

// Reach implements Waker.
func (AssumeWakes) Reach(*Decision) Reach { return Wakeable }

// wayToHold says how a write beyond its budget would be held back, if at all.
func (w *write) wayToHold() (way budget.Way, possible bool) {
	switch {
	case w.Kind.DeafIf != nil && w.Kind.DeafIf(w.Request.Incoming):
		return budget.Defer, false
	case w.settings.OverBudget == config.Reject:
		return budget.Refuse, true
	case w.engine.Waker == nil:
		return budget.FallBack, true
	}
	switch reach := w.engine.Waker.Reach(w.Decision); reach {
	case Unwakeable:
		return budget.FallBack, true
	case Owed:
		return budget.Release, true
	default:
		return budget.Defer, reach == Wakeable
	}
}
