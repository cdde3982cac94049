package audit

import (
	"slices"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/churn"
)

// Filter selects records. An empty field matches all.
type Filter struct {
	Since, Until time.Time
	// Namespace also matches the BundleDeployments of that namespace's Bundles.
	Namespace  string
	Kind, Name string
	// Place is a word that is the namespace or names the kind, as in token/NAME. Only the guard's config says which
	// words are kinds, so the command cannot tell. A guard is not sent it.
	Place string
	// Writer matches any part of the user's name.
	Writer  string
	Rules   []admission.Rule
	Actions []admission.Outcome
}

// Matches reports whether the record passes. A sum does if any of its span lies between Since and Until.
func (f *Filter) Matches(r *Record) bool {
	workspace, _, _ := strings.Cut(r.Bundle, "/")
	if r.Rule == RuleRefusedCommit {
		// Such a record belongs to a refusal, which has another object, writer and time. The reader drops the record
		// if that refusal did not match.
		return (f.Namespace == "" || f.Namespace == r.Namespace) &&
			allows(f.Rules, admission.RuleSizeLimit) && allows(f.Actions, refusal)
	}
	return !r.Time.Before(f.Since) &&
		(f.Until.IsZero() || !r.Start().After(f.Until)) &&
		(f.Namespace == "" || f.Namespace == r.Namespace || f.Namespace == workspace) &&
		(f.Kind == "" || churn.NamesKind(f.Kind, r.Kind)) &&
		(f.Place == "" || f.Place == r.Namespace || f.Place == workspace || churn.NamesKind(f.Place, r.Kind)) &&
		(f.Name == "" || f.Name == r.Name) &&
		strings.Contains(r.Writer, f.Writer) &&
		allows(f.Rules, r.Rule) && allows(f.Actions, r.Action)
}

func allows[T comparable](wanted []T, value T) bool {
	return len(wanted) == 0 || slices.Contains(wanted, value)
}

// Reaches reports whether the filter asks for a time before start. With no time in it, it asks only for what there is.
func (f *Filter) Reaches(start time.Time) bool {
	return !f.Since.IsZero() && f.Since.Before(start) || !f.Until.IsZero() && f.Until.Before(start)
}

// OnlyKept reports whether every record that can pass is one of those that are kept apart.
func (f *Filter) OnlyKept() bool {
	routineRule := func(rule admission.Rule) bool { return !slices.Contains(KeptRules, rule) }
	routineAction := func(o admission.Outcome) bool {
		return !slices.Contains([]admission.Action{Pause, Resume, SetMode}, o.Action)
	}
	return len(f.Rules) > 0 && !slices.ContainsFunc(f.Rules, routineRule) ||
		len(f.Actions) > 0 && !slices.ContainsFunc(f.Actions, routineAction)
}

// Start returns the time of the first write that the record stands for.
func (r *Record) Start() time.Time {
	if r.Since.IsZero() {
		return r.Time
	}
	return r.Since
}

// Identity is the same for two copies of one record.
type Identity struct {
	unixNano                     int64
	namespace, name, fingerprint string
	action                       admission.Outcome
}

// Identity returns what tells the record from others.
func (r *Record) Identity() Identity {
	identity := Identity{r.Time.UnixNano(), r.Namespace, r.Name, r.Fingerprint, r.Action}
	if r.Rule == RulePause {
		identity.unixNano = 0 // Each replica records the same pause, by its own clock.
	}
	return identity
}
