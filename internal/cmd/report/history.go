package report

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/cmd/source/guardhistory"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/history"
	"github.com/bundleguard/bundleguard/internal/printers"
)

const maxPeriods = 20

// historyView is the part of the page that comes from the history.
type historyView struct {
	*guardhistory.Period
	// Enforced sums the writes that were judged in enforce mode.
	Enforced churn.Totals
	// Unguarded is the time in which the guard was not enforcing, and Why divides it by state.
	Unguarded time.Duration
	Why       string
	// Size is etcd's latest, and SizeNote compares it with the quota.
	Size     int64
	SizeNote string
	NoQuota  bool

	Bytes, Etcd *chart
	Tables      []groupTable
	// Latest are the last periods, of which MorePeriods are left out.
	Latest      []history.Run
	MorePeriods int
}

var stateWords = map[history.State]string{
	history.State(config.Enforce): "enforcing", history.State(config.Warn): "only warning",
	history.State(config.Observe): "only observing",
	history.Paused:                "paused", history.Absent: "not running",
}

func stateWord(state history.State) string { return cmp.Or(stateWords[state], string(state)) }

func minute(t time.Time) string { return t.UTC().Format("Mon 2 Jan 2006, 15:04") }

var exactTime = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ`)

// dated respells the times in a sentence that the commands share, for a reader who has no log to compare them with.
func dated(text string) string {
	return exactTime.ReplaceAllStringFunc(text, func(exact string) string {
		if t, err := time.Parse(time.RFC3339, exact); err == nil {
			return t.Format("2 Jan 15:04")
		}
		return exact
	})
}

func newHistoryView(p *guardhistory.Period, limit int) *historyView {
	if p == nil {
		return nil
	}
	v := &historyView{Period: p, MorePeriods: max(0, len(p.Periods)-maxPeriods)}
	v.Latest = p.Periods[v.MorePeriods:]
	for _, m := range p.Modes {
		if m.Mode == config.Enforce {
			v.Enforced = m.Totals
		}
	}
	var why []string
	for _, state := range []history.State{
		history.Absent, history.Paused, history.State(config.Observe), history.State(config.Warn),
	} {
		if _, length := p.In(state); length > 0 {
			v.Unguarded, why = v.Unguarded+length, append(why, stateWord(state)+" "+printers.Duration(length))
		}
	}
	v.Why = strings.Join(why, ", ")

	_, v.Bytes, _ = charts(p.Timeline, p.Since, p.Until)
	if len(p.Sizes) > 0 {
		last := p.Sizes[len(p.Sizes)-1]
		quota := config.QuotaOf(last.Quota, last.NoQuota)
		v.Size, v.SizeNote, v.NoQuota = last.Bytes, "with "+quota.String(), last.NoQuota
		if !v.NoQuota {
			v.SizeNote = fmt.Sprintf("%d%% of %s", 100*last.Bytes/quota.Bytes(), quota)
		}
		v.Etcd = sizeChart(p.Summary, quota.Bytes())
	}
	v.Tables = []groupTable{
		{"GitRepo", churn.ByGitRepo, largestGroups(p, churn.ByGitRepo, limit)},
		{"Kind", churn.ByKind, largestGroups(p, churn.ByKind, limit)},
	}
	return v
}

// largestGroups gives the largest groups, and one for the rest.
func largestGroups(p *guardhistory.Period, by churn.Grouping, limit int) []churn.Group {
	return churn.FoldGroups(p.Groups(by, churn.ByWritten), limit)
}

// sizeChart draws etcd's size, the quota if that is near enough to leave the size readable, and the times of quick
// growth.
func sizeChart(s *history.Summary, quota int64) *chart {
	c := &chart{Title: "Size of etcd's file", start: s.Since.Unix(), end: max(s.Until.Unix(), s.Since.Unix()+1)}
	highest := slices.MaxFunc(s.Sizes, func(a, b history.Size) int { return cmp.Compare(a.Bytes, b.Bytes) }).Bytes
	c.Quota = quota > 0 && quota <= 10*highest
	if c.Quota {
		highest = max(highest, quota)
	}
	c.scale(highest, 1024, printers.Bytes)
	x := func(at time.Time) float64 {
		return round(plotLeft + min(1, max(0, float64(at.Unix()-c.start)/float64(c.end-c.start)))*(plotRight-plotLeft))
	}
	for _, g := range s.Growth {
		c.Bars = append(c.Bars, bar{
			Class: "growth", Tip: fmt.Sprintf("%s: grew by %s", printers.Time(g.Since), printers.Bytes(g.Bytes())),
			X: x(g.Since) - 2, Width: round(x(g.Until) - x(g.Since) + 4), Y: plotTop, Height: plotBottom - plotTop,
		})
	}
	// The line breaks where nobody looked.
	const longestPause = 10 * time.Minute
	for i, size := range s.Sizes {
		if i == 0 || size.Since.Sub(s.Sizes[i-1].Until) > longestPause {
			c.Lines = append(c.Lines, line{Class: "kept"})
		}
		c.Lines[len(c.Lines)-1].Points += fmt.Sprintf("%.1f,%.1f %.1f,%.1[2]f ", x(size.Since), c.y(size.Bytes),
			x(size.Until))
	}
	if c.Quota {
		c.Lines = append(c.Lines, line{"quota", fmt.Sprintf("%.1f,%.1f %.1f,%.1[2]f", plotLeft, c.y(quota), plotRight)})
	}
	return c
}
