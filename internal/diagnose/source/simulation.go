package source

import (
	"io"
	"slices"
	"time"

	"github.com/bundleguard/bundleguard/internal/admission/budget"
	"github.com/bundleguard/bundleguard/internal/admission/config"
	"github.com/bundleguard/bundleguard/internal/admission/policy"
	"github.com/bundleguard/bundleguard/internal/admission/review"
	"github.com/bundleguard/bundleguard/internal/diagnose/coverage"
	"github.com/bundleguard/bundleguard/internal/record/audit"
	"github.com/bundleguard/bundleguard/internal/record/churn"
)

// Simulation takes writes that have already happened through the same policy, churn and audit as a real guard, on a clock
// that its caller sets. It is for one goroutine at a time.
type Simulation struct {
	now     time.Time
	engine  *policy.Engine
	tracker *churn.Tracker
	audit   *audit.Log
}

// Simulate returns a guard whose span begins at start. With observe set, it only ever says what it would have done.
func Simulate(settings *config.Config, start time.Time, observe bool) *Simulation {
	s := &Simulation{now: start, audit: audit.NewLog(io.Discard)}
	clock := func() time.Time { return s.now }
	s.tracker = churn.New(churn.Capacity, clock)
	s.engine = &policy.Engine{
		Config: func() *config.Config { return settings }, Ledger: budget.NewLedger(churn.Capacity),
		Now: clock, Paused: func() bool { return observe },
	}
	return s
}

// Advance moves the clock, never backwards.
func (s *Simulation) Advance(to time.Time) {
	if to.After(s.now) {
		s.now = to
	}
}

// Decide takes a write through both hooks.
func (s *Simulation) Decide(request *review.Request) *policy.Decision { return s.engine.Admit(request) }

// Record counts a decision.
func (s *Simulation) Record(d *policy.Decision) {
	s.tracker.Record(d)
	if d.Action == policy.Reject {
		s.audit.Record(d)
	}
}

// Answer ranks what was recorded, with rates averaged over the whole span.
func (s *Simulation) Answer(question Question, covered coverage.Coverage) *Answer {
	question.Average = true
	answer := &Answer{Churn: s.tracker.Snapshot(question.Query), Coverage: covered}
	if question.Rejections {
		latest, forgotten, _ := s.audit.Since(0)
		filter := audit.Filter{Namespace: question.Namespace}
		answer.Rejections = slices.DeleteFunc(latest, func(record audit.Record) bool { return !filter.Matches(&record) })
		if forgotten > 0 {
			answer.Coverage.Gapf("The tables of rejections leave out the first %d. The charts and totals count them.", forgotten)
		}
	}
	return answer
}
