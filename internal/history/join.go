package history

import (
	"cmp"
	"slices"
	"time"

	"github.com/bundleguard/bundleguard/internal/aggregate"
	"github.com/bundleguard/bundleguard/internal/config"
)

const (
	maxRuns = 200
	// maxRunGap is the longest pause between two runs that counts as none, since each replica looks at its state once a
	// second.
	maxRunGap = 2 * time.Second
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
func slot(now time.Time, s Span, resolution func(age time.Duration) time.Duration) time.Time {
	for _, age := range []time.Duration{7 * day, day, time.Hour} {
		width := resolution(age + 1)
		if start := s.Since.Truncate(width); now.Sub(start.Add(width)) >= age {
			return start
		}
	}
	return s.Since.Truncate(resolution(0))
}

// joinSteps makes one step of those with the same slot and mode. Steps expire a whole day at a time.
func joinSteps(now time.Time, steps []Step, resolution func(age time.Duration) time.Duration) []Step {
	type key struct {
		slot int64
		mode config.Mode
	}
	keyOf := func(step Step) key { return key{slot(now, step.Span, resolution).Unix(), step.Mode} }
	return aggregate.Sum(within(now.Add(-Reach).Truncate(day), steps), keyOf, func(sum *Step, step Step) {
		sum.Widen(step.Span)
		sum.Rows = slices.Concat(sum.Rows, step.Rows)
	})
}

// joinRuns drops the shortest runs if there are too many, so that their time reads as unguarded and never the reverse.
func joinRuns(now time.Time, runs []Run) (joined []Run) {
	latest := map[State]int{}
	for _, run := range within(now.Add(-Reach), runs) {
		i, found := latest[run.State]
		interrupted := found && i < len(joined)-1 && run.Since.After(joined[i].Until)
		if found && !interrupted && run.Since.Sub(joined[i].Until) <= maxRunGap {
			joined[i].Widen(run.Span)
		} else {
			latest[run.State], joined = len(joined), append(joined, run)
		}
	}
	return largest(joined, maxRuns, func(r Run) int64 { return int64(r.Length()) })
}

func joinSizes(now time.Time, sizes []Size) (joined []Size) {
	for _, size := range within(now.Add(-Reach), sizes) {
		last := len(joined) - 1
		if last >= 0 && slot(now, joined[last].Span, Resolution).Equal(slot(now, size.Span, Resolution)) {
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
	heaviest := aggregate.Highest(earlier, n-1, func(a, b Entry) int { return cmp.Compare(weight(b), weight(a)) })
	return within(time.Time{}, append(heaviest, last))
}
