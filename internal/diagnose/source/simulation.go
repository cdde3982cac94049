package source

import (
	"io"
	"time"

	"github.com/bundleguard/bundleguard/internal/admission/budget"
	"github.com/bundleguard/bundleguard/internal/admission/config"
	"github.com/bundleguard/bundleguard/internal/admission/policy"
	"github.com/bundleguard/bundleguard/internal/admission/review"
	"github.com/bundleguard/bundleguard/internal/record/audit"
	"github.com/bundleguard/bundleguard/internal/record/churn"
)

// Guard is for one goroutine at a time.
type Guard struct {
	now     time.Time
	engine  *policy.Engine
	tracker *churn.Tracker
	audit   *audit.Log
}

// New returns a guard whose span begins at start. With observe set, it only ever says what it would have done.
func New(settings *config.Config, start time.Time, observe bool) *Guard {
	g := &Guard{now: start, audit: audit.NewLog(io.Discard)}
	clock := func() time.Time { return g.now }
	g.tracker = churn.New(churn.Capacity, clock)
	g.engine = &policy.Engine{
		Config: func() *config.Config { return settings }, Ledger: budget.NewLedger(churn.Capacity),
		Now: clock, Paused: func() bool { return observe },
	}
	return g
}

// Advance moves the clock, never backwards.
func (g *Guard) Advance(to time.Time) {
	if to.After(g.now) {
		g.now = to
	}
}

// Decide takes a write through both hooks.
func (g *Guard) Decide(request *review.Request) *policy.Decision { return g.engine.Admit(request) }

// Record counts a decision.
func (g *Guard) Record(d *policy.Decision) {
	g.tracker.Record(d)
	if d.Action == policy.Reject {
		g.audit.Record(d)
	}
}

// Snapshot ranks what was recorded, with rates averaged over the whole span.
func (g *Guard) Snapshot(query churn.Query) churn.Snapshot {
	query.Average = true
	return g.tracker.Snapshot(query)
}

// Rejections returns the latest rejected writes, and how many earlier ones are forgotten.
func (g *Guard) Rejections() (latest []audit.Record, forgotten uint64) {
	latest, forgotten, _ = g.audit.Since(0)
	return latest, forgotten
}
