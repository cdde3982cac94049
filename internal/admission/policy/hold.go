package policy

import (
	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/admission/budget"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

// holdChatter budgets detail and progress.
func holdChatter(w *write) *verdict {
	if !w.may(fleet.Defer) || !w.isSummary() {
		return nil
	}
	return w.budget(RuleChurnBudget)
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
	flaps := w.engine.Ledger.Flaps(w.entry, w.settings.Budget, from, to)
	if !flaps || !w.Kind.OnlyStateChanges(stored, incoming) {
		return nil
	}
	return w.budget(RuleFlapping)
}

// isSummary reports whether the write is a status that its writer will work out afresh if it is held back.
func (w *write) isSummary() bool {
	return w.policy.Allows(dedupe.Progress, fleet.Defer) && w.Kind.IsStatusWriter(w.Request.User)
}

// bringsSummary reports whether the write stores a new summary. A GitRepo's polling writes its status too, and brings none.
func (w *write) bringsSummary() bool {
	return w.Class > dedupe.Noise && w.isSummary() && !w.tooLargeForEtcd() && fleet.SummaryHash(w.Request.Incoming) != w.entry.StoredSummary
}

// budget charges the write to the budgets, or holds it back.
func (w *write) budget(rule Rule) *verdict {
	way, possible := w.wayToHold()
	v := pass()
	// No policy throttles a change, so a state that flaps is deferred or passes.
	if possible && (!refuses(way) || w.may(fleet.Throttle)) {
		v = w.askLedger(rule, way)
	}
	v.unwakeable = way == budget.FallBack
	return v
}

func refuses(way budget.Way) bool { return way == budget.Refuse || way == budget.FallBack }

func (w *write) askLedger(rule Rule, way budget.Way) *verdict {
	answer := w.engine.Ledger.AllowRewrite(w.entry, w.settings.Budget, way)
	v := pass()
	if !answer.Allowed {
		v = &verdict{action: Defer, rule: rule}
		if refuses(way) {
			v = throttle(rule, overBudget(w.Decision, w.settings.Budget))
		}
		w.fingerprint()
		v.saves, v.stalled = w.engine.Ledger.Held(w.entry, w.settings.Budget, way, uint32(w.After))
	}
	if !refuses(way) {
		v.due, v.deadline = answer.Due, answer.Deadline
	}
	return v
}
