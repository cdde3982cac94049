package admission

import (
	"sync"
	"time"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/review"
)

// ProbeName is the object's or the field manager's name by which a dry run asks a hook to say that it was called.
const ProbeName = "bundleguard-probe"

// Engine decides. It is safe for concurrent use.
type Engine struct {
	// Config returns the config in force.
	Config func() *config.Config
	Ledger *budget.Ledger
	Now    func() time.Time
	// Paused, if set, puts every namespace in observe mode while it returns true.
	Paused func() bool
	// Replicas is how many guards share the budgets. Zero means one.
	Replicas int
	// Waker is nil for a guard that cannot wake, and so cannot defer.
	Waker Waker
	// EtcdFullness, if set, returns the share of its quota that etcd has reached, or zero if that is not known.
	EtcdFullness func() float64

	// mutated holds each route on which a write has been seen to reach /mutate.
	mutated   sync.Map
	deletions deletions
}

// Admit takes a write through both hooks, as the API server does, and returns the decision of the one that judges it.
func (e *Engine) Admit(request *review.Request) *Decision {
	if d := e.Decide(Mutate, request); d.Judged {
		return d
	}
	return e.Decide(Validate, request)
}

// Decide answers one hook's call. This is the whole path of a review.
func (e *Engine) Decide(hook Hook, request *review.Request) *Decision {
	d := &Decision{Time: e.Now(), Hook: hook, Request: request, Outcome: Outcome{Action: Pass}}
	e.noteDeletion(request, d.Time)

	// Deletes, and subresources other than status, are always allowed.
	if !isWrite(request) {
		return d
	}

	w := e.newWrite(d)
	if w.isProbe() {
		d.Warnings = append(d.Warnings, probeAnswer(d))
	}
	e.noteRoute(w)
	// unjudged lets the write pass and counts nothing. Judging it changes d, so this is a copy.
	unjudged := *d

	// The API server will answer a stale write with a conflict, or send it again.
	if isStale(request) {
		return &unjudged
	}

	// Each write is judged and counted by one hook. The other hook may only take a new commit label, to absorb it.
	isOtherHook := hook != e.judgingHook(w)
	if isOtherHook && !w.policy.Allows(dedupe.Relabel, fleet.Absorb) {
		return &unjudged
	}
	w.classify()
	if isOtherHook && !w.may(fleet.Absorb) {
		return &unjudged
	}

	// /mutate has absorbed this write's label, and has counted it.
	if w.isAbsorbedRelabel() {
		return &unjudged
	}

	w.dropDuplicatesToFit()
	w.prepareLedgerWrite()
	w.reclassifySortedLists()
	w.noteNeededCommit()
	w.noteReport()
	verdict := w.judge()

	// A label that is not absorbed after all is left to /validate.
	if isOtherHook && !verdict.patches(w.Mode) {
		return &unjudged
	}

	d.Judged = true
	w.carryOut(verdict)
	w.countBytes()
	return d
}

// A check gives its verdict on a write, or returns nil to leave it to the next. It judges as enforce mode would.
type check func(*write) *verdict

// checks are asked in this order. Those that hold a write back do so only where the kind's policy allows it.
var checks = []check{
	passUnguarded, // A kind that the guard only counts.
	passDeletion,  // Nothing may hold up a deletion.
	passWake,      // The guard's own wakes are noise on purpose.
	passExempt,    // What the config exempts.

	// Declared kinds:
	absorbDeclaredNoise, // Noise whose stored value is recent enough.
	limitDeclaredSize,   // An object that outgrows its kind's limit.
	limitCreates,        // A new object beyond its kind's budget.
	limitUpdates,        // An update beyond its kind's budget.

	// Fleet's kinds:
	dropNoop,        // A write that changes nothing, or only noise.
	keepCommitLabel, // A write that changes only the commit label.
	limitSize,       // An object that is large, or outgrows size.limit.
	passToEtcd,      // A status that etcd may refuse: holding it back would hide that error.
	limitSamples,    // Another ten entries of a random sample.
	holdChatter,     // Detail and progress, beyond the budgets.
	holdFlaps,       // A state that keeps coming back.
	chargeChange,    // Any other state passes, and spends the object's budget.
}

func (w *write) judge() *verdict {
	for _, check := range checks {
		if v := check(w); v != nil {
			return v
		}
	}
	return pass()
}

func passUnguarded(w *write) *verdict {
	// /validate can patch nothing, so it only counts the writes that it sees in /mutate's place.
	if !w.Kind.Guarded() || w.Hook == Validate && w.policy.Patches() {
		return leaveAlone("")
	}
	return nil
}

func passDeletion(w *write) *verdict {
	if fleet.IsBeingDeleted(w.Request.Stored) {
		return leaveAlone("")
	}
	return nil
}

func passWake(w *write) *verdict {
	if w.Request.FieldManager == WakeManager && w.Class <= dedupe.Noise {
		return leaveAlone(RuleWake)
	}
	return nil
}

func passExempt(w *write) *verdict {
	if w.isExempt() {
		return leaveAlone(RuleExempt)
	}
	return nil
}
