package admission

import (
	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

// holdChatter budgets detail and progress.
func holdChatter(w *write) *verdict {
	if !w.may(fleet.Defer) || !w.isSummary() {
		return nil
	}
	return w.applyBudget(RuleChurnBudget)
}

// holdFlaps budgets a change that does nothing but take a summary back to a state that it keeps coming back to.
func holdFlaps(w *write) *verdict {
	if w.Class != dedupe.Change || !w.isSummary() || w.settings.Budget.Flaps == 0 {
		return nil
	}
	stored, incoming := w.Request.Stored, w.Request.Incoming
	from, to := fleet.StateHash(stored, stored), fleet.StateHash(stored, incoming)
	if from == to {
		return nil
	}
	// Fleet takes the state from the first ten unready clusters, so a rollout goes back and forth between WaitApplied
	// and NotReady. Such a return tells no more than the counts do, and none is free.
	free := w.settings.Budget.Flaps
	if fleet.OutcomeHash(stored) == fleet.OutcomeHash(incoming) {
		free = 0
	}
	flaps := w.engine.Ledger.Flaps(w.ledgerWrite, free, from, to)
	if !flaps || !w.Kind.OnlyStateChanges(stored, incoming) {
		return nil
	}
	return w.applyBudget(RuleFlapping)
}

// chargeChange takes a new state out of the object's budget, since it brings the latest counts too.
func chargeChange(w *write) *verdict {
	if w.Class == dedupe.Change && w.bringsSummary() {
		w.engine.Ledger.Charge(w.ledgerWrite, w.settings.Budget)
	}
	return nil
}

// noteReport tells the ledger that a BundleDeployment's rollout has not stalled.
func (w *write) noteReport() {
	if w.Object.Bundle != "" && w.Class == dedupe.Change {
		w.engine.Ledger.NoteReport(w.ledgerWrite)
	}
}

// isSummary reports whether the write is a status that its writer will work out afresh if it is held back.
func (w *write) isSummary() bool {
	return w.policy.Allows(dedupe.Progress, fleet.Defer) && w.Kind.IsStatusWriter(w.Request.User)
}

// bringsSummary reports whether the write stores a new summary. A GitRepo's polling writes its status too, and brings
// none.
func (w *write) bringsSummary() bool {
	return w.Class > dedupe.Noise && w.isSummary() && !w.tooLargeForEtcd() &&
		fleet.SummaryHash(w.Request.Incoming) != w.ledgerWrite.StoredSummary
}

// applyBudget charges the write to the budgets, or holds it back under the rule.
func (w *write) applyBudget(rule Rule) *verdict {
	action, canHold := w.overBudgetAction()
	v := pass()
	// No policy throttles a change, so a state that flaps is deferred or passes.
	if canHold && (action.Wakes() || w.may(fleet.Throttle)) {
		v = w.askLedger(rule, action)
	}
	v.unwakeable = action == budget.RejectSparingly
	return v
}

func (w *write) askLedger(rule Rule, action budget.Action) *verdict {
	answer := w.engine.Ledger.AllowRewrite(w.ledgerWrite, w.settings.Budget, action)
	var v *verdict
	switch {
	case answer.Allowed:
		v = pass()
	case action.Wakes():
		v = &verdict{action: Defer, rule: rule}
	default:
		v = throttle(rule, overBudget(w.Decision, w.settings.Budget))
	}
	if !answer.Allowed {
		w.fingerprint()
		v.saves = w.engine.Ledger.Held(w.ledgerWrite, action, uint32(w.After))
	}
	if action.Wakes() {
		v.due, v.deadline = answer.Due, answer.Deadline
	}
	return v
}
