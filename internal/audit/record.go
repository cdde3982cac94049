// Package audit records the writes that the guard absorbed, deferred, refused or warned of, and its pauses and changes
// of mode.
package audit

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/admission"
)

// Format names the format and its version. It stands in every line, which also tells a record from other log lines.
const Format = "bundleguard/v1"

// The actions and rules that only the audit has.
const (
	// Pause, Resume and SetMode are no writes: they say what was done to the guard.
	Pause   admission.Action = "pause"
	Resume  admission.Action = "resume"
	SetMode admission.Action = "set_mode"
	// HalfApplied is no write either: it names Bundles that took a commit of which another Bundle was refused.
	HalfApplied admission.Action = "half_applied"
	// Resolved says that such a commit is half applied no longer.
	Resolved admission.Action = "resolved"

	RulePause         admission.Rule = "pause"
	RuleMode          admission.Rule = "mode"
	RuleRefusedCommit admission.Rule = "refused-commit"
)

var (
	// KeptRules are those whose records are rare and must last. All others are routine.
	KeptRules = []admission.Rule{
		admission.RuleSizeLimit,
		admission.RuleSizeException,
		admission.RuleSizeMoved,
		RuleRefusedCommit,
		RulePause,
		RuleMode,
	}
)

// Record is one line of the audit: a write, the sum of an object's routine writes, or something done to the guard. It
// holds paths, sizes, names and hashes, and never a value. Later versions must still read it, so fields may be added
// but not changed.
type Record struct {
	Format string    `json:"audit"`
	Time   time.Time `json:"time"`

	Action admission.Outcome `json:"action"`
	Rule   admission.Rule    `json:"rule"`
	Class  string            `json:"class"`
	Mode   string            `json:"mode"`

	Kind        string `json:"kind"`
	Namespace   string `json:"namespace"`
	Name        string `json:"name"`
	UID         string `json:"uid,omitempty"`
	Subresource string `json:"subresource,omitempty"`
	GitRepo     string `json:"gitRepo,omitempty"`
	HelmOp      string `json:"helmOp,omitempty"`
	Bundle      string `json:"bundle,omitempty"`
	Cluster     string `json:"cluster,omitempty"`
	Commit      string `json:"commit,omitempty"`

	Writer    string `json:"writer"`
	Operation string `json:"operation"`
	DryRun    bool   `json:"dryRun,omitempty"`

	Paths []string `json:"paths,omitempty"`
	// Size and OldSize leave out status and managedFields. Bytes is the whole object, times Count in a sum.
	Size      int64 `json:"size"`
	OldSize   int64 `json:"oldSize"`
	SizeLimit int64 `json:"sizeLimit"`
	Bytes     int64 `json:"bytes"`
	// AvoidedBytes is the part of Bytes that etcd would have stored but for the action. It leaves out identical writes
	// and retries. AvoidableBytes is the same for an action that was not enforced. An earlier release wrote neither.
	AvoidedBytes   *int64 `json:"avoidedBytes,omitempty"`
	AvoidableBytes *int64 `json:"avoidableBytes,omitempty"`

	Fingerprint    string `json:"fingerprint"`
	OldFingerprint string `json:"oldFingerprint,omitempty"`

	Code    int32  `json:"code,omitempty"`
	Message string `json:"message,omitempty"`

	// Changed and Relabelled name the Bundles that took a refused commit: with a change, or with only a new commit
	// label.
	Changed    []string `json:"changed,omitempty"`
	Relabelled []string `json:"relabelled,omitempty"`

	// Count is the number of writes, from Since to Time. In a sum, the other fields are the last write's.
	Count int64     `json:"count"`
	Since time.Time `json:"since,omitzero"`
	// Until is when a pause is to end. In a refusal, the reader sets it to when the commit was resolved.
	Until time.Time `json:"until,omitzero"`
}

// NewRecord describes one decision.
func NewRecord(d *admission.Decision) Record {
	r := Record{
		Format: Format, Time: d.Time.UTC(),
		Action: d.Outcome, Rule: d.Rule, Class: d.Class.String(), Mode: string(d.Mode),
		Kind: d.Object.Kind, Namespace: d.Object.Namespace, Name: d.Object.Name, UID: d.Object.UID,
		Subresource: d.Request.Subresource,
		GitRepo:     d.Object.GitRepo, HelmOp: d.Object.HelmOp, Bundle: d.Object.Bundle, Cluster: d.Object.Cluster,
		Commit: d.Object.Commit,
		Writer: d.Request.User, Operation: string(d.Request.Operation), DryRun: d.Request.DryRun,
		Paths: d.Paths, Size: d.Size, OldSize: d.OldSize, SizeLimit: d.SizeLimit, Bytes: d.Bytes,
		Fingerprint: d.After.String(), Code: d.Code, Message: d.Message, Count: 1,
	}
	if d.Action == admission.Pass {
		r.Action, _ = d.AuditedAs()
		r.Message = strings.Join(d.Warnings, "; ")
	}
	r.setSaving(d.AvoidedBytes)
	if d.Request.Stored != nil {
		r.OldFingerprint = d.Before.String()
	}
	return r
}

func (r *Record) setSaving(bytes int64) {
	switch {
	case r.DryRun || r.Action.Action == admission.Warn:
	case r.Action.Enforced:
		r.AvoidedBytes = &bytes
	default:
		r.AvoidableBytes = &bytes
	}
}

// Saving returns the bytes that were avoided, or that were avoidable if the action was not enforced. A record of an
// earlier release tells only of identical writes that they saved nothing.
func (r *Record) Saving() int64 {
	recorded := cmp.Or(r.AvoidedBytes, r.AvoidableBytes)
	switch {
	case recorded != nil:
		return *recorded
	case r.DryRun || r.Action.Action == admission.Warn || r.Class == dedupe.Identical.String():
		return 0
	}
	return r.Bytes
}

// IsWrite reports whether the record stands for writes, and has their count and bytes.
func (r *Record) IsWrite() bool { return !r.isPauseOrMode() && r.Rule != RuleRefusedCommit }

// isPauseOrMode reports a record of something done to the guard.
func (r *Record) isPauseOrMode() bool { return r.Rule == RulePause || r.Rule == RuleMode }

// IsKept reports whether the record is one that routine ones must not displace.
func (r *Record) IsKept() bool { return !r.DryRun && slices.Contains(KeptRules, r.Rule) }
