package top

import (
	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// Print prints the table and the causes found in it, or for a single subject its explanation.
func (r *Ranking) Print(page *printers.Page, wide bool) {
	r.PrintHead(page)
	if r.Behind != nil {
		r.printBehind(page)
	}
	switch {
	case len(r.Objects) == 0 && r.Subject != "":
		if r.Behind != nil {
			page.Gap()
		}
		page.Linef("No write to %s was seen.", r.Subject)
	case len(r.Objects)+len(r.Groups) == 0:
		page.Linef("No write was seen.")
	case r.Subject != "":
		r.explain(page)
	default:
		page.Prose("", r.Summary())
		page.Gap()
		if r.GroupBy == churn.ByObject {
			rows := r.Rows
			if wide {
				rows = r.Objects
			}
			page.Table("", printers.Table(rows, r.objectColumns(wide)))
			printMore(page, r.Hidden(rows))
		} else {
			page.Table("", printers.Table(r.Groups, r.groupColumns(wide)))
			printMore(page, r.moreGroups)
		}
		r.printFindings(page)
	}
	r.printHistory(page)
	r.PrintNotes(page)
}

func (r *Ranking) printHistory(page *printers.Page) {
	switch {
	case r.History == nil:
		return
	case r.OfHistory() && r.Writes > 0:
		page.Gap()
		r.History.PrintModes(page, "")
	case !r.OfHistory() && r.ShowsHistory():
		page.Gap()
		r.History.Coverage.PrintHead(page)
		r.History.PrintModes(page, "  ")
		page.Linef("  To see that by GitRepo, run this again with: --since 1w")
	}
	r.History.PrintGrowth(page)
}

func printMore(page *printers.Page, hidden int) {
	if hidden > 0 {
		page.Linef("... and %d more; see --limit.", hidden)
	}
}

// Hidden returns how many objects some rows leave out.
func (r *Ranking) Hidden(rows []Entry) int {
	hidden := r.Matched
	for _, e := range rows {
		hidden -= max(1, e.Folded)
	}
	return max(0, hidden)
}
