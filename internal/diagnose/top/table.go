package top

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/record/churn"
	"github.com/bundleguard/bundleguard/internal/text/render"
)

// Print prints the table and the causes found in it, or for a single subject its explanation.
func (r *Ranking) Print(page *render.Page, wide bool) {
	r.PrintHead(page)
	switch {
	case len(r.Objects) == 0 && r.Subject != "":
		page.Linef("No write to %s was seen.", r.Subject)
	case len(r.Objects) == 0:
		page.Linef("No write was seen.")
	case r.Subject != "":
		r.explain(page)
	default:
		page.Prose("", r.Summary())
		page.Gap()
		if r.GroupBy == ByObject {
			r.printObjects(page, r.Objects, wide)
			printMore(page, r.Matched-len(r.Objects))
		} else {
			r.printGroups(page)
			printMore(page, r.moreGroups)
		}
		r.printFindings(page)
	}
	r.PrintNotes(page)
}

func printMore(page *render.Page, hidden int) {
	if hidden > 0 {
		page.Linef("... and %d more; see --limit.", hidden)
	}
}

func (r *Ranking) printObjects(page *render.Page, entries []Entry, wide bool) {
	header := []string{"NAMESPACE", "OBJECT", "WRITTEN", "RATE", strings.ToUpper(r.SavedTitle()), "WRITES", "CLASS", "WRITER", "GITREPO"}
	if wide {
		header = append(header, "STORED", "SIZE", "CLUSTER", "SINCE", "CAUSE", "PATHS")
	} else {
		header = append(header, "PATH")
	}
	rows := [][]string{header}
	for _, e := range entries {
		row := []string{
			e.Namespace, e.Ref(), render.Bytes(e.WrittenBytes), render.PerMinute(e.WrittenRate), render.Bytes(e.Saved()),
			strconv.FormatInt(e.Writes, 10), e.Class,
		}
		if wide {
			row = append(row, e.Writer, e.GitRepo, render.Bytes(e.StoredBytes), render.Bytes(e.Size), e.Cluster,
				render.Time(e.Burst.Start), e.Cause.ID, strings.Join(e.busiestPaths(3), ","))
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

func (r *Ranking) printGroups(page *render.Page) {
	rows := [][]string{{strings.ToUpper(string(r.GroupBy)), "WRITTEN", "RATE", strings.ToUpper(r.SavedTitle()), "WRITES", "OBJECTS"}}
	for _, g := range r.Groups {
		rows = append(rows, []string{
			GroupName(g), render.Bytes(g.WrittenBytes), render.PerMinute(g.WrittenRate), render.Bytes(g.SavedBytes),
			strconv.FormatInt(g.Writes, 10), strconv.Itoa(g.Objects),
		})
	}
	page.Table("", rows)
}

// GroupName names a group, also that of the objects with no GitRepo.
func GroupName(g churn.Group) string { return cmp.Or(g.Name, "(none)") }

func (r *Ranking) printFindings(page *render.Page) {
	findings := r.Findings()
	if first := &r.Objects[0]; len(findings) == 0 || findings[0].Entry != first {
		page.Gap()
		page.Linef("%s: cause unknown", first.ID())
		page.Linef("  For its fields and writers, run this again with: %s", first.arguments())
	}
	for _, f := range findings {
		page.Gap()
		also := ""
		if len(f.Others) > 0 {
			also = " (and " + render.Count(len(f.Others), "more object") + ")"
		}
		page.Linef("%s%s: %s", f.ID(), also, f.Cause.Name)
		if f.Echo != nil {
			page.Prose("  ", EchoSentence(f.Echo))
		}
		page.Prose("  ", f.Cause.Evidence)
		page.Prose("  Remedy: ", f.Cause.Remedy)
	}
}

func (e *Entry) arguments() string {
	if e.Namespace == "" {
		return e.Ref()
	}
	return e.Ref() + " -n " + e.Namespace
}
