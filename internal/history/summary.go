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

	// Rows add up to Totals. Sum them by one part of their subject: a row of churn.Others may be negative, where Folded
	// has moved its writes to their GitRepos.
	Rows     []Row          `json:"-"`
	Timeline churn.Timeline `json:"-"`
	// FoldedBytes are the period's written bytes that its steps have without a GitRepo, and KindlessBytes the part that
	// lacks a kind too. Both count rows that are not wanted.
	FoldedBytes   int64 `json:"-"`
	KindlessBytes int64 `json:"-"`
	// uncertain are the rows of Folded that may or may not belong to the summary. restoredBytes sums those that do.
	uncertain     []Row
	restoredBytes int64
}

// ModeTotals sums the writes of one mode, from the first to the last.
type ModeTotals struct {
	Mode config.Mode `json:"mode"`
	Span
	churn.Totals
}

// Summarize sums the rows whose subject is wanted, from since to now.
func (h History) Summarize(since, now time.Time, wanted func(Subject) bool) *Summary {
	since = At(later(since, now.Add(-Reach))).Since
	s := &Summary{Span: At(now), Sizes: within(since, h.Sizes), Growth: within(since, h.Growth)}
	runs := within(since, h.Runs)
	if len(runs) > 0 {
		s.Widen(Span{Since: runs[0].Since})
	}
	if s.Since.Before(since) || len(runs) < len(h.Runs) {
		s.Since = since
	}
	for _, step := range h.stepsFrom(since, now) {
		s.Widen(step.Span)
		s.countFolded(step.Rows)
		s.addStep(step, h.modeOf(step), wanted)
	}
	for _, folded := range within(s.Since, h.allFolded()) {
		s.restoreNames(folded, wanted)
	}

	s.Rows = newRowSums(s.Rows...).Ranked(largestFirst)
	mode := func(m ModeTotals) config.Mode { return m.Mode }
	s.Modes = aggregate.Sum(s.Modes, mode, func(sum *ModeTotals, m ModeTotals) {
		sum.Widen(m.Span)
		sum.Add(m.Totals)
	})
	s.Periods = periods(s.Span, h.Runs)
	s.Timeline.StepSeconds = int64(Resolution(s.Length() - Resolution(s.Length())).Seconds())
	return s
}

// stepsFrom returns the steps that reach to since, the earliest first. A step cannot be split, so the period starts
// with the first of them, and then takes in the steps of other modes that overlap it in its slot.
func (h History) stepsFrom(since, now time.Time) []Step {
	steps := within(since, h.Steps)
	for len(steps) > 0 && steps[0].Since.Before(since) {
		since = steps[0].Since
		slotStart := slot(now, steps[0].Span, Resolution)
		steps = slices.DeleteFunc(within(since, h.Steps), func(s Step) bool {
			return s.Since.Before(slotStart)
		})
	}
	return steps
}

// modeOf corrects the steps of an earlier release, which counted a pause as observe mode.
func (h History) modeOf(step Step) config.Mode {
	withinPause := func(r Run) bool {
		return r.State == Paused && !step.Since.Before(r.Since) && !step.Until.After(r.Until)
	}
	if step.Mode == config.Observe && slices.ContainsFunc(h.Runs, withinPause) {
		return PausedMode
	}
	return step.Mode
}

func (s *Summary) addStep(step Step, mode config.Mode, wanted func(Subject) bool) {
	point := churn.Point{Unix: step.Since.Unix()}
	for _, row := range step.Rows {
		if wanted(row.Subject) {
			point.Add(row.Totals)
			s.Rows = append(s.Rows, row)
		}
	}
	if point.Writes > 0 {
		s.Add(point.Totals)
		s.Timeline.Points = append(s.Timeline.Points, point)
		s.Modes = append(s.Modes, ModeTotals{mode, step.Span, point.Totals})
	}
}

func (s *Summary) countFolded(rows []Row) {
	for _, row := range rows {
		if row.GitRepo == churn.Others {
			s.FoldedBytes += row.WrittenBytes
		}
		if row.Kind == churn.Others {
			s.KindlessBytes += row.WrittenBytes
		}
	}
}

// restoreNames moves writes from churn.Others to their GitRepos, if the whole entry of Folded lies within the period.
func (s *Summary) restoreNames(folded Step, wanted func(Subject) bool) {
	moved, others := Step{Span: folded.Span}, withoutNames(Row{})
	for _, row := range folded.Rows {
		if folded.Since.Before(s.Since) || row.GitRepo == churn.Others || !wanted(row.Subject) {
			s.uncertain = append(s.uncertain, row)
			continue
		}
		moved.Rows = append(moved.Rows, row)
		others.Subtract(row.Totals)
		s.restoredBytes += row.WrittenBytes
	}
	if len(moved.Rows) > 0 {
		moved.Rows = append(moved.Rows, others)
		s.addStep(moved, folded.Mode, wanted)
	}
}

// MayLack returns the most written bytes that can be missing from the rows of some GitRepos or namespaces. belongs is
// asked about subjects with no kind.
func (s *Summary) MayLack(belongs func(Subject) bool) (bytes int64) {
	for _, row := range s.uncertain {
		if row.GitRepo == churn.Others || belongs(row.Subject) {
			bytes += row.WrittenBytes
		}
	}
	return max(0, min(bytes, s.FoldedBytes-s.restoredBytes))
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
