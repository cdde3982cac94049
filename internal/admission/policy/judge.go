package policy

import (
	"net/http"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/admission/budget"
	"github.com/bundleguard/bundleguard/internal/admission/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/text/rawjson"
)

// judge decides as enforce mode would.
func (e *Engine) judge(d *Decision, write budget.Write, settings config.Settings) {
	switch d.Class {
	case dedupe.Identical, dedupe.Noise:
		e.judgeNoop(d, write, settings)
	case dedupe.Resample:
		if d.Kind.Absorb && !e.Ledger.AllowSample(write, settings.Budget) {
			d.absorb(RuleSampleBudget)
		}
	case dedupe.Detail, dedupe.Progress:
		e.judgeRewrite(d, write, settings)
	case dedupe.Change:
		e.judgeSize(d, settings)
	}

	warnNearEtcdLimit(d, settings)
}

// judgeNoop absorbs noise. An identical write costs etcd nothing, so there is nothing to absorb.
func (e *Engine) judgeNoop(d *Decision, write budget.Write, settings config.Settings) {
	// A refused re-run fails a GitRepo's job until the next commit.
	protected := d.scope() != dedupe.Status && (d.Kind.ProtectUpdates || fleet.WritesBundles(d.Request.User))

	switch {
	case !d.Kind.Absorb:
	case settings.Noop == config.Reject && !protected && e.Ledger.RefuseNoop(write, settings.Budget):
		d.reject(RuleNoop, http.StatusTooManyRequests, changesNothing(d))
	case d.Class == dedupe.Noise:
		d.absorb(RuleNoop)
	}
}

// judgeRewrite holds back descriptive status. Its controller retries with fresh state, so the last one lands.
func (e *Engine) judgeRewrite(d *Decision, write budget.Write, settings config.Settings) {
	if !d.Kind.Budget {
		return
	}
	if allowed, retry := e.Ledger.AllowRewrite(write, settings.Budget); !allowed {
		d.reject(RuleChurnBudget, http.StatusTooManyRequests, overBudget(d, settings.Budget))
		if retry {
			d.AvoidedBytes = 0 // Without the guard there would have been no retry to store.
		}
	}
}

func (d *Decision) budgetWrite() budget.Write {
	// Versions that are no numbers all count as zero, so none is older than another.
	version, _ := strconv.ParseUint(rawjson.String(d.Request.Stored.Metadata("resourceVersion")), 10, 64)
	return budget.Write{
		UID: d.Object.UID, Time: d.Time, DryRun: d.Request.DryRun, Bytes: d.Bytes,
		StoredStatus: xxhash.Sum64(d.Request.Stored.Field("status")), StoredVersion: version, State: uint64(d.After),
	}
}

func (d *Decision) absorb(rule Rule) {
	d.Action, d.Rule, d.AvoidedBytes = Absorb, rule, d.StoredBytes
}

func (d *Decision) reject(rule Rule, code int32, message string) {
	d.Action, d.Rule, d.AvoidedBytes = Reject, rule, d.StoredBytes
	d.Code, d.Message = code, message
}

func (d *Decision) warn(rule Rule, warning string) {
	d.Rule = rule
	d.tell(warning)
}

func (d *Decision) tell(warning string) {
	if d.Mode != config.Observe {
		d.Warnings = append(d.Warnings, prefix+warning)
	}
}

// applyMode carries the action out, or says what it would have been.
func (d *Decision) applyMode() {
	switch d.Enforced = d.Action != Pass && d.Mode == config.Enforce; {
	case d.Action == Absorb && d.Enforced:
		d.StoredBytes, d.Patch = 0, dedupe.Restore(d.Request.Stored, d.Request.Incoming)
	case d.Action == Reject && d.Enforced:
		d.StoredBytes, d.Message = 0, prefix+"refused: "+d.Message
	case d.Action == Absorb:
		d.tell(wouldAbsorb(d))
	case d.Action == Reject:
		d.tell("would refuse: " + d.Message)
		d.Message = prefix + "would refuse: " + d.Message
	}
}
