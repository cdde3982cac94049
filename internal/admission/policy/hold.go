package policy

import (
	"net/http"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/admission/budget"
	"github.com/bundleguard/bundleguard/internal/admission/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

// mayHold reports whether the write is a summary that its writer will send again if it is held back.
func (d *Decision) mayHold() bool {
	return d.Kind.Budget && d.scope() == dedupe.Status && d.Kind.IsStatusWriter(d.Request.User)
}

// holdBack budgets a write of detail or progress, or one that flaps.
func (e *Engine) holdBack(d *Decision, rule Rule, write budget.Write, settings config.Settings) {
	if d.Kind.IgnoresWakes != nil && d.Kind.IgnoresWakes(d.Request.Incoming) {
		return
	}
	way := budget.Refuse
	if settings.OverBudget == config.Defer {
		reach := Unwakeable
		if e.Waker != nil {
			reach = e.Waker.Reach(d)
		}
		if reach == Closing {
			return
		}
		if way, d.Unwakeable = budget.Defer, reach == Unwakeable; d.Unwakeable {
			way = budget.FallBack
		}
	}
	// Promise 1 lets a state that flaps be deferred, and never refused.
	if way != budget.Defer && (!d.Kind.Retried || rule == RuleFlapping) {
		return
	}

	answer := e.Ledger.AllowRewrite(write, settings.Budget, way)
	if way == budget.Defer {
		d.Due, d.Deadline = answer.Due, answer.Deadline
	}
	switch {
	case answer.Allowed:
		return
	case way == budget.Defer:
		d.Action, d.Rule, d.AvoidedBytes = Defer, rule, d.StoredBytes
	default:
		d.reject(rule, http.StatusTooManyRequests, overBudget(d, settings.Budget))
	}
	if d.fingerprint(); !e.Ledger.Held(write, way, uint32(d.After)) {
		d.AvoidedBytes = 0
	}
}

// flaps reports whether a change does nothing but take a summary back to a state that it keeps coming back to.
func (e *Engine) flaps(d *Decision, write budget.Write, settings config.Settings, rules *fleet.Rules) bool {
	if settings.Budget.Flaps == 0 {
		return false
	}
	stored, incoming := d.Request.Stored, d.Request.Incoming
	from, to := fleet.StateHash(stored, stored), fleet.StateHash(stored, incoming)
	return from != to && e.Ledger.Flaps(write, settings.Budget, from, to) && rules.OnlyStateChanges(d.Kind, stored, incoming)
}
