package admission

import (
	"cmp"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

// keepCommitLabel absorbs a job's update of a Bundle that changes nothing but the commit label. Where it does not, it
// says what noop.commits: absorb would have saved.
func keepCommitLabel(w *write) *verdict {
	if !w.isNeedlessRelabel() {
		return nil
	}
	isOn := w.settings.Commits == config.Absorb
	switch {
	case isOn && w.may(fleet.Absorb):
		return absorb(RuleRelabel)
	case isOn && w.Mode == config.Enforce:
		return nil // A BundleDeployment copies a label that the guard has let its Bundle store.
	}
	// The setting is off or not enforced, so the write is stored. A warning about its size then outranks the saving.
	v := cmp.Or(limitSize(w), pass())
	if v.rule == "" && w.may(fleet.Absorb) {
		v = absorb(RuleRelabel)
	}
	v.saves, v.awaitsSetting = true, !isOn
	return v
}

// isNeedlessRelabel reports whether the write only gives a healthy Bundle a new commit label, or is Fleet's copy of
// such a label to a BundleDeployment.
func (w *write) isNeedlessRelabel() bool {
	switch {
	case w.Class != dedupe.Relabel:
		return false
	case w.Object.Bundle != "":
		return w.engine.Ledger.NeededCommit(w.Object.Bundle) != w.Object.Commit
	}
	// A new label also makes Fleet's controller and agents try again, which a failing Bundle must keep.
	return w.isFromJob() && fleet.IsSettled(w.Request.Stored)
}

// noteNeededCommit remembers the commit whose label a Bundle has a reason to take. Its BundleDeployments then need it
// too.
func (w *write) noteNeededCommit() {
	changesBundle := w.Object.AppliedFrom() != "" && w.scope != dedupe.Status && w.Class > dedupe.Noise
	if changesBundle && !w.Request.DryRun && !w.isNeedlessRelabel() {
		w.engine.Ledger.NoteNeededCommit(w.Object.Namespace+"/"+w.Object.Name, w.Object.Commit)
	}
}

func (w *write) isFromJob() bool {
	return w.Object.AppliedFrom() != "" && fleet.IsGitJob(w.Request.User, w.Object)
}

// isAbsorbedRelabel reports whether /validate is being sent a write whose label /mutate has just put back, which leaves
// it identical. A job's unchanged re-run looks the same, and costs nothing either.
func (w *write) isAbsorbedRelabel() bool {
	return w.Class == dedupe.Identical && w.policy.Allows(dedupe.Relabel, fleet.Absorb) &&
		w.settings.Commits == config.Absorb && w.Mode == config.Enforce && w.isFromJob()
}
