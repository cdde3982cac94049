package check

import (
	"fmt"
	"strings"

	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/text/render"
)

// Print lists the verdicts, and then explains each object that is large, or with wide each object.
func (r *Result) Print(page *render.Page, wide bool) {
	rows := [][]string{{"NAMESPACE", "OBJECT", "SIZE", "OF-LIMIT", "VERDICT", "SOURCE"}}
	for _, o := range r.Objects {
		share := fmt.Sprintf("%d%%", 100*o.Size/max(1, min(o.Limit, o.EtcdLimit)))
		rows = append(rows, []string{o.Namespace, strings.ToLower(o.Kind) + "/" + o.Name, render.Bytes(o.Size), share, string(o.Verdict), o.Source})
	}
	page.Table("", rows)
	for _, o := range r.Objects {
		if wide || o.Verdict == Large || o.Verdict == TooLarge {
			page.Gap()
			o.explain(page)
		}
	}
	r.printRollouts(page)
	if r.Skipped > 0 {
		page.Gap()
		page.Linef("Skipped %s of other kinds.", render.Count(r.Skipped, "object"))
	}
}

func (o *Object) explain(page *render.Page) {
	page.Prose("", fmt.Sprintf("%s %s/%s is %s (%d bytes). %s", o.Kind, o.Namespace, o.Name, render.Bytes(o.Size), o.Size, strings.Join(o.Reasons, " ")))

	row := func(bytes int64, name, note string) []string {
		return []string{render.Bytes(bytes), fmt.Sprintf("%d%%", 100*bytes/max(1, o.Size)), name + note}
	}
	folderRows := func(folders []fleet.Folder) (rows [][]string) {
		for _, folder := range folders {
			rows = append(rows, row(folder.Bytes, folder.Name, "/ ("+render.Count(folder.Files, "file")+")"))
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
		page.Linef("  Helm values: %s", render.Bytes(o.ValuesBytes))
	}
	if o.Base64Bytes > 0 {
		page.Prose("  ", fmt.Sprintf("%s of this is base64, which is a third larger than the bytes that it stands for. "+
			"Fleet gzips and encodes each binary file, and from 1 MB every file, so these sizes differ from those on disk.", render.Bytes(o.Base64Bytes)))
	}
	if len(o.WaysOut) > 0 {
		page.Linef("  Ways out:")
		for _, way := range o.WaysOut {
			page.Linef("    - %s", way)
		}
	}
}

func (r *Result) printRollouts(page *render.Page) {
	rows := [][]string{{"BUNDLE", "COPIES", "WRITTEN", "COPIES-GUARDED", "WRITTEN-GUARDED"}}
	var sum Rollout
	row := func(name string, e Rollout) []string {
		return []string{name, fmt.Sprint(e.Rewrites), render.Bytes(e.Bytes), fmt.Sprint(e.GuardedRewrites), render.Bytes(e.GuardedBytes)}
	}
	for _, o := range r.Objects {
		if e := o.Rollout; e != nil {
			rows = append(rows, row(o.Name, *e))
			sum = Rollout{e.Clusters, sum.Rewrites + e.Rewrites, sum.Bytes + e.Bytes, sum.GuardedRewrites + e.GuardedRewrites, sum.GuardedBytes + e.GuardedBytes}
		}
	}
	if len(rows) == 1 {
		return
	}
	if len(rows) > 2 {
		rows = append(rows, row("(all)", sum))
	}
	page.Gap()
	page.Linef("An estimate of what one healthy rollout to %s writes to etcd, without and with the guard:", render.Count(sum.Clusters, "cluster"))
	page.Table("  ", rows)
}
