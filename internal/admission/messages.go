package admission

import (
	"fmt"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// A message lands in someone else's log or status, so it says what, how much, the limit and what to do. It holds
// nothing that differs between retries: Fleet copies errors into status, where that would be churn of our own.
const prefix = "bundleguard: "

func probeAnswer(d *Decision) string {
	return fmt.Sprintf("%sprobe reached /%s in mode %s", prefix, d.Hook, d.Mode)
}

func changesNothing(d *Decision) string {
	what := "nothing"
	if d.Class == dedupe.Noise {
		what = "nothing but timestamps, order or other noise"
	}
	return fmt.Sprintf("this write to %s changes %s, and noop.action is reject. Skip such writes, "+
		"or set noop.action to absorb",
		d.Object, what)
}

func overBudget(d *Decision, limits budget.Limits) string {
	return fmt.Sprintf("%s is rewritten too often. This %s update would store all %s of it again, "+
		"beyond its budget of %s "+
		"and %s a second. No action is needed: a retry will store the latest status. "+
		"A smaller Bundle is held back less",
		d.Object, d.Class, printers.Bytes(d.Bytes), printers.Bytes(limits.Bytes), printers.Bytes(limits.BytesPerSecond))
}

func wouldKeepOut(d *Decision) string {
	what := d.Class.String()
	if d.Rule == RuleFlapping {
		what = "a state that keeps coming back"
	}
	return fmt.Sprintf("would %s: this write to %s is only %s, yet stores all %s of it again", d.Action, d.Object, what,
		printers.Bytes(d.Bytes))
}
