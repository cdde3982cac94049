package usage

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/bundleguard/bundleguard/internal/printers"
)

// Print gives the whole, its parts, and then what to do. With wide, no resource, namespace or finding is left out.
func (r *Report) Print(page *printers.Page, wide bool) {
	r.PrintHead(page)
	if r.File != nil {
		r.File.print(page, r.Of[0])
	}
	page.Gap()
	page.Prose("", r.summary())

	limit := r.limit
	if wide {
		limit = max(len(r.Resources), len(r.Namespaces), len(r.Findings))
	}
	r.printRows(page, "RESOURCE", r.Resources, limit)
	if r.Namespace == "" {
		r.printRows(page, "NAMESPACE", r.Namespaces, limit)
	}
	printObjects(page, "LARGEST", "SIZE", r.Largest)
	printObjects(page, "MOST-HISTORY", "HISTORY", r.MostHistory)
	r.printFindings(page, limit)
	r.PrintNotes(page)
}

func share(part, whole int64) string {
	return fmt.Sprintf("%.0f%%", 100*float64(part)/float64(max(1, whole)))
}

func (f *File) print(page *printers.Page, name string) {
	type part struct {
		name            string
		bytes           int64
		remedy, verdict string
	}
	parts := []part{
		{"live objects", f.LiveBytes, "delete objects",
			"Compacting and defragmenting will not free them: see below for what to delete."},
		{"history", f.HistoryBytes, "stop the writer, then compact",
			"`bundleguard top --snapshot " + printers.ShellWord(name) + "` says who wrote it."},
		{"free pages", f.FreeBytes, "defragment",
			"Whatever filled them is gone, and etcd reuses them, but only defragmenting shrinks the file."},
	}
	columns := func(p part) []printers.Column {
		return []printers.Column{
			printers.TextColumn("PART", p.name),
			printers.BytesColumn("SIZE", p.bytes),
			printers.TextColumn("SHARE", share(p.bytes, f.Bytes)),
			printers.TextColumn("TO-FREE-IT", p.remedy),
		}
	}
	rows := append(parts, part{name: "overhead", bytes: f.OverheadBytes}, part{name: "file", bytes: f.Bytes})
	page.Gap()
	page.Table("", printers.Table(rows, columns))
	page.Gap()
	if f.NoSpace {
		page.Prose("", "etcd had raised its NOSPACE alarm, and takes no write until that is disarmed.")
	}
	largest := slices.MaxFunc(parts, func(a, b part) int { return cmp.Compare(a.bytes, b.bytes) })
	page.Prose("", fmt.Sprintf("Overhead aside, the largest part is the %s. %s", largest.name, largest.verdict))
}

func (r *Report) summary() string {
	var where string
	if r.Namespace != "" {
		where = " in " + r.Namespace
	}
	text := fmt.Sprintf("Stored%s: %s, %s", where, printers.Count(r.Total.Objects, "object"), r.Total.size())
	if r.File != nil {
		text += fmt.Sprintf(", and %s of history in %s", printers.Bytes(r.Total.HistoryBytes),
			printers.Count(r.Total.HistoryRevisions, "revision"))
	}
	text += fmt.Sprintf(". Fleet's share of that is %s (%s).", share(r.Fleet.allBytes(), r.Total.allBytes()),
		printers.Bytes(r.Fleet.allBytes()))
	if r.StorageBytes > 0 {
		text += " etcd's file takes " + printers.Bytes(r.StorageBytes) + "."
	}
	if r.Namespace == "" && r.Complete && r.StorageBytes > 2*r.Total.Bytes {
		text += " So most of it is history, free pages and overhead: `bundleguard usage SNAPSHOT` tells them apart, " +
			"and `bundleguard top --sample 60s` says who is writing."
	}
	return text
}

// size marks an estimate with a tilde.
func (t Totals) size() string {
	switch {
	case t.EstimatedObjects == 0:
		return printers.Bytes(t.Bytes)
	case t.Bytes == 0:
		return "unknown"
	default:
		return "~" + printers.Bytes(t.Bytes)
	}
}

func (r *Report) printRows(page *printers.Page, title string, all []Row, limit int) {
	if len(all) == 0 {
		return
	}
	if len(all) > limit {
		rest := Row{Name: fmt.Sprintf("(%d more)", len(all)-limit)}
		for _, row := range all[limit:] {
			rest.add(row.Totals)
		}
		all = append(slices.Clone(all[:limit]), rest)
	}
	page.Gap()
	page.Table("", printers.Table(all, func(row Row) []printers.Column {
		return []printers.Column{
			printers.TextColumn(title, row.Name),
			printers.NumberColumn("OBJECTS", row.Objects),
			printers.TextColumn("SIZE", row.size()),
			printers.NumberColumn("OLD-REVISIONS", row.HistoryRevisions).If(r.File != nil),
			printers.BytesColumn("HISTORY", row.HistoryBytes).If(r.File != nil),
			printers.TextColumn("SHARE", share(row.allBytes(), r.Total.allBytes())),
		}
	}))
}

func printObjects(page *printers.Page, title, measure string, objects []Object) {
	if len(objects) == 0 {
		return
	}
	page.Gap()
	page.Table("", printers.Table(objects, func(object Object) []printers.Column {
		return []printers.Column{
			printers.TextColumn(title, object.Resource),
			printers.TextColumn("NAMESPACE", object.Namespace),
			printers.TextColumn("NAME", object.Name),
			printers.BytesColumn(measure, object.Bytes),
		}
	}))
}

// printFindings applies the limit to each type, so that many of one do not hide another.
func (r *Report) printFindings(page *printers.Page, limit int) {
	printed, hidden := map[string]int{}, 0
	for _, f := range r.Findings {
		printed[f.Type]++
		if printed[f.Type] > limit {
			hidden++
			continue
		}
		page.Gap()
		page.Prose("Found:  ", fmt.Sprintf("%s (%s).", f.Summary, printers.Bytes(f.Bytes)))
		page.Prose("Remedy: ", f.Remedy)
		if f.Command != "" {
			page.Linef("          %s", f.Command)
		}
	}
	page.Gap()
	switch {
	case len(r.Findings) == 0 && !r.Complete:
		page.Linef("What could be listed has no surplus objects, and none near a size limit.")
	case len(r.Findings) == 0:
		page.Linef("No surplus objects were found, and none near a size limit.")
	case hidden > 0:
		page.Linef("Nothing was deleted. -o wide shows %d more like these.", hidden)
	default:
		page.Linef("Nothing was deleted.")
	}
}
