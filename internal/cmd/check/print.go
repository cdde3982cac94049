package check

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// Print lists the verdicts and the changes, and explains each object that is not fine, or with wide each object.
func (r *Result) Print(page *printers.Page, wide bool) {
	page.Table("", printers.Table(r.verdictRows(), verdictColumns))
	r.explain(page, wide)
	if r.Merge != nil {
		page.Gap()
		page.Linef("Compared with %s: %s.", r.Merge.Base, r.Merge.counts())
		page.Table("  ", r.Merge.table(wide))
		page.Gap()
		page.Prose("", r.Merge.summary())
	}
}

// Markdown writes the result for a pull request's comment or a job summary. Whatever comes from the repo stands in a
// code span or a code block.
func (r *Result) Markdown(w io.Writer) error {
	text := fmt.Sprintf("### bundleguard check: %s\n", r.counts())
	rows := r.verdictRows()
	if m := r.Merge; m != nil {
		text += fmt.Sprintf("\nCompared with %s: %s. %s\n", printers.CodeSpan(m.Base), m.counts(), m.summary())
		text += printers.Markdown(m.table(false))
		// Beside the changes, a row for each Bundle that is fine would only bury those that are not.
		rows = slices.DeleteFunc(rows, func(row verdictRow) bool { return row.verdict == OK })
	}
	text += printers.Markdown(printers.Table(rows, verdictColumns))

	var details strings.Builder
	r.explain(printers.NewPage(&details), false)
	_, err := io.WriteString(w, text+printers.CodeBlock(details.String()))
	return err
}

// verdictRow is an object, or a path that gave none.
type verdictRow struct {
	namespace, object, size, ofLimit, source string
	verdict                                  Verdict
}

func verdictColumns(row verdictRow) []printers.Column {
	return []printers.Column{
		printers.TextColumn("NAMESPACE", row.namespace),
		printers.TextColumn("OBJECT", row.object),
		printers.TextColumn("SIZE", row.size),
		printers.TextColumn("OF-LIMIT", row.ofLimit),
		printers.TextColumn("VERDICT", string(row.verdict)),
		printers.TextColumn("SOURCE", row.source),
	}
}

func (r *Result) verdictRows() (rows []verdictRow) {
	for _, o := range r.Objects {
		rows = append(rows, verdictRow{
			namespace: o.Namespace, object: strings.ToLower(o.Kind) + "/" + o.Name, size: printers.Bytes(o.Size),
			ofLimit: fmt.Sprintf("%d%%", 100*o.Size/max(1, min(o.Limit, o.EtcdLimit))),
			verdict: o.Verdict, source: o.Source,
		})
	}
	for _, path := range r.Paths {
		rows = append(rows, verdictRow{verdict: path.Verdict, source: path.Path})
	}
	return rows
}

// counts reads "1 too-large and 19 ok".
func (r *Result) counts() string {
	var parts []string
	for _, verdict := range slices.Backward(verdicts) {
		if n := r.Count(verdict); n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", verdict))
		}
	}
	return cmp.Or(printers.List(parts), "no Bundle")
}

// explain prints all that follows the table of verdicts, but for the changes.
func (r *Result) explain(page *printers.Page, wide bool) {
	for _, path := range r.Paths {
		page.Gap()
		page.Prose("", path.Reason+".")
	}
	for _, o := range r.Objects {
		large := o.Verdict == Large || o.Verdict == TooLarge
		if wide || large || len(o.Unstable) > 0 || len(o.Notes) > 0 {
			page.Gap()
			page.Prose("", fmt.Sprintf("%s %s/%s is %s (%d bytes). %s", o.Kind, o.Namespace, o.Name,
				printers.Bytes(o.Size), o.Size, strings.Join(slices.Concat(o.Reasons, o.Notes), " ")))
		}
		if wide || large {
			o.printContents(page)
		}
	}
	r.printRollouts(page)
	if r.Skipped > 0 {
		page.Gap()
		page.Linef("Skipped %s of other kinds.", printers.Count(r.Skipped, "object"))
	}
	for _, note := range r.Notes {
		page.Gap()
		page.Prose("Note: ", note)
	}
}

// table sums the relabelled Bundles up in one row, unless wide.
func (m *Merge) table(wide bool) [][]string {
	var rows []Change
	relabelled := m.only(Relabelled)
	rest := Change{Name: "(" + printers.Count(len(relabelled), "Bundle") + ")", Type: Relabelled, Stores: &Cost{}}
	for _, c := range m.Changes {
		if c.Type != Relabelled || wide || len(relabelled) == 1 {
			rows = append(rows, c)
			continue
		}
		rest.SizeBefore, rest.SizeAfter = rest.SizeBefore+c.SizeBefore, rest.SizeAfter+c.SizeAfter
		rest.Stores.add(*cmp.Or(c.Stores, &Cost{}))
	}
	if rest.SizeAfter > 0 {
		rows = append(rows, rest)
	}
	if m.Stores != nil {
		rows = append(rows, Change{Name: "(the GitRepo's status)", Stores: &m.Stores.GitRepo})
	}
	return printers.Table(rows, m.changeColumns)
}

