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
	// maxSubjects bounds the rows of one mode in a counter.
	maxSubjects = 4096
	// stall is how late a tick may come before the time since the last one counts as unguarded.
	stall = 10 * time.Second
)

// counter holds what has happened since it was last emptied. Reviews wait for its lock, so it does nothing slow.
type counter struct {
	mu    sync.Mutex
	modes map[config.Mode]*modeCounts
	// rest has no steps.
	rest History
	// ticked is the time of the last tick.
	ticked time.Time
}

type modeCounts struct {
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

func (c *counter) count(d *admission.Decision) {
	row := Row{subjectOf(d.Object), churn.TotalsOf(d)}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.modes == nil {
		c.modes = map[config.Mode]*modeCounts{}
	}
	m := c.modes[d.Mode]
	if m == nil {
		m = &modeCounts{rows: NewRowSums().Bounded(maxSubjects, compareRows, withoutNames)}
		c.modes[d.Mode] = m
	}
	m.rows.Add(row)
	m.span.Widen(At(d.Time))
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
	taken, modes := c.rest, c.modes
	c.rest, c.modes = History{}, nil
	c.mu.Unlock()

	for mode, m := range modes {
		taken.Steps = append(taken.Steps, Step{m.span, mode, m.rows.Values()})
	}
	return taken
}
