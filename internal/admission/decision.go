// Package admission decides what becomes of a write. Engine.Decide is the place to start.
package admission

import (
	"time"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/review"
)

// Hook is one of the two calls that the API server makes for a write.
type Hook string

// The hooks, in the order in which they are called.
const (
	Mutate   Hook = "mutate"
	Validate Hook = "validate"
)

// Rule is the reason for an action or a warning. A write that simply passes has none.
type Rule string

// The rules.
const (
	// RuleNoop is a write that changes nothing, or only noise.
	RuleNoop Rule = "noop"
	// RuleRelabel is a write that changes only the commit label.
	RuleRelabel Rule = "relabel"
	// RuleRefresh is noise of a declared kind that is stored, since what is stored would get too old.
	RuleRefresh Rule = "refresh"
	// RuleCreateBudget is a new object beyond the budget of a declared kind.
	RuleCreateBudget Rule = "create-budget"
	// RuleUpdateBudget is an update beyond the budget of a declared kind.
	RuleUpdateBudget Rule = "update-budget"
	// RuleSampleBudget is a resample beyond the object's budget.
	RuleSampleBudget Rule = "sample-budget"
	// RuleChurnBudget is detail or progress beyond a budget.
	RuleChurnBudget Rule = "churn-budget"
	// RuleFlapping is a state that keeps coming back, beyond a budget.
	RuleFlapping Rule = "flapping"
	// RuleWake is one of the guard's own wakes.
	RuleWake Rule = "wake"
	// RuleSizeLimit is an object that outgrows size.limit.
	RuleSizeLimit Rule = "size-limit"
	// RuleSizeWarning is a large object that passes.
	RuleSizeWarning Rule = "size-warning"
	// RuleEtcdLimit is a write that nears what etcd accepts.
	RuleEtcdLimit Rule = "etcd-limit"
	// RuleExempt is a write that the config exempts.
	RuleExempt Rule = "exempt"
)

// Decision is the one account of a write, from which the response, metrics, churn and audit are all made.
type Decision struct {
	Time time.Time
	Hook Hook
	// Request's documents hold secrets, and their memory is reused after the review. Keep no reference to them.
	Request *review.Request
	Kind    *fleet.Kind
	Object  fleet.Object
	Mode    config.Mode

	// Judged is set by the one hook that owns the write. The other passes it, with no rule and no byte counts.
	Judged bool
	// Result has fingerprints only if there is a Rule, since nothing reads those of a write that simply passes.
	dedupe.Result
	// Differences are the values at each of Paths. They point into Request's documents.
	Differences [][]dedupe.Difference
	Outcome
	Rule Rule

	// Size is the object as it would be without status and managedFields, and Bytes all of it, as etcd would store it.
	// In a declared kind, Size takes in status.
	Size, Bytes int64
	// OldSize is the stored object's Size, and SizeLimit the limit in force.
	OldSize, SizeLimit int64
	// EtcdLimit is the largest request that etcd takes.
	EtcdLimit int64
	// StoredBytes estimates what the write adds to etcd, and AvoidedBytes what it would have added had the guard not
	// stepped in. Where the action is not enforced, both are set: AvoidedBytes is then what enforce mode would save.
	StoredBytes, AvoidedBytes int64
	// AwaitsSetting means that saving AvoidedBytes would take noop.commits: absorb as well.
	AwaitsSetting bool

	// Due and Deadline are set for a write that a budget was asked about, and that a wake can follow. From Due on the
	// budgets, if they go as now, have room for a wake and the next write. From Deadline on that passes regardless.
	Due, Deadline time.Time
	// CaughtUp means that the write passes with the true summary, so the object is no longer behind.
	CaughtUp bool
	// TooLarge means that etcd does not take the write as it was sent.
	TooLarge bool
	// Unwakeable means that the write was budgeted as with budget.action reject, for want of a way to wake its writer.
	Unwakeable bool

	// Code and Message are the refusal, Patch undoes an absorbed or deferred write, and Warnings go to the writer.
	Code     int32
	Message  string
	Patch    []byte
	Warnings []string
}

// Counted reports whether the decision stands for a real write, in which case no other decision does.
func (d *Decision) Counted() bool {
	return d.Judged && !d.Request.DryRun
}

// Refused reports whether the writer gets an error.
func (d *Decision) Refused() bool {
	return d.Action == Reject && d.Enforced
}
