// Package history remembers the last 30 days: what was written, in which mode, when a guard was running, and how large
// etcd was. Each replica's Recorder adds what it has seen to one ConfigMap, which is how replicas and restarts share
// it.
package history

import (
	"slices"
	"time"

	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/config"
)

// Reach is how far back a history goes.
const Reach = 30 * day

const day = 24 * time.Hour

// History holds names and counts, and no values. Its times are whole seconds in UTC.
type History struct {
	Steps  []Step   `json:"steps,omitempty"`
	Runs   []Run    `json:"runs,omitempty"`
	Sizes  []Size   `json:"sizes,omitempty"`
	Growth []Growth `json:"growth,omitempty"`
	// Folded divides the rows of churn.Others by GitRepo.
	Folded []Step `json:"folded,omitempty"`
	// LostUntil is when the stored history was last found damaged or deleted. Writes before then may be missing.
	LostUntil time.Time `json:"lostUntil,omitzero"`
}

// Span is a stretch of time.
type Span struct {
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
}

// At returns the span of one moment.
func At(moment time.Time) Span {
	second := moment.UTC().Truncate(time.Second)
	return Span{second, second}
}

// Length is the time from Since to Until.
func (s Span) Length() time.Duration { return s.Until.Sub(s.Since) }

// Widen makes the span take in another.
func (s *Span) Widen(other Span) {
	if s.Since.IsZero() || other.Since.Before(s.Since) {
		s.Since = other.Since
	}
	if other.Until.After(s.Until) {
		s.Until = other.Until
	}
}

// Overlaps reports whether two spans share a moment.
func (s Span) Overlaps(other Span) bool {
	return !s.Since.After(other.Until) && !other.Since.After(s.Until)
}

// Step sums the writes that were judged in one mode, or in PausedMode, from the first of them to the last.
type Step struct {
	Span
	Mode config.Mode `json:"mode"`
	Rows []Row       `json:"rows"`
}

// Subject says whose writes a row counts.
type Subject struct {
	// Namespace is that of the Bundle, for a BundleDeployment too.
	Namespace string
	// GitRepo reads namespace/name. It is empty for an object that has none, and churn.Others for rows that were
	// folded.
	GitRepo string
	Kind    string
}

// Row is one subject's part of a step.
type Row struct {
	Subject
	churn.Totals
}

// State is what the guard was doing: one of the modes, Paused or Absent.
type State string

// The states that are no mode.
const (
	Paused State = "paused"
	// Absent is never stored. It is the time between the runs.
	Absent State = "absent"
)

// PausedMode stands in the place of the mode for the writes of a pause.
const PausedMode = config.Mode(Paused)

// Run is a time in which at least one replica was in the state.
type Run struct {
	Span
	State State `json:"state"`
}

// Size is the largest that etcd's file was seen to be during a span.
type Size struct {
	Span
	Bytes int64 `json:"bytes"`
	// Quota is etcd.quota at the time, or zero if that was not set.
	Quota int64 `json:"quota,omitempty"`
	// NoQuota means that the datastore had none.
	NoQuota bool `json:"noQuota,omitempty"`
}

// Sum adds histories up, as they stand at now. It changes none of them.
func Sum(now time.Time, parts ...History) History {
	var sum History
	for _, part := range parts {
		sum.Steps = append(sum.Steps, part.Steps...)
		sum.Runs = append(sum.Runs, part.Runs...)
		sum.Sizes = append(sum.Sizes, part.Sizes...)
		sum.Growth = append(sum.Growth, part.Growth...)
		sum.Folded = append(sum.Folded, part.allFolded()...)
		sum.LostUntil = later(sum.LostUntil, part.LostUntil)
	}
	sum.Steps, sum.Runs = joinSteps(now, sum.Steps, Resolution), joinRuns(now, sum.Runs)
	sum.Sizes, sum.Growth = joinSizes(now, sum.Sizes), joinGrowth(now, sum.Growth)
	return sum.fold(now, maxRows, maxFoldedRows)
}

// markLost notes that some of what was stored before now is gone.
func (h *History) markLost(now time.Time) {
	h.LostUntil = later(h.LostUntil, At(now).Since.Add(time.Second))
}

func (s Span) span() Span { return s }

// within returns the entries that reach to since or later, the earliest first.
func within[Entry interface{ span() Span }](since time.Time, entries []Entry) []Entry {
	entries = slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return e.span().Until.Before(since) })
	slices.SortStableFunc(entries, func(a, b Entry) int { return a.span().Since.Compare(b.span().Since) })
	return entries
}
