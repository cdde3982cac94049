package top

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// Print prints the table and the causes found in it, or for a single subject its explanation.
func (r *Ranking) Print(page *printers.Page, wide bool) {
	r.PrintHead(page)
	switch {
	case len(r.Objects) == 0 && r.Subject != "":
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
			r.printObjects(page, rows, wide)
			printMore(page, r.Hidden(rows))
		} else {
			r.printGroups(page, wide)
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

var figureTitles = [...]string{"WRITTEN", "RATE", "AVOIDED", "AVOIDABLE", "WRITES"}

// figures keeps those of a row's cells under figureTitles that the source can tell.
func (r *Ranking) figures(cells [len(figureTitles)]string) (kept []string) {
	for i, shown := range [...]bool{true, r.Timed, r.ShowsAvoided(), r.ShowsAvoidable(), true} {
		if shown {
			kept = append(kept, cells[i])
		}
	}
	return kept
}

func (r *Ranking) figuresOf(written int64, rate float64, avoided, avoidable, writes int64) []string {
	return r.figures(
		[...]string{
			printers.Bytes(written),
			printers.PerMinute(rate),
			printers.Bytes(avoided),
			printers.Bytes(avoidable),
			strconv.FormatInt(writes, 10),
		},
	)
}

func (r *Ranking) printObjects(page *printers.Page, entries []Entry, wide bool) {
	header := slices.Concat([]string{"NAMESPACE", "OBJECT", "SIZE"}, r.figures(figureTitles),
		[]string{"CLASS", "WRITER", "GITREPO"})
	if wide {
		header = append(header, "STORED", "CLUSTER", "SINCE", "CAUSE", "PATHS")
	} else {
		header = append(header, "PATH")
	}
	rows := [][]string{header}
	for _, e := range entries {
		name := e.Ref()
		if e.Folded > 0 {
			name += fmt.Sprintf("(x%d)", e.Folded)
		}
		row := slices.Concat([]string{e.Namespace, name, printers.Bytes(e.Size)},
			r.figuresOf(e.WrittenBytes, e.WrittenRate, e.AvoidedBytes, e.AvoidableBytes, e.Writes), []string{e.Class})
		if wide {
			row = append(row, e.Writer, e.GitRepo, printers.Bytes(e.StoredBytes), e.Cluster,
				printers.Time(e.Burst.Start), e.Cause.ID, strings.Join(e.busiestPaths(3), ","))
		} else {
			row = append(row, fleet.ShortWriter(e.Writer), e.GitRepo[strings.IndexByte(e.GitRepo, '/')+1:], e.MainPath)
		}
		rows = append(rows, row)
	}
	page.Table("", rows)
}

// busiestPaths starts with the main one.
func (e *Entry) busiestPaths(n int) []string {
	paths := []string{e.MainPath}
	for _, p := range e.Paths {
		if p.Path != e.MainPath && len(paths) < n {
			paths = append(paths, p.Path)
		}
	}
	return paths
}

// printGroups always shows the figure that the rows are ranked by. The history knows of no objects, nor of their sizes.
func (r *Ranking) printGroups(page *printers.Page, wide bool) {
	rows := [][]string{slices.Concat([]string{strings.ToUpper(string(r.GroupBy))}, r.figures(figureTitles))}
	for _, g := range r.Groups {
		rows = append(rows, slices.Concat([]string{GroupName(g)},
			r.figuresOf(g.WrittenBytes, g.WrittenRate, g.SavedBytes-g.AvoidableBytes, g.AvoidableBytes, g.Writes)))
	}
	addColumn := func(title string, cell func(churn.Group) string) {
		rows[0] = append(rows[0], title)
		for i, g := range r.Groups {
			rows[1+i] = append(rows[1+i], cell(g))
		}
	}
	if !r.OfHistory() {
		addColumn("OBJECTS", func(g churn.Group) string { return strconv.Itoa(g.Objects) })
	}
	if wide || r.order == churn.ByStored {
		addColumn("STORED", func(g churn.Group) string { return printers.Bytes(g.StoredBytes()) })
	}
	if wide && !r.OfHistory() || r.order == churn.BySize {
		addColumn("SIZE", func(g churn.Group) string { return printers.Bytes(g.Size) })
	}
	page.Table("", rows)
}

// GroupName names a group, also that of the objects with no GitRepo, owner or Bundle.
func GroupName(g churn.Group) string { return cmp.Or(g.Name, "(none)") }
