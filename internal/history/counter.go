package history

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/aggregate"
	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

const (
	// maxSubjects bounds the rows of one step in a counter.
	maxSubjects = 4096
	// stall is how late a tick may come before the time since the last one counts as unguarded.
	stall = 10 * time.Second
)

// counter holds what has happened since it was last emptied. Reviews wait for its lock, so it does nothing slow.
type counter struct {
	mu    sync.Mutex
	steps map[stepKey]*stepCounts
	// rest has no steps.
	rest History
	// ticked is the time of the last tick.
	ticked time.Time
}

// stepKey keeps a step within one slot, so that a period can start between any two slots.
type stepKey struct {
	slot int64
	mode config.Mode
}

type stepCounts struct {
	span Span
	rows *aggregate.Sums[Subject, Row]
}

func subjectOf(o fleet.Object) Subject {
	subject := Subject{Namespace: o.Workspace, Kind: o.Kind}
	switch kind, name := o.Source(); kind {
	case "":
	case fleet.GitRepo:
		subject.GitRepo = name
	default:
		subject.GitRepo = fmt.Sprintf("%s (%s)", name, kind)
	}
	return subject
}

func (c *counter) count(d *admission.Decision, mode config.Mode) {
	key := stepKey{d.Time.Truncate(Resolution(0)).Unix(), mode}
	row := Row{subjectOf(d.Object), churn.TotalsOf(d)}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.steps == nil {
		c.steps = map[stepKey]*stepCounts{}
	}
	step := c.steps[key]
	if step == nil {
		step = &stepCounts{rows: newRowSums().Bounded(maxSubjects, largestFirst, withoutNames)}
		c.steps[key] = step
	}
	step.rows.Add(row)
	step.span.Widen(At(d.Time))
}

// tick notes that the guard has been in the state since the last tick.
func (c *counter) tick(now time.Time, state State) {
	c.mu.Lock()
	defer c.mu.Unlock()
	run := Run{Span: At(now), State: state}
	// Without Round(0), the monotonic clock would hide the time that a suspended machine was away.
	last := cmp.Or(c.ticked, now)
	if now.Round(0).Sub(last).Abs() <= stall {
		run.Widen(At(last))
	}
	c.rest.Runs, c.ticked = append(c.rest.Runs, run), now
}

func (c *counter) add(change func(*History)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.rest)
}

// take empties the counter.
func (c *counter) take() History {
	c.mu.Lock()
	taken, steps := c.rest, c.steps
	c.rest, c.steps = History{}, nil
	c.mu.Unlock()

	for key, step := range steps {
		taken.Steps = append(taken.Steps, Step{step.span, key.mode, step.rows.Values()})
	}
	return taken
}
