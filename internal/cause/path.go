package cause

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Path is a field, and how many of the recent writes changed it.
type Path struct {
	Path   string `json:"path"`
	Writes int    `json:"writes"`
	// Writers divides Writes among those who made them.
	Writers map[string]int `json:"writers,omitempty"`
	// Returns is how many times in a row the field has lately gone back to an earlier value.
	Returns int `json:"returns,omitempty"`
	// Types sums up how it changed, and Absorbable counts those of Writes that changed only what a noise rule may
	// absorb.
	Types      ChangeType `json:"shape,omitempty"`
	Absorbable int        `json:"idleWrites,omitempty"`
	// List is the list around the field, if a new order of that is what changed it.
	List string `json:"list,omitempty"`
}

// RulePath returns the path that a rule would have to name.
func (p Path) RulePath() string { return cmp.Or(p.List, p.Path) }

// IsContested reports whether a second writer has changed the field more than once.
func (p Path) IsContested() bool {
	writers := p.ByWrites()
	return len(writers) > 1 && p.Writers[writers[1]] > 1
}

// ByWrites returns the writers of the field, the busiest first.
func (p Path) ByWrites() []string {
	return slices.SortedFunc(maps.Keys(p.Writers), func(a, b string) int {
		return cmp.Or(cmp.Compare(p.Writers[b], p.Writers[a]), strings.Compare(a, b))
	})
}

// weight says how well a field explains an object's writes. A change of spec outranks the several steps of status that
// follow from it, and a message or a timestamp only follows from the rest.
func (p Path) weight() int {
	switch {
	case isMessage(p.Path) || containsAny(p.Path, "Time", ".display.", ".partitions[]"):
		return p.Writes
	case inStatus(p.Path):
		return 2*p.Writes + 1
	case strings.HasPrefix(p.Path, "metadata."):
		return 3 * p.Writes
	default:
		return 12 * p.Writes
	}
}

func inStatus(path string) bool { return path == "status" || strings.HasPrefix(path, "status.") }

// isMessage reports a field that holds text for people, going by the names that Kubernetes' conventions and Fleet use.
func isMessage(path string) bool {
	return hasSuffix(path, "message", "Message", "message[]", "Error", "display.deployed", "display.monitored") ||
		hasSuffix(path, ".error") && !hasSuffix(path, "display.error", "summary.error")
}

// isState reports a field of status that says how the object is doing.
func isState(path string) bool {
	isNamedSo := hasSuffix(path,
		".status", ".state", "State", ".phase", ".reason", ".ready", ".health", ".healthy", ".conditions")
	return inStatus(path) && (isNamedSo || strings.Contains(path, ".state."))
}

func isStateChange(c change) bool { return isState(c.path) && !c.timestamp && !c.reordered }

func hasSuffix(text string, suffixes ...string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(text, suffix) })
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}
