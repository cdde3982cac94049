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
func (e *Engine) judge(d *Decision, write budget.Write, settings config.Settings, rules *fleet.Rules) {
	switch {
	case d.Class <= dedupe.Noise:
		e.judgeNoop(d, write, settings)
	case d.scope() != dedupe.Status:
		e.judgeSize(d, settings)
	case d.tooLargeForEtcd(settings):
		d.warn(RuleEtcdLimit, willNotFit(d, settings))
		return
	case d.mayNotFit(settings):
		// Only etcd can tell.
	case d.Class == dedupe.Resample:
		if d.Kind.Absorb && !e.Ledger.AllowSample(write, settings.Budget, d.Kind.Budget) {
			d.absorb(RuleSampleBudget)
		}
	case !d.mayHold():
		// Nobody would send it again.
	case d.Class < dedupe.Change:
		e.holdBack(d, RuleChurnBudget, write, settings)
	case e.flaps(d, write, settings, rules):
		e.holdBack(d, RuleFlapping, write, settings)
	}
	// A GitRepo's polling writes its status too, and brings no summary.
	d.CaughtUp = d.Class > dedupe.Noise && d.Action == Pass && d.mayHold() && fleet.SummaryHash(d.Request.Incoming) != write.StoredSummary
	warnNearEtcdLimit(d, settings)
}

// tellNewsFromSamples makes detail of a resample whose lists were sorted before they were cut off. A Bundle's copy of a
// list does not say whether it was, so that is learned from its BundleDeployments, or from how the list moves.
func (e *Engine) tellNewsFromSamples(d *Decision, write budget.Write) {
	if d.Object.Bundle != "" && d.scope() == dedupe.Status && !d.Request.DryRun {
		e.Ledger.NoteSorted(d.Object.Bundle, fleet.SortsLists(d.Request.Incoming))
	}
	if d.Class != dedupe.Resample {
		return
	}
	copied := d.Kind.Budget && e.Ledger.Sorted(d.Object.Namespace+"/"+d.Object.Name)
	if copied || !e.Ledger.IsRandomSample(write, d.Shifted) {
		d.Class = dedupe.Detail
	}
}

// judgeNoop absorbs noise. An identical write costs etcd nothing, so there is nothing to absorb.
func (e *Engine) judgeNoop(d *Decision, write budget.Write, settings config.Settings) {
	// A refused re-run fails a GitRepo's job until the next commit.
	protected := d.scope() != dedupe.Status && (d.Kind.ProtectUpdates || fleet.WritesBundles(d.Request.User))

	switch {
	case !d.Kind.Absorb:
	case settings.Noop == config.Reject && d.Kind.RejectNoops && !protected && e.Ledger.RefuseNoop(write, settings.Budget):
		d.reject(RuleNoop, http.StatusTooManyRequests, changesNothing(d))
	case d.Class == dedupe.Noise:
		d.absorb(RuleNoop)
	}
}

func (e *Engine) budgetWrite(d *Decision) budget.Write {
	// Versions that are no numbers all count as zero, so none is older than another.
	version, _ := strconv.ParseUint(rawjson.String(d.Request.Stored.Metadata("resourceVersion")), 10, 64)
	write := budget.Write{
		UID: d.Object.UID, Time: d.Time, DryRun: d.Request.DryRun, Bytes: d.Bytes,
		StoredStatus: xxhash.Sum64(d.Request.Stored.Field("status")), StoredVersion: version,
		Replicas: e.Replicas, Simulated: d.Mode != config.Enforce || e.Waker == AssumeWakes{},
	}
	if d.Kind.Budget {
		write.StoredSummary = fleet.SummaryHash(d.Request.Stored)
	}
	return write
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

// applyMode carries the action out, or says what it would have been. sent is the object as its writer sent it, and rescue
// the patch that makes it fit in etcd, if it needs one.
func (d *Decision) applyMode(sent *dedupe.Document, rescue []byte) {
	if rescue != nil && d.Action == Pass && d.Class == dedupe.Identical {
		d.absorb(RuleEtcdLimit) // As sent it differs, and so do its managedFields.
	}
	switch d.Enforced = d.Action != Pass && d.Mode == config.Enforce; {
	case d.Action == Pass:
		d.Patch = rescue
	case d.Refused():
		d.StoredBytes, d.Message = 0, prefix+"refused: "+d.Message
	case d.Action == Reject:
		d.tell("would refuse: " + d.Message)
		d.Message = prefix + "would refuse: " + d.Message
	case d.Enforced:
		d.StoredBytes, d.Patch = 0, dedupe.Restore(d.Request.Stored, sent)
	default:
		d.tell(wouldKeepOut(d))
	}
}
