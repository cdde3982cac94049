package history

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/internal/aggregate"
	"github.com/bundleguard/bundleguard/internal/churn"
)

// A step has room for only its largest rows, and sums the rest by kind under churn.Others. So that a GitRepo's total is
// not lost with that, History.Folded lists the same writes once more: by GitRepo, without kinds, and in longer slots.

const (
	// maxRows bounds the named rows of a step, and maxFoldedRows those of an entry of Folded.
	maxRows       = 256
	maxFoldedRows = 256
	// leastKinds is how many kinds a step names however few GitRepos it has room for.
	leastKinds = 6
)

// foldedResolution is Resolution for Folded.
func foldedResolution(age time.Duration) time.Duration {
	switch {
	case age <= day:
		return 12 * time.Hour
	case age <= 7*day:
		return day
	default:
		return 4 * day
	}
}

func newRowSums(rows ...Row) *aggregate.Sums[Subject, Row] {
	sums := aggregate.NewSums(func(r Row) Subject { return r.Subject }, func(sum *Row, r Row) { sum.Add(r.Totals) })
	sums.Add(rows...)
	return sums
}

func largestFirst(a, b Row) int {
	if a.WrittenBytes != b.WrittenBytes {
		return cmp.Compare(b.WrittenBytes, a.WrittenBytes)
	}
	return cmp.Or(strings.Compare(a.GitRepo, b.GitRepo), strings.Compare(a.Kind, b.Kind),
		strings.Compare(a.Namespace, b.Namespace))
}

func withoutGitRepo(r Row) Row { return Row{Subject{GitRepo: churn.Others, Kind: r.Kind}, r.Totals} }

func withoutKind(r Row) Row { return Row{Subject{r.Namespace, r.GitRepo, churn.Others}, r.Totals} }

func withoutNames(r Row) Row { return withoutKind(withoutGitRepo(r)) }

// fold returns the history with at most rows names in each step, and foldedRows in each entry of Folded. No count is
// lost.
func (h History) fold(now time.Time, rows, foldedRows int) History {
	h.Steps, h.Folded = slices.Clone(h.Steps), slices.Clone(h.Folded)
	for i, step := range h.Steps {
		h.Steps[i].Rows, step.Rows = foldStep(step.Rows, rows)
		h.Folded = appendFolded(h.Folded, step)
	}
	h.Folded = joinSteps(now, h.Folded, foldedResolution)
	for i := range h.Folded {
		sums := newRowSums(h.Folded[i].Rows...)
		sums.Fold(foldedRows, largestFirst, withoutNames)
		h.Folded[i].Rows = sums.Ranked(largestFirst)
	}
	return h
}

// foldStep keeps the n largest rows. It also keeps a few with a refusal, which have few bytes but will be asked about.
func foldStep(rows []Row, n int) (kept, folded []Row) {
	sums := newRowSums(rows...)
	refused := slices.DeleteFunc(sums.Values(), func(r Row) bool { return r.Rejected == 0 })
	refused = aggregate.Highest(refused, n/4, largestFirst)
	folded = sums.Fold(n, largestFirst, func(r Row) Row {
		if r.Rejected > 0 && slices.Contains(refused, r) {
			return r
		}
		return withoutGitRepo(r)
	})
	sums.Fold(max(n, leastKinds), largestFirst, func(r Row) Row {
		if r.GitRepo == churn.Others {
			return withoutNames(r)
		}
		return r
	})
	return sums.Ranked(largestFirst), folded
}

// appendFolded adds a step's rows to a Folded list.
func appendFolded(list []Step, step Step) []Step {
	if len(step.Rows) == 0 {
		return list
	}
	rows := make([]Row, len(step.Rows))
	for i, row := range step.Rows {
		rows[i] = withoutKind(row)
	}
	return append(list, Step{step.Span, step.Mode, rows})
}

// allFolded returns a Folded list that accounts for every row of churn.Others. A counter and an earlier release fold
// rows and keep no such list, so theirs is made here, with no names.
func (h History) allFolded() (list []Step) {
	if len(h.Folded) > 0 {
		return h.Folded
	}
	for _, step := range h.Steps {
		step.Rows = slices.DeleteFunc(slices.Clone(step.Rows), func(r Row) bool { return r.GitRepo != churn.Others })
		list = appendFolded(list, step)
	}
	return list
}
