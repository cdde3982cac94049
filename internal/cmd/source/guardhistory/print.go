package guardhistory

import (
	"fmt"

	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/history"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// Share reads "1.20 MiB (40%)".
func Share(bytes, of int64) string {
	return fmt.Sprintf("%s (%d%%)", printers.Bytes(bytes), 100*bytes/max(1, of))
}

// Forgone says what was stored and need not have been, and which setting would have kept it out. It is empty or starts
// with a space.
func Forgone(t churn.Totals) (text string) {
	if byMode := t.AvoidableBytes - t.RelabelBytes; byMode > 0 {
		text = " Enforce mode would have saved " + Share(byMode, t.WrittenBytes) + " that was stored."
	}
	if t.RelabelBytes > 0 {
		text += " The setting `noop.commits: absorb` would have saved " + Share(t.RelabelBytes,
			t.WrittenBytes) + " that was stored only for a new commit label."
	}
	return text
}

// ModeSentence gives one mode's totals. Each share is of that mode's own writes.
func ModeSentence(m history.ModeTotals) string {
	text := fmt.Sprintf("In %s mode, from %s to %s, %s came to %s.", m.Mode, printers.Time(m.Since),
		printers.Time(m.Until), printers.Count(m.Writes, "write"), printers.Bytes(m.WrittenBytes))
	if m.Mode == config.Enforce {
		text += " The guard kept " + Share(m.AvoidedBytes, m.WrittenBytes) + " out of etcd"
		if m.Rejected > 0 {
			text += ", and refused " + printers.Count(m.Rejected, "write")
		}
		text += "."
	}
	return text + Forgone(m.Totals)
}

// PrintModes prints each mode's totals.
func (p *Period) PrintModes(page *printers.Page, indent string) {
	for _, m := range p.Modes {
		page.Prose(indent, ModeSentence(m))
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
