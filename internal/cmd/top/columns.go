package top

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/bundleguard/bundleguard/internal/cause"
	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// csvOrder is the released order of the CSV's fields. A new field needs no entry, and comes last.
var csvOrder = strings.Fields(`kind namespace name gitRepo cluster class writer path cause size storedBytes
	costlessWrites absorbed deferred rejected objects writes writtenBytes avoidedBytes avoidableBytes
	writtenBytesPerSecond until`)

// CSV returns a header and a row for each object or group.
func (r *Ranking) CSV() [][]string {
	if r.GroupBy == churn.ByObject {
		return printers.CSVTable(r.Objects, r.objectColumns(false), csvOrder...)
	}
	return printers.CSVTable(r.Groups, r.groupColumns(false), append([]string{string(r.GroupBy)}, csvOrder...)...)
}

func (r *Ranking) objectColumns(wide bool) printers.Columns[Entry] {
	return func(e Entry) []printers.Column {
		object, writer, gitRepo := e.Ref(), e.Writer, e.GitRepo
		if e.Folded > 0 {
			object += fmt.Sprintf("(x%d)", e.Folded)
		}
		if !wide {
			writer, gitRepo = fleet.ShortWriter(writer), gitRepo[strings.IndexByte(gitRepo, '/')+1:]
		}
		identity := []printers.Column{
			printers.TextColumn("NAMESPACE", e.Namespace).InCSV("namespace"),
			printers.TextColumn("OBJECT", object),
			printers.CSVColumn("kind", e.Kind),
			printers.CSVColumn("name", e.Name),
			printers.BytesColumn("SIZE", e.Size).InCSV("size"),
		}
		figures := r.figureColumns(e.Writes, e.WrittenBytes, e.AvoidedBytes, e.AvoidableBytes, e.WrittenRate)
		return slices.Concat(identity, figures, []printers.Column{
			printers.TextColumn("CLASS", e.Class).InCSV("class"),
			printers.TextColumn("WRITER", e.Writer).InCSV("writer").ShownAs(writer),
			printers.TextColumn("GITREPO", e.GitRepo).InCSV("gitRepo").ShownAs(gitRepo),
			printers.TextColumn("PATH", e.MainPath).InCSV("path").If(!wide),
			printers.BytesColumn("STORED", e.StoredBytes).InCSV("storedBytes").If(wide),
			printers.TextColumn("CLUSTER", e.Cluster).InCSV("cluster").If(wide),
			printers.TextColumn("SINCE", printers.Time(e.Burst.Start)).If(wide),
			printers.TextColumn("CAUSE", e.Cause.ID).InCSV("cause").If(wide),
			printers.TextColumn("PATHS", strings.Join(e.busiestPaths(3), ",")).If(wide),
			printers.CSVColumn("costlessWrites", e.Costless),
			printers.CSVColumn("absorbed", e.Absorbed),
			printers.CSVColumn("deferred", e.Deferred),
			printers.CSVColumn("rejected", e.Rejected),
		})
	}
}

// groupColumns always shows the figure that the rows are ranked by. The history knows neither objects nor their sizes.
func (r *Ranking) groupColumns(wide bool) printers.Columns[churn.Group] {
	by := string(r.GroupBy)
	mayLack := slices.ContainsFunc(r.Groups, func(g churn.Group) bool { return g.MayLackBytes > 0 })
	return func(g churn.Group) []printers.Column {
		name := printers.TextColumn(strings.ToUpper(by), g.Name).InCSV(by).ShownAs(GroupName(r.GroupBy, g))
		figures := r.figureColumns(g.Writes, g.WrittenBytes, g.AvoidedBytes, g.AvoidableBytes, g.WrittenRate)
		return slices.Concat([]printers.Column{name}, figures, []printers.Column{
			printers.NumberColumn("OBJECTS", g.Objects).InCSV("objects").If(!r.OfHistory()),
			printers.BytesColumn("STORED", g.StoredBytes()).If(wide || r.order == churn.ByStored),
			printers.BytesColumn("SIZE", g.Size).If(wide && !r.OfHistory() || r.order == churn.BySize),
			printers.BytesColumn("MAY-LACK", g.MayLackBytes).InCSV("mayLackBytes").If(mayLack),
		})
	}
}

// figureColumns are those that objects and groups share. A table leaves out what the source cannot tell.
func (r *Ranking) figureColumns(writes, written, avoided, avoidable int64, rate float64) []printers.Column {
	var perSecond, until string
	if r.Timed {
		perSecond, until = fmt.Sprintf("%.2f", rate), printers.Time(r.Until)
	}
	return []printers.Column{
		printers.BytesColumn("WRITTEN", written).InCSV("writtenBytes"),
		printers.TextColumn("RATE", printers.PerMinute(rate)).If(r.Timed),
		printers.BytesColumn("AVOIDED", avoided).InCSV("avoidedBytes").If(r.ShowsAvoided()),
		printers.BytesColumn("AVOIDABLE", avoidable).InCSV("avoidableBytes").If(r.ShowsAvoidable()),
		printers.NumberColumn("WRITES", writes).InCSV("writes"),
		printers.CSVColumn("writtenBytesPerSecond", perSecond),
		printers.CSVColumn("until", until),
	}
}

func writerColumns(w churn.Writer) []printers.Column {
	return []printers.Column{
		printers.TextColumn("WRITER", w.Name),
		printers.BytesColumn("WRITTEN", w.WrittenBytes),
		printers.NumberColumn("WRITES", w.Writes),
	}
}

func (e *Entry) pathColumns(p cause.Path) []printers.Column {
	return []printers.Column{
		printers.TextColumn("PATH", p.Path),
		printers.TextColumn("CHANGED IN", fmt.Sprintf("%d of the last %d", p.Writes, e.Recent)),
		printers.TextColumn("BY", strings.Join(p.ByWrites(), ",")),
	}
}

// busiestPaths returns up to n paths, of which the main one comes first.
func (e *Entry) busiestPaths(n int) []string {
	paths := []string{e.MainPath}
	for _, p := range e.Paths {
		if p.Path != e.MainPath && len(paths) < n {
			paths = append(paths, p.Path)
		}
	}
	return paths
}

// GroupName names a group, also that of the objects with no GitRepo, namespace, owner or Bundle.
func GroupName(by churn.Grouping, g churn.Group) string {
	kinds := map[churn.Grouping]string{churn.ByGitRepo: fleet.GitRepo, churn.ByBundle: fleet.Bundle}
	return cmp.Or(g.Name, "(no "+cmp.Or(kinds[by], string(by))+")")
}
