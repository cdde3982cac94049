package journal

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/history"
)

const (
	// maxSubjects bounds what is counted by name between two looks at the tally.
	maxSubjects = 4096
	// stall is how late a tick may come before the time since the last one counts as unguarded.
	stall = 10 * time.Second
)

// tally is what has happened since it was last taken. Reviews wait for its lock, so it does nothing slow.
type tally struct {
	mu    sync.Mutex
	modes map[config.Mode]*modeTally
	// rest has no steps.
	rest history.History
	// ticked is the time of the last tick.
	ticked time.Time
}

type modeTally struct {
	span history.Span
	rows map[history.Subject]*churn.Totals
}

func subjectOf(o fleet.Object) history.Subject {
	subject := history.Subject{Namespace: o.Workspace, Kind: o.Kind}
	switch kind, name := o.Source(); kind {
	case "":
	case fleet.GitRepo:
		subject.GitRepo = name
	default:
		subject.GitRepo = fmt.Sprintf("%s (%s)", name, kind)
	}
	return subject
}

func (t *tally) record(d *admission.Decision) {
	subject, totals := subjectOf(d.Object), churn.TotalsOf(d)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.modes == nil {
		t.modes = map[config.Mode]*modeTally{}
	}
	m := t.modes[d.Mode]
	if m == nil {
		m = &modeTally{rows: map[history.Subject]*churn.Totals{}}
		t.modes[d.Mode] = m
	}
	if m.rows[subject] == nil && len(m.rows) >= maxSubjects {
		subject = history.Subject{GitRepo: churn.Others, Kind: churn.Others}
	}
	if m.rows[subject] == nil {
		m.rows[subject] = &churn.Totals{}
	}
	m.rows[subject].Add(totals)
	m.span.Widen(history.At(d.Time))
}

// tick notes that the guard has been in the state since the last tick.
func (t *tally) tick(now time.Time, state history.State) {
	t.mu.Lock()
	defer t.mu.Unlock()
	run := history.Run{Span: history.At(now), State: state}
	// Without Round(0), the monotonic clock would hide the time that a suspended machine was away.
	if last := cmp.Or(t.ticked, now); now.Round(0).Sub(last).Abs() <= stall {
		run.Widen(history.At(last))
	}
	t.rest.Runs, t.ticked = append(t.rest.Runs, run), now
}

func (t *tally) add(change func(*history.History)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.rest)
}

// take empties the tally.
func (t *tally) take() history.History {
	t.mu.Lock()
	taken, modes := t.rest, t.modes
	t.rest, t.modes = history.History{}, nil
	t.mu.Unlock()

	for mode, m := range modes {
		step := history.Step{Span: m.span, Mode: mode}
		for subject, totals := range m.rows {
			step.Rows = append(step.Rows, history.Row{Subject: subject, Totals: *totals})
		}
		taken.Steps = append(taken.Steps, step)
	}
	return taken
}
