package history

import (
	"slices"
	"time"

	"github.com/bundleguard/bundleguard/internal/aggregate"
	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/config"
)

// Summary is what a history says of one period.
type Summary struct {
	// Span starts later than was asked if the history does, and earlier if a step lies across that moment.
	Span
	churn.Totals
	// Modes divide Totals by the mode in which the writes were judged, the earliest first.
	Modes []ModeTotals `json:"modes"`
	// Periods divide Span by what the guard was doing.
	Periods []Run    `json:"periods"`
	Sizes   []Size   `json:"etcdSizes,omitempty"`
	Growth  []Growth `json:"etcdGrowth,omitempty"`

	// Rows has one for each subject.
	Rows     []Row          `json:"-"`
	Timeline churn.Timeline `json:"-"`
}

// ModeTotals sums the writes of one mode, from the first to the last.
type ModeTotals struct {
	Mode config.Mode `json:"mode"`
	Span
	churn.Totals
}

// Summarize sums the rows whose subject is wanted, from since to now.
func (h History) Summarize(since, now time.Time, wanted func(Subject) bool) *Summary {
	since = At(since).Since
	s := &Summary{Span: At(now), Modes: []ModeTotals{}, Sizes: within(since, h.Sizes), Growth: within(since, h.Growth)}
	runs := within(since, h.Runs)
	if len(runs) > 0 {
		s.Widen(Span{Since: runs[0].Since})
	}
	if s.Since.Before(since) || len(runs) < len(h.Runs) {
		s.Since = since
	}
	for _, step := range within(since, h.Steps) {
		s.Widen(step.Span)
		rows := slices.DeleteFunc(slices.Clone(step.Rows), func(r Row) bool { return !wanted(r.Subject) })
		if len(rows) > 0 {
			s.addStep(step, rows)
		}
	}
	s.Rows = NewRowSums(s.Rows...).Ranked(compareRows)
	s.Modes = aggregate.Sum(
		s.Modes,
		func(m ModeTotals) config.Mode { return m.Mode },
		func(sum *ModeTotals, m ModeTotals) {
			sum.Widen(m.Span)
			sum.Add(m.Totals)
		},
	)
	s.Periods = periods(s.Span, h.Runs)
	s.Timeline.StepSeconds = int64(Resolution(s.Length() - Resolution(s.Length())).Seconds())
	return s
}

func (s *Summary) addStep(step Step, rows []Row) {
	point := churn.Point{Unix: step.Since.Unix()}
	for _, row := range rows {
		point.Add(row.Totals)
	}
	s.Add(point.Totals)
	s.Rows, s.Timeline.Points = append(s.Rows, rows...), append(s.Timeline.Points, point)
	s.Modes = append(s.Modes, ModeTotals{step.Mode, step.Span, point.Totals})
}

// periods covers the span with no overlap. While replicas disagree, as during an upgrade, the earlier state counts.
func periods(span Span, runs []Run) []Run {
	all, reached := []Run{}, span.Since
	add := func(state State, until time.Time) {
		if last := len(all) - 1; last >= 0 && all[last].State == state {
			all[last].Until = until
		} else {
			all = append(all, Run{Span{reached, until}, state})
		}
		reached = until
	}
	for _, run := range within(span.Since, runs) {
		if run.Since.Sub(reached) > maxRunGap {
			add(Absent, run.Since)
		}
		if run.Until.After(reached) {
			add(run.State, run.Until)
		}
	}
	if span.Until.Sub(reached) > maxRunGap {
		add(Absent, span.Until)
	}
	return all
}

// In returns the periods in one state, and their length together.
func (s *Summary) In(state State) (found []Run, length time.Duration) {
	for _, period := range s.Periods {
		if period.State == state {
			found, length = append(found, period), length+period.Length()
		}
	}
	return found, length
}
