package admission

import (
	"net/http"
	"time"

	"github.com/bundleguard/bundleguard/internal/config"
)

// verdict is what a check makes of a write.
type verdict struct {
	action Action
	rule   Rule
	// aside means that the guard has nothing to do with the write: no warning and no patch.
	aside bool
	// saves means that keeping the write out of etcd spares it a whole copy of the object.
	saves bool
	// awaitsSetting means that the action is not taken in any mode, since the config has not asked for it.
	awaitsSetting bool
	// code and refusal are the writer's error, and warning what it is told of a write that passes.
	code             int32
	refusal, warning string

	// These become the Decision's Due, Deadline, Stalled and Unwakeable.
	due, deadline, stalled time.Time
	unwakeable             bool
}

// patches reports whether carrying the verdict out in that mode takes a patch.
func (v *verdict) patches(mode config.Mode) bool {
	return (v.action == Absorb || v.action == Defer) && mode == config.Enforce && !v.awaitsSetting
}

func pass() *verdict                { return &verdict{action: Pass} }
func standAside(rule Rule) *verdict { return &verdict{action: Pass, rule: rule, aside: true} }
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
