package admission

import (
	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/config"
)

// WakeManager is the field manager by which every replica knows the guard's own wakes.
const WakeManager = "bundleguard"

// WakeState says whether an object's controller could be woken later, were its write deferred.
type WakeState int

// The answers of a Waker.
const (
	// CanWake lets the write be deferred.
	CanWake WakeState = iota
	// CannotWake leaves only a 429, for a kind whose controller retries.
	CannotWake
	// WakerClosed means that the guard is shutting down or being uninstalled, and holds nothing more back.
	WakerClosed
	// WakeIsDue means that the write may be the answer to a scheduled wake, and is stored whatever the budgets say.
	WakeIsDue
)

// Waker is asked before a write is deferred. It must not block.
type Waker interface {
	WakeState(d *Decision) WakeState
}

// overBudgetAction says what is to become of the write if it is beyond its budget. canHold is false if it must pass.
func (w *write) overBudgetAction() (action budget.Action, canHold bool) {
	switch {
	case w.Kind.IgnoresWakes != nil && w.Kind.IgnoresWakes(w.Request.Incoming):
		return budget.Defer, false
	case w.settings.OverBudget == config.Reject:
		return budget.Reject, true
	case w.engine.Waker == nil:
		return budget.RejectSparingly, true
	}
	switch w.engine.Waker.WakeState(w.Decision) {
	case CannotWake:
		return budget.RejectSparingly, true
	case WakeIsDue:
		return budget.Release, true
	case WakerClosed:
		return budget.Defer, false
	default:
		return budget.Defer, true
	}
}
