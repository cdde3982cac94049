package top

import (
	"fmt"
	"slices"

	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// CSV returns a header and a row for each object or group, with plain numbers. With no times, the rates are empty.
func (r *Ranking) CSV() [][]string {
	cells := func(values ...int64) (texts []string) {
		for _, value := range values {
			texts = append(texts, fmt.Sprint(value))
		}
		return texts
	}
	timing := func(rate float64) []string {
		if !r.Timed {
			return []string{"", ""}
		}
		return []string{fmt.Sprintf("%.2f", rate), printers.Time(r.Until)}
	}
	figures := []string{"writes", "writtenBytes", "avoidedBytes", "avoidableBytes", "writtenBytesPerSecond", "until"}
	if r.GroupBy != churn.ByObject {
		rows := [][]string{slices.Concat([]string{string(r.GroupBy), "objects"}, figures)}
		for _, g := range r.Groups {
			rows = append(rows, slices.Concat([]string{g.Name},
				cells(int64(g.Objects), g.Writes, g.WrittenBytes, g.SavedBytes-g.AvoidableBytes, g.AvoidableBytes),
				timing(g.WrittenRate)))
		}
		return rows
	}
	rows := [][]string{slices.Concat([]string{
		"kind", "namespace", "name", "gitRepo", "cluster", "class", "writer", "path", "cause",
		"size", "storedBytes", "costlessWrites", "absorbed", "deferred", "rejected",
	}, figures)}
	for _, e := range r.Objects {
		rows = append(rows, slices.Concat(
			[]string{e.Kind, e.Namespace, e.Name, e.GitRepo, e.Cluster, e.Class, e.Writer, e.MainPath, e.Cause.ID},
			cells(e.Size, e.StoredBytes, e.Costless, e.Absorbed, e.Deferred, e.Rejected, e.Writes, e.WrittenBytes,
				e.AvoidedBytes, e.AvoidableBytes),
			timing(e.WrittenRate)))
	}
	return rows
}
