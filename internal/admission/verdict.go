package admission

import (
	"cmp"
	"net/http"
	"time"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/config"
)

// verdict is what a check makes of a write.
type verdict struct {
	action Action
	rule   Rule
	// untouched means that the guard has nothing to do with the write: no warning and no patch.
	untouched bool
	// saves means that keeping the write out of etcd spares it a whole copy of the object.
	saves bool
	// awaitsSetting means that the action is not taken in any mode, since the config has not asked for it.
	awaitsSetting bool
	// code and refusal are the writer's error, and warning what it is told of a write that passes.
	code             int32
	refusal, warning string

	// These become the Decision's Due, Deadline and Unwakeable.
	due, deadline time.Time
	unwakeable    bool
}

// patches reports whether carrying the verdict out in that mode takes a patch.
func (v *verdict) patches(mode config.Mode) bool {
	return (v.action == Absorb || v.action == Defer) && mode == config.Enforce && !v.awaitsSetting
}

func pass() *verdict                { return &verdict{action: Pass} }
func leaveAlone(rule Rule) *verdict { return &verdict{action: Pass, rule: rule, untouched: true} }
func absorb(rule Rule) *verdict     { return &verdict{action: Absorb, rule: rule, saves: true} }

func warn(rule Rule, warning string) *verdict {
	return &verdict{action: Pass, rule: rule, warning: warning}
}

func throttle(rule Rule, refusal string) *verdict {
	return &verdict{action: Reject, rule: rule, saves: true, code: http.StatusTooManyRequests, refusal: refusal}
}

func refuseForSize(refusal string) *verdict {
	return &verdict{
		action:  Reject,
		rule:    RuleSizeLimit,
		saves:   true,
		code:    http.StatusRequestEntityTooLarge,
		refusal: refusal,
	}
}

// carryOut does what the verdict calls for, or outside enforce mode says what that would have been.
func (w *write) carryOut(v *verdict) {
	w.Action, w.Rule = v.action, cmp.Or(v.rule, w.Rule)
	w.Due, w.Deadline, w.Unwakeable = v.due, v.deadline, v.unwakeable
	if v.untouched {
		return
	}
	if v.saves {
		w.AvoidedBytes = w.StoredBytes
	}
	if v.warning != "" {
		w.warnWriter(v.warning)
	}
	w.Code, w.AwaitsSetting = v.code, v.awaitsSetting

	isRefused := v.action == Reject && w.Mode == config.Enforce
	// /validate cannot patch. It judges a write that /mutate was not sent, or did not answer.
	isPatched := v.patches(w.Mode) && w.Hook == Mutate
	w.Enforced = isRefused || isPatched

	switch {
	case v.action == Pass:
		w.Patch, w.CaughtUp = w.fitPatch, w.bringsSummary()
		w.warnNearEtcdLimit()
	case isRefused:
		w.StoredBytes, w.Message = 0, prefix+"refused: "+v.refusal
	case isPatched:
		w.StoredBytes, w.Patch = 0, dedupe.Undo(w.Request.Stored, w.sent, w.scope)
	case v.action == Reject:
		w.Message = prefix + "would refuse: " + v.refusal
		w.warnWriter("would refuse: " + v.refusal)
	case w.Mode == config.Warn && !v.awaitsSetting:
		w.warnWriter(wouldKeepOut(w.Decision))
	}
}
