package audit

import (
	"slices"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/internal/admission/policy"
)

// Filter selects records. An empty field matches all.
type Filter struct {
	Since, Until time.Time
	// Namespace also matches the BundleDeployments of that namespace's Bundles.
	Namespace  string
	Kind, Name string
	// Writer matches any part of the user's name.
	Writer  string
	Rules   []policy.Rule
	Actions []policy.Outcome
}

// Matches reports whether the record passes. A sum does if any of its span lies between Since and Until.
func (f *Filter) Matches(r *Record) bool {
	workspace, _, _ := strings.Cut(r.Bundle, "/")
	return !r.Time.Before(f.Since) &&
		(f.Until.IsZero() || !r.Start().After(f.Until)) &&
		(f.Namespace == "" || f.Namespace == r.Namespace || f.Namespace == workspace) &&
		(f.Kind == "" || strings.EqualFold(f.Kind, r.Kind)) &&
		(f.Name == "" || f.Name == r.Name) &&
		strings.Contains(r.Writer, f.Writer) &&
		(len(f.Rules) == 0 || slices.Contains(f.Rules, r.Rule)) &&
		(len(f.Actions) == 0 || slices.Contains(f.Actions, r.Action))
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
	action                       policy.Outcome
}

// Identity returns what tells the record from others.
func (r *Record) Identity() Identity {
	identity := Identity{r.Time.UnixNano(), r.Namespace, r.Name, r.Fingerprint, r.Action}
	if r.Rule == RulePause {
		identity.unixNano = 0 // Each replica records the same pause, by its own clock.
	}
	return identity
}
