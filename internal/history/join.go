package history

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/config"
)

const (
	maxRows = 256
	maxRuns = 200
	// seam is the longest pause between two runs that counts as none, since each replica looks at its state once a
	// second.
	seam = 2 * time.Second
)

// Resolution is the length of the slots in which entries of that age are summed. Each is a multiple of the one before.
func Resolution(age time.Duration) time.Duration {
	switch {
	case age <= time.Hour:
		return 5 * time.Minute
	case age <= day:
		return 30 * time.Minute
	case age <= 7*day:
		return 6 * time.Hour
	default:
		return day
	}
}

// slot names the slot that an entry falls in. A slot takes over from the finer ones only once all of it is old enough.
func slot(now time.Time, s Span) time.Time {
	for _, age := range []time.Duration{7 * day, day, time.Hour} {
		width := Resolution(age + 1)
		if start := s.Since.Truncate(width); now.Sub(start.Add(width)) >= age {
			return start
		}
	}
	return s.Since.Truncate(Resolution(0))
}

func joinSteps(now time.Time, steps []Step) (joined []Step) {
	type key struct {
		slot int64
		mode config.Mode
	}
	places := map[key]int{}
	for _, step := range within(now.Add(-Reach), steps) {
		at := key{slot(now, step.Span).Unix(), step.Mode}
		i, found := places[at]
		if !found {
			i, places[at], joined = len(joined), len(joined), append(joined, Step{Mode: step.Mode})
		}
		joined[i].Widen(step.Span)
		joined[i].Rows = append(joined[i].Rows, step.Rows...)
	}
	for i := range joined {
		joined[i].Rows = fold(joined[i].Rows, maxRows)
	}
	return joined
}

// sumRows gives one row for each subject, the largest first.
func sumRows(rows []Row) (sums []Row) {
	places := map[Subject]int{}
	for _, row := range rows {
		if i, found := places[row.Subject]; found {
			sums[i].Add(row.Totals)
		} else {
			places[row.Subject], sums = len(sums), append(sums, row)
		}
	}
	// A refused write counts for few bytes, but it is what someone will ask about.
	slices.SortFunc(sums, func(a, b Row) int {
		return cmp.Or(cmp.Compare(min(1, b.Rejected), min(1, a.Rejected)), cmp.Compare(b.WrittenBytes, a.WrittenBytes),
			strings.Compare(a.GitRepo, b.GitRepo), strings.Compare(a.Kind, b.Kind),
			strings.Compare(a.Namespace, b.Namespace))
	})
	return sums
}

// fold keeps the largest rows by name, and sums the rest by kind. Of those sums it keeps as many again. No count is
// lost.
func fold(rows []Row, keep int) []Row {
	rows = sumRows(rows)
	var named, kinds int
	for i := range rows {
		if rows[i].GitRepo != churn.Others {
			if named++; named > keep {
				rows[i].Subject = Subject{GitRepo: churn.Others, Kind: rows[i].Kind}
			}
		}
	}
	rows = sumRows(rows)
	for i := range rows {
		if rows[i].GitRepo == churn.Others {
			if kinds++; kinds > keep {
				rows[i].Kind = churn.Others
			}
		}
	}
	return sumRows(rows)
}

// joinRuns drops the shortest runs if there are too many, so that their time reads as unguarded and never the reverse.
func joinRuns(now time.Time, runs []Run) (joined []Run) {
	latest := map[State]int{}
	for _, run := range within(now.Add(-Reach), runs) {
		i, found := latest[run.State]
		interrupted := found && i < len(joined)-1 && run.Since.After(joined[i].Until)
		if found && !interrupted && run.Since.Sub(joined[i].Until) <= seam {
			joined[i].Widen(run.Span)
		} else {
			latest[run.State], joined = len(joined), append(joined, run)
		}
	}
	return largest(joined, maxRuns, func(r Run) int64 { return int64(r.Length()) })
}

func joinSizes(now time.Time, sizes []Size) (joined []Size) {
	for _, size := range within(now.Add(-Reach), sizes) {
		if last := len(joined) - 1; last >= 0 && slot(now, joined[last].Span).Equal(slot(now, size.Span)) {
			if !size.Until.Before(joined[last].Until) {
				joined[last].Quota, joined[last].NoQuota = size.Quota, size.NoQuota
			}
			joined[last].Widen(size.Span)
			joined[last].Bytes = max(joined[last].Bytes, size.Bytes)
		} else {
			joined = append(joined, size)
		}
	}
	return joined
}

// largest keeps the n entries that weigh most, in their order. The last is always among them, since it may still grow.
func largest[Entry interface{ span() Span }](entries []Entry, n int, weight func(Entry) int64) []Entry {
	if len(entries) <= n {
		return entries
	}
	earlier, last := entries[:len(entries)-1], entries[len(entries)-1]
	slices.SortStableFunc(earlier, func(a, b Entry) int { return cmp.Compare(weight(b), weight(a)) })
	return within(time.Time{}, append(earlier[:n-1], last))
}
