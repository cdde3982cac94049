package source

import (
	"io"
	"slices"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/cause"
	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/cmd/coverage"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/review"
)

// Mode is what a simulated guard makes of the writes.
type Mode int

// The modes.
const (
	// Configured does what the config says.
	Configured Mode = iota
	// Observe only says what it would have done.
	Observe
	// Count has States leave even that out, but for relabels, whose verdict needs no clock.
	Count
)

// Simulation takes writes that have already happened through the same policy, churn and audit as a real guard, on a
// clock that its caller sets. It is for one goroutine at a time.
type Simulation struct {
	now     time.Time
	mode    Mode
	config  *config.Config
	engine  *admission.Engine
	tracker *churn.Tracker
	audit   *audit.Log
	// deleted counts by family, and by kind under a family with no other name.
	deleted map[cause.Family]int
	// deferred has the state that was last deferred, by the UID of each object that is behind.
	deferred map[string]dedupe.Fingerprint
}

// alwaysWakes is the waker of a simulated guard, which takes every wake to be possible.
type alwaysWakes struct{}

func (alwaysWakes) WakeState(*admission.Decision) admission.WakeState { return admission.CanWake }

// Simulate returns a guard that has seen nothing yet.
func Simulate(settings *config.Config, mode Mode) *Simulation {
	s := &Simulation{
		now:     churn.NoTime,
		mode:    mode,
		config:  settings,
		audit:   audit.NewLog(io.Discard),
		deleted: map[cause.Family]int{},
	}
	s.deferred = map[string]dedupe.Fingerprint{}
	clock := func() time.Time { return s.now }
	s.tracker = churn.New(churn.Capacity, clock)
	s.engine = &admission.Engine{
		Config: func() *config.Config { return settings }, Ledger: budget.NewLedger(churn.Capacity),
		Now: clock, Waker: alwaysWakes{}, Paused: func() bool { return mode != Configured },
	}
	return s
}

// Advance moves the clock, never backwards.
func (s *Simulation) Advance(to time.Time) {
	if to.After(s.now) {
		s.now = to
	}
}

// Decide takes a write through both hooks. Its user may be a manager from managedFields, as in a sample and its trace.
func (s *Simulation) Decide(request *review.Request) *admission.Decision {
	asUser := *request
	asUser.AlreadyStored = true
	asUser.User = s.config.Kinds.Get(request.Group, request.Kind).UserOf(request.User, request.Incoming)
	if request.User == admission.WakeManager {
		asUser.FieldManager = admission.WakeManager
	}
	d := s.engine.Admit(&asUser)
	d.Request = request
	s.countCatchingUp(d)
	return d
}

// countCatchingUp lets the first write that is deferred stand for the one that a wake would bring, and that no
// recording holds. A real guard counts that one when it comes.
func (s *Simulation) countCatchingUp(d *admission.Decision) {
	switch last, behind := s.deferred[d.Object.UID]; {
	case d.Action == admission.Defer && d.Enforced:
		if d.AvoidedBytes == 0 && (!behind || last != d.After) {
			d.StoredBytes = d.Bytes
		}
		if behind || len(s.deferred) < churn.Capacity {
			s.deferred[d.Object.UID] = d.After
		}
	case d.StoredBytes > 0:
		delete(s.deferred, d.Object.UID)
	}
}

// OnDecision counts a decision.
func (s *Simulation) OnDecision(d *admission.Decision) {
	// A real guard never sees a Secret, so its rules do not know that the keys in one are private.
	for i, path := range d.Paths {
		if field, _, _ := strings.Cut(path, "."); fleet.HoldsValues(d.Object.Kind, field) {
			d.Paths[i] = field
		}
	}
	d.Paths = slices.Compact(d.Paths)
	s.tracker.OnDecision(d)
	if d.Action == admission.Reject {
		s.audit.OnDecision(d)
	}
}

// Deleted counts a delete, which tells objects that pile up from those that come and go.
func (s *Simulation) Deleted(object fleet.Object) {
	count := func(family cause.Family) {
		if s.deleted[family] > 0 || len(s.deleted) < churn.Capacity {
			s.deleted[family]++
		}
	}
	count(cause.Family{Kind: object.Kind})
	if family, belongs := cause.FamilyOf(object); belongs {
		count(family)
	}
}

// Answer ranks what was recorded. Rates are averages over the span covered, and with no span there are no times at all.
func (s *Simulation) Answer(question Question, covered coverage.Coverage) *Answer {
	question.AverageOver, question.Untimed = max(time.Second, covered.Until.Sub(covered.Since)), covered.Since.IsZero()
	answer := &Answer{Churn: s.tracker.Stats(question.deep()), Coverage: covered, Config: s.config}
	answer.NoQuota = s.config.EtcdQuota == config.NoQuota
	answer.Churn.Since, answer.Churn.Until = covered.Since, covered.Until
	for i, family := range answer.Churn.Families {
		answer.Churn.Families[i].Deleted = s.deleted[family.Family]
	}
	for i, kind := range answer.Churn.Kinds {
		answer.Churn.Kinds[i].Deleted = s.deleted[cause.Family{Kind: kind.Name}]
	}
	if question.Rejections {
		latest, forgotten, _ := s.audit.Since(0)
		filter := audit.Filter{Namespace: question.Namespace}
		answer.Rejections = slices.DeleteFunc(latest,
			func(record audit.Record) bool { return !filter.Matches(&record) })
		if forgotten > 0 {
			answer.Coverage.Gapf("The tables of rejections leave out the first %d. The charts and totals count them.",
				forgotten)
		}
	}
	for i, record := range answer.Rejections {
		answer.Rejections[i].Time = churn.Shown(record.Time)
	}
	return answer
}
