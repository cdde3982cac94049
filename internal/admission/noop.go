package admission

import (
	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

// dropNoop absorbs the noise in Fleet's kinds. An identical write costs etcd nothing, so there is nothing to absorb.
func dropNoop(w *write) *verdict {
	if w.Class > dedupe.Noise || w.Kind.Declared {
		return nil
	}
	// A refused re-run fails a GitRepo's job until the next commit.
	isRerun := w.scope != dedupe.Status && fleet.WritesBundles(w.Request.User)
	if w.settings.Noop == config.Reject && w.may(fleet.Throttle) && !isRerun {
		refuse := w.engine.Ledger.RefuseNoop(w.ledgerWrite, w.settings.Budget)
		if refuse {
			return throttle(RuleNoop, changesNothing(w.Decision))
		}
	}
	switch {
	case w.may(fleet.Absorb):
		return absorb(RuleNoop)
	case w.fitPatch != nil:
		return absorb(RuleEtcdLimit) // Only its duplicates differ from what is stored.
	}
	return pass()
}

// limitSamples absorbs the resamples that are beyond their budget.
func limitSamples(w *write) *verdict {
	if w.Class != dedupe.Resample || !w.may(fleet.Absorb) {
		return nil
	}
	allowed := w.engine.Ledger.AllowSample(w.ledgerWrite, w.settings.Budget, w.Kind.Deferred())
	if allowed {
		return pass()
	}
	return absorb(RuleSampleBudget)
}

// reclassifySortedLists makes detail of a resample whose lists were sorted before they were cut off. A Bundle's copy of
// a list does not say whether it was, so that is learned from its BundleDeployments, or from how the list moves.
func (w *write) reclassifySortedLists() {
	ledger := w.engine.Ledger
	if w.Object.Bundle != "" && w.scope == dedupe.Status && !w.Request.DryRun {
		ledger.NoteSorted(w.Object.Bundle, fleet.SortsLists(w.Request.Incoming))
	}
	if w.Class != dedupe.Resample {
		return
	}
	if w.Kind.Deferred() && ledger.Sorted(w.Object.Namespace+"/"+w.Object.Name) {
		w.Class = dedupe.Detail
		return
	}
	random := ledger.NoteSample(w.ledgerWrite, w.Shifted)
	if !random {
		w.Class = dedupe.Detail
	}
}
