package top

import (
	"fmt"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/cause"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// maxPaths is how many of an object's paths are listed, besides the main one.
const maxPaths = 10

// explain describes the first object in full. A BundleDeployment's name repeats in every cluster's namespace, so others
// of that name are listed below it.
func (r *Ranking) explain(page *printers.Page) {
	e := &r.Objects[0]
	field := func(label, text string) {
		if text != "" {
			page.Prose(fmt.Sprintf("  %-10s", label), text)
		}
	}
	page.Gap()
	page.Linef("%s", e.ID())
	field("GitRepo:", e.GitRepo)
	field("HelmOp:", e.HelmOp)
	field("Bundle:", e.Bundle)
	field("Cluster:", e.Cluster)
	field("Owner:", e.Owner)
	field("Size:", printers.Bytes(e.Size))
	field("Written:", r.written(e))
	field("Stored:", printers.Bytes(e.StoredBytes))
	if r.ShowsAvoided() || r.ShowsAvoidable() {
		field("Avoided:", e.savings())
	}
	if !e.FirstSeen.IsZero() {
		field("Since:", r.since(e))
	}
	field("Classes:", e.classes())

	page.Gap()
	page.Table("  ", printers.Table(e.Writers, writerColumns))
	if len(e.Paths) > 0 {
		page.Gap()
		var paths []cause.Path
		for i, p := range e.Paths {
			if i < maxPaths || p.Path == e.MainPath {
				paths = append(paths, p)
			}
		}
		page.Table("  ", printers.Table(paths, e.pathColumns))
	}

	page.Gap()
	if e.Echo != nil {
		field("Echo:", EchoSentence(e.Echo))
	} else if cause.SumsUpDeployments(e.Kind) {
		field("Echo:", "No single BundleDeployment accounts for its writes.")
	}
	if e.Cause.ID == cause.Unknown {
		field("Cause:", "unknown. These writes match no known cause; start from the writer and the paths above.")
	} else {
		for _, c := range append([]cause.Cause{e.Cause}, e.Also...) {
			field("Cause:", c.Name+". "+c.Why)
			field("Seen:", c.Evidence)
			field("Remedy:", c.Remedy)
			field("Upstream:", c.Upstream)
		}
	}

	if others := r.Objects[1:]; len(others) > 0 {
		page.Gap()
		page.Linef("%s of that name; pick one with -n:", printers.Count(r.Matched-1, "more object"))
		page.Table("", printers.Table(others, r.objectColumns(false)))
	}
}

func (r *Ranking) written(e *Entry) string {
	text := printers.Bytes(e.WrittenBytes) + " in " + printers.Count(e.Writes, "write")
	if r.Timed {
		text += ", at " + printers.PerMinute(e.WrittenRate)
	}
	if e.Costless > 0 {
		text += fmt.Sprintf("; %d cost nothing: %s", e.Costless, costless)
	}
	return text
}

func (e *Entry) savings() string {
	if e.Absorbed+e.Deferred+e.Rejected == 0 {
		return "nothing"
	}
	text := printers.Bytes(e.AvoidedBytes)
	if e.AvoidableBytes > 0 {
		text += ", and " + printers.Bytes(e.AvoidableBytes) + " avoidable"
	}
	return text + ", by " + countActions(e.Totals)
}

func (r *Ranking) since(e *Entry) string {
	b := e.Burst
	if b.Start.IsZero() {
		return "first seen " + printers.Time(e.FirstSeen)
	}
	start := printers.Time(b.Start)
	// Had the object been quiet before the span began, more than its usual pause would have passed before the burst.
	usualPause := b.End.Sub(b.Start) / time.Duration(max(1, b.Writes-1))
	if b.Writes > 1 && b.Start.Sub(r.Since) <= usualPause+time.Second {
		start += " or earlier"
	}
	return fmt.Sprintf("%s; last written %s", start, printers.Time(b.End))
}

func (e *Entry) classes() string {
	var parts []string
	for class := dedupe.Identical; class <= dedupe.Relabel; class++ {
		if n := e.Classes[class.String()]; n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, class))
		}
	}
	return strings.Join(parts, ", ")
}
