package top

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bundleguard/bundleguard/internal/cause"
	"github.com/bundleguard/bundleguard/internal/churn"
)

// byTimestamps gives one finding to each kind in which many objects get a new time, though none of them often enough to
// have a cause of its own. It returns the rows that are still unexplained.
func byTimestamps(entries, rows []Entry, stats *churn.Stats) (findings []Finding, rest []Entry) {
	rest = rows
	for _, kind := range stats.Kinds {
		isUnexplained := func(e Entry) bool { return e.Kind == kind.Name && !e.Cause.Known() }
		var listed, stamped int
		var listedBytes, stampedBytes int64
		var typical *Entry
		byPath := map[string]int{}
		for i, e := range entries {
			if e.Kind != kind.Name {
				continue
			}
			listed, listedBytes = listed+1, listedBytes+e.WrittenBytes
			if isUnexplained(e) && 2*e.Patterns[cause.TimesChanged] > e.Recent {
				stamped, stampedBytes = stamped+1, stampedBytes+e.WrittenBytes
				byPath[e.MainPath]++
				if typical == nil || byPath[e.MainPath] > byPath[typical.MainPath] {
					typical = &entries[i]
				}
			}
		}
		if typical == nil {
			continue
		}
		// Only the busiest objects are listed, so they stand for the rest of their kind.
		share := float64(stampedBytes) / float64(max(1, listedBytes))
		diagnosis := typical.Diagnosis
		diagnosis.Cause = cause.Timestamps(kind.Name, stamped, listed, typical.MainPath, share*kind.WrittenRate)
		if !diagnosis.Cause.Known() {
			continue
		}
		rest = slices.DeleteFunc(slices.Clone(rest), isUnexplained)
		findings = append(findings, Finding{
			Subject:      fmt.Sprintf("%d objects of kind %s%s", kind.Objects, kind.Name, inCommon(entries, kind.Name)),
			Diagnosis:    diagnosis,
			WrittenBytes: int64(share * float64(kind.WrittenBytes)),
			arguments:    strings.ToLower(kind.Name),
			subject:      typical,
		})
	}
	return findings, rest
}
