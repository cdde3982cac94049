package guardhistory

import (
	"fmt"
	"slices"

	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/history"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// Share reads "1.20 MiB (40%)".
func Share(bytes, of int64) string {
	return fmt.Sprintf("%s (%d%%)", printers.Bytes(bytes), 100*bytes/max(1, of))
}

// Avoidable says what was stored and need not have been. It names noop.commits as advice only while that is not set.
// It is empty or starts with a space.
func Avoidable(t churn.Totals, absorbsCommits bool) (text string) {
	if t.AvoidableBytes > t.RelabelBytes {
		text = " Enforce mode would have avoided " + Share(t.AvoidableBytes-t.RelabelBytes, t.WrittenBytes) +
			" that was stored."
	}
	relabels := Share(t.RelabelBytes, t.WrittenBytes)
	switch {
	case t.RelabelBytes == 0:
	case absorbsCommits:
		text += " Before the guard was set to absorb new commit labels, " + relabels + " was stored only for those."
	default:
		text += " The setting `noop.commits: absorb` would have avoided " + relabels +
			" that was stored only for a new commit label."
	}
	return text
}

// ModeSentence gives one mode's totals. Each share is of that mode's own writes.
func (p *Period) ModeSentence(m history.ModeTotals) string {
	lead := "In " + string(m.Mode) + " mode"
	if m.Mode == history.PausedMode {
		lead = "While paused"
	}
	text := fmt.Sprintf("%s, %s, %s came to %s.", lead, p.when(m), printers.Count(m.Writes, "write"),
		printers.Bytes(m.WrittenBytes))
	if m.Mode == config.Enforce {
		text += " The guard avoided " + Share(m.AvoidedBytes, m.WrittenBytes)
		if m.Rejected > 0 {
			text += ", and refused " + printers.Count(m.Rejected, "write")
		}
		text += "."
	}
	return text + Avoidable(m.Totals, p.Guard.AbsorbsCommits(p.question.Namespace))
}

// when gives the time of a mode's writes. If the guard left the mode and came back, it says how long the mode lasted.
func (p *Period) when(m history.ModeTotals) string {
	periods, length := p.In(history.State(m.Mode))
	interrupts := func(r history.Run) bool {
		return r.State != history.State(m.Mode) && r.State != history.Absent &&
			r.Since.After(m.Since) && r.Until.Before(m.Until)
	}
	if len(periods) > 1 && slices.ContainsFunc(p.Periods, interrupts) {
		return fmt.Sprintf("for %s in %d periods between %s and %s", printers.Duration(length), len(periods),
			printers.Time(periods[0].Since), printers.Time(periods[len(periods)-1].Until))
	}
	return fmt.Sprintf("from %s to %s", printers.Time(m.Since), printers.Time(m.Until))
}

// PrintModes prints each mode's totals.
func (p *Period) PrintModes(page *printers.Page, indent string) {
	for _, m := range p.Modes {
		page.Prose(indent, p.ModeSentence(m))
	}
}

// PrintGrowth prints the latest times at which etcd grew quickly.
func (p *Period) PrintGrowth(page *printers.Page) {
	const most = 3
	hidden := max(0, len(p.Growth)-most)
	for _, growth := range p.Growth[hidden:] {
		page.Gap()
		page.Prose("Growth: ", growth.String())
	}
	if hidden > 0 {
		page.Linef("... and %s before; `bundleguard report` lists all.", printers.Count(hidden, "time"))
	}
}