func (m *Merge) changeColumns(c Change) []printers.Column {
	sizeOrBlank := func(bytes int64) string {
		if bytes == 0 {
			return ""
		}
		return printers.Bytes(bytes)
	}
	cost, detail := cmp.Or(c.Stores, &Cost{}), printers.Some(c.Files)
	if c.Type == Moved {
		detail = "was " + c.From
	} else if c.Type == Changed && detail == "" {
		detail = "options, targets or labels"
	}
	return []printers.Column{
		printers.TextColumn("BUNDLE", c.Name),
		printers.TextColumn("CHANGE", string(c.Type)),
		printers.TextColumn("BEFORE", sizeOrBlank(c.SizeBefore)),
		printers.TextColumn("AFTER", sizeOrBlank(c.SizeAfter)),
		printers.BytesColumn("STORES", cost.Bytes).If(m.Stores != nil),
		printers.BytesColumn("GUARDED", cost.GuardedBytes).If(m.Stores != nil),
		printers.TextColumn("DETAIL", detail),
	}
}

// summary gives the estimate. It holds no text from the repo, so Markdown need not quote it.
func (m *Merge) summary() string {
	e := m.Stores
	if e == nil {
		return "Add --clusters N for an estimate of what merging stores in etcd."
	}
	text := fmt.Sprintf("On %s, merging stores about %s in etcd without the guard, and %s with this config.",
		printers.Count(e.Clusters, "cluster"), printers.Bytes(e.Bytes), printers.Bytes(e.GuardedBytes))
	if e.StalledBytes > e.GuardedBytes {
		text += fmt.Sprintf(" A rollout that stops and starts can raise that to %s.", printers.Bytes(e.StalledBytes))
	}
	if e.AbsorbedBytes < e.GuardedBytes {
		text += fmt.Sprintf(" In enforce mode with noop.commits set to absorb, it would be %s.",
			printers.Bytes(e.AbsorbedBytes))
	}
	if e.OverLimit() {
		text += fmt.Sprintf(" With this config it is over the %s that --max-stored allows.", printers.Bytes(*e.Limit))
	}
	return text
}

func (o *Object) printContents(page *printers.Page) {
	row := func(bytes int64, name, note string) []string {
		return []string{printers.Bytes(bytes), fmt.Sprintf("%d%%", 100*bytes/max(1, o.Size)), name + note}
	}
	folderRows := func(folders []fleet.Folder) (rows [][]string) {
		for _, folder := range folders {
			rows = append(rows, row(folder.Bytes, folder.Name, "/ ("+printers.Count(folder.Files, "file")+")"))
		}
		return rows
	}
	var fileRows [][]string
	for _, file := range o.LargestFiles {
		note := ""
		if file.Encoding != "" {
			note = " (as " + file.Encoding + ")"
		}
		fileRows = append(fileRows, row(file.Bytes, file.ShortName(), note))
	}
	list := func(title string, rows [][]string) {
		if len(rows) > 0 {
			page.Linef("  %s:", title)
			page.Table("    ", rows)
		}
	}
	list("Charts", folderRows(o.Charts))
	list("Largest folders", folderRows(o.LargestFolders))
	list("Largest files", fileRows)
	if o.ValuesBytes > 0 {
		page.Linef("  Helm values: %s", printers.Bytes(o.ValuesBytes))
	}
	if o.Base64Bytes > 0 {
		page.Prose("  ", fmt.Sprintf(
			"%s of this is base64, which is a third larger than the bytes that it stands for. "+
				"Fleet gzips and encodes each binary file, and from 1 MB every file, "+
				"so these sizes differ from those on disk.", printers.Bytes(o.Base64Bytes)))
	}
	if len(o.WaysOut) > 0 {
		page.Linef("  Ways out:")
		for _, way := range o.WaysOut {
			page.Linef("    - %s", way)
		}
	}
}

type rolloutRow struct {
	name string
	Rollout
}

func rolloutColumns(row rolloutRow) []printers.Column {
	return []printers.Column{
		printers.TextColumn("BUNDLE", row.name),
		printers.NumberColumn("COPIES", row.Rewrites),
		printers.BytesColumn("WRITTEN", row.Bytes),
		printers.NumberColumn("COPIES-GUARDED", row.GuardedRewrites),
		printers.BytesColumn("WRITTEN-GUARDED", row.GuardedBytes),
	}
}

func (r *Result) printRollouts(page *printers.Page) {
	var rows []rolloutRow
	sum := rolloutRow{name: "(all)"}
	for _, o := range r.Objects {
		if e := o.Rollout; e != nil {
			rows = append(rows, rolloutRow{o.Name, *e})
			sum.Clusters = e.Clusters
			sum.Rewrites += e.Rewrites
			sum.Bytes += e.Bytes
			sum.GuardedRewrites += e.GuardedRewrites
			sum.GuardedBytes += e.GuardedBytes
		}
	}
	if len(rows) == 0 {
		return
	}
	if len(rows) > 1 {
		rows = append(rows, sum)
	}
	page.Gap()
	page.Linef("An estimate of what one healthy rollout to %s writes to etcd, without and with the guard:",
		printers.Count(sum.Clusters, "cluster"))
	page.Table("  ", printers.Table(rows, rolloutColumns))
}
