package cause

import "slices"

// Pattern names something about a write that points to a cause. Guards send the names, so none may change its meaning.
type Pattern string

// The patterns that more than their own cause reads.
const (
	OtherSample  Pattern = "otherSample"
	Absorbable   Pattern = "idle"
	TimesChanged Pattern = "timesChanged"
	statusWrite  Pattern = "statusWrite"
	recreated    Pattern = "recreated"
)

// detector tells whether a write shows a pattern. The guard's writers wait for it, so it reads only what Inspect found.
type detector struct {
	pattern Pattern
	shows   func(*Write) bool
}

// commonDetectors count the patterns that belong to no one cause.
var commonDetectors = [...]detector{
	{statusWrite, func(w *Write) bool { return w.Subresource == "status" }},
	{Absorbable, (*Write).isAbsorbable},
	{TimesChanged, (*Write).changesOnlyTimes},
}

// detectors lists all detectors, in the order of Counts.
var detectors = func() []detector {
	all := slices.Clone(commonDetectors[:])
	for _, known := range knownCauses {
		all = append(all, known.detector)
		if known.unless.shows != nil {
			all = append(all, known.unless)
		}
	}
	return all
}()

func (p Pattern) index() int {
	return slices.IndexFunc(detectors, func(d detector) bool { return d.pattern == p })
}

// Counts holds, for each detector, how many of an object's recent writes showed its pattern. Each cause has up
// to two detectors.
type Counts [len(commonDetectors) + 2*len(knownCauses)]uint8

// Add counts the patterns that a write shows.
func (c *Counts) Add(w *Write) {
	for i, d := range detectors {
		if d.shows(w) {
			c[i]++
		}
	}
}

// Of returns one pattern's count.
func (c *Counts) Of(p Pattern) int { return int(c[p.index()]) }

// ByPattern returns the counts that are not zero.
func (c *Counts) ByPattern() map[Pattern]int {
	counts := map[Pattern]int{}
	for i, d := range detectors {
		if c[i] > 0 {
			counts[d.pattern] = int(c[i])
		}
	}
	return counts
}
