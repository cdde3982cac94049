package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// Print lists the verdicts and the changes, and explains each object that is not fine, or with wide each object.
func (r *Result) Print(page *printers.Page, wide bool) {
	page.Table("", r.rows())
	r.explain(page, wide)
	if r.Merge != nil {
		page.Gap()
		page.Linef("Compared with %s: %s.", r.Merge.Base, r.Merge.tally())
		page.Table("  ", r.Merge.rows(wide))
		page.Gap()
		page.Prose("", r.Merge.summary())
	}
}

const verdictColumn = 4

func (r *Result) rows() [][]string {
	rows := [][]string{{"NAMESPACE", "OBJECT", "SIZE", "OF-LIMIT", "VERDICT", "SOURCE"}}
	for _, o := range r.Objects {
		share := fmt.Sprintf("%d%%", 100*o.Size/max(1, min(o.Limit, o.EtcdLimit)))
		rows = append(
			rows,
			[]string{
				o.Namespace,
				strings.ToLower(o.Kind) + "/" + o.Name,
				printers.Bytes(o.Size),
				share,
				string(o.Verdict),
				o.Source,
			},
		)
	}
	for _, path := range r.Paths {
		rows = append(rows, []string{"", "", "", "", string(path.Verdict), path.Path})
	}
	return rows
}

// tally reads "1 too-large and 19 ok".
func (r *Result) tally() string {
	var counts []string
	for _, verdict := range slices.Backward(verdicts) {
		if n := r.Count(verdict); n > 0 {
			counts = append(counts, fmt.Sprint(n, " ", verdict))
		}
	}
	return cmp.Or(printers.List(counts), "no Bundle")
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
			page.Prose(
				"",
				fmt.Sprintf(
					"%s %s/%s is %s (%d bytes). %s",
					o.Kind,
					o.Namespace,
					o.Name,
					printers.Bytes(o.Size),
					o.Size,
					strings.Join(slices.Concat(o.Reasons, o.Notes), " "),
				),
			)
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

// rows sums the relabelled Bundles up in one row, unless wide.
func (m *Merge) rows(wide bool) [][]string {
	rows := [][]string{{"BUNDLE", "CHANGE", "BEFORE", "AFTER", "STORES", "GUARDED", "DETAIL"}}
	size := func(bytes int64) string {
		if bytes == 0 {
			return ""
		}
		return printers.Bytes(bytes)
	}
	add := func(c Change) {
		cost, detail := cmp.Or(c.Stores, &Cost{}), printers.Some(c.Files)
		if c.Type == Moved {
			detail = "was " + c.From
		} else if c.Type == Changed && detail == "" {
			detail = "options, targets or labels"
		}
		rows = append(
			rows,
			[]string{
				c.Name,
				string(c.Type),
				size(c.SizeBefore),
				size(c.SizeAfter),
				printers.Bytes(cost.Bytes),
				printers.Bytes(cost.GuardedBytes),
				detail,
			},
		)
	}
	relabelled := m.only(Relabelled)
	rest := Change{Name: "(" + printers.Count(len(relabelled), "Bundle") + ")", Type: Relabelled, Stores: &Cost{}}
	for _, c := range m.Changes {
		if c.Type != Relabelled || wide || len(relabelled) == 1 {
			add(c)
			continue
		}
		rest.SizeBefore, rest.SizeAfter = rest.SizeBefore+c.SizeBefore, rest.SizeAfter+c.SizeAfter
		rest.Stores.add(*cmp.Or(c.Stores, &Cost{}))
	}
	if rest.SizeAfter > 0 {
		add(rest)
	}
	if m.Stores != nil {
		add(Change{Name: "(the GitRepo's status)", Stores: &m.Stores.GitRepo})
		return rows
	}
	for i := range rows {
		rows[i] = slices.Delete(rows[i], 4, 6)
	}
	return rows
}

// summary holds no text from the repo.
func (m *Merge) summary() string {
	e := m.Stores
	if e == nil {
		return "Add --clusters N for an estimate of what merging stores in etcd."
	}
	text := fmt.Sprintf("On %s, merging stores about %s in etcd without the guard, and %s with this config.",
		printers.Count(e.Clusters, "cluster"), printers.Bytes(e.Bytes), printers.Bytes(e.GuardedBytes))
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
		page.Prose("  ", fmt.Sprintf("%s of this is base64, which is a third larger than the bytes that it "+
			"stands for. "+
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

func (r *Result) printRollouts(page *printers.Page) {
	rows := [][]string{{"BUNDLE", "COPIES", "WRITTEN", "COPIES-GUARDED", "WRITTEN-GUARDED"}}
	var sum Rollout
	row := func(name string, e Rollout) []string {
		return []string{
			name,
			fmt.Sprint(e.Rewrites),
			printers.Bytes(e.Bytes),
			fmt.Sprint(e.GuardedRewrites),
			printers.Bytes(e.GuardedBytes),
		}
	}
	for _, o := range r.Objects {
		if e := o.Rollout; e != nil {
			rows = append(rows, row(o.Name, *e))
			sum = Rollout{
				e.Clusters,
				sum.Rewrites + e.Rewrites,
				sum.Bytes + e.Bytes,
				sum.GuardedRewrites + e.GuardedRewrites,
				sum.GuardedBytes + e.GuardedBytes,
			}
		}
	}
	if len(rows) == 1 {
		return
	}
	if len(rows) > 2 {
		rows = append(rows, row("(all)", sum))
	}
	page.Gap()
	page.Linef("An estimate of what one healthy rollout to %s writes to etcd, without and with the guard:",
		printers.Count(sum.Clusters, "cluster"))
	page.Table("  ", rows)
}
