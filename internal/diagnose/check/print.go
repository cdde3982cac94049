package check

import (
	"fmt"
	"strings"

	"github.com/bundleguard/bundleguard/internal/admission/config"
	"github.com/bundleguard/bundleguard/internal/text/render"
)

// Print lists the verdicts, and then explains each object that is large, or with wide each object.
func (r *Result) Print(page *render.Page, wide bool) {
	rows := [][]string{{"NAMESPACE", "OBJECT", "SIZE", "OF-LIMIT", "VERDICT", "SOURCE"}}
	for _, o := range r.Objects {
		share := fmt.Sprintf("%d%%", 100*o.Size/max(1, o.Limit))
		rows = append(rows, []string{o.Namespace, strings.ToLower(o.Kind) + "/" + o.Name, render.Bytes(o.Size), share, string(o.Verdict), o.Source})
	}
	page.Table("", rows)
	for _, o := range r.Objects {
		if wide || len(o.WaysOut) > 0 {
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
	text := fmt.Sprintf("%s %s/%s is %s (%d bytes)", o.Kind, o.Namespace, o.Name, render.Bytes(o.Size), o.Size)
	switch o.Verdict {
	case TooLarge:
		text += fmt.Sprintf(", %s over the limit of %s.", render.Bytes(o.Size-o.Limit), render.Bytes(o.Limit))
		if o.Mode == config.Enforce {
			text += " The guard would refuse to create it."
		} else {
			text += fmt.Sprintf(" The guard would refuse it in enforce mode; this config is in %s mode.", o.Mode)
		}
		if o.Stored {
			text += " In a cluster that already holds it at this size, it only gets warnings."
		}
	case Large:
		text += fmt.Sprintf(". The guard warns from %s, since etcd stores all of it again on every change, and the limit is %s.", render.Bytes(o.Warn), render.Bytes(o.Limit))
	default:
		text += "."
	}
	page.Prose("", text)

	if len(o.LargestFiles) > 0 {
		page.Linef("  Largest files:")
		var rows [][]string
		for _, file := range o.LargestFiles {
			rows = append(rows, []string{render.Bytes(file.Bytes), fmt.Sprintf("%d%%", 100*file.Bytes/max(1, o.Size)), file.Name})
		}
		page.Table("    ", rows)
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
