package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bundleguard/bundleguard/internal/printers"
)

// ChangeType says what a commit does to a Bundle.
type ChangeType string

// The types of change.
const (
	Added   ChangeType = "new"
	Changed ChangeType = "changed"
	// Moved is a Bundle that goes while one with much the same files comes under another name.
	Moved ChangeType = "moved"
	Gone  ChangeType = "gone"
	// Relabelled is a Bundle of which only the commit label changes.
	Relabelled ChangeType = "relabelled"
)

var changeTypes = []ChangeType{Added, Changed, Moved, Gone, Relabelled}

// Merge is what merging the working tree does, against a Git revision.
type Merge struct {
	Base    string   `json:"base"`
	Changes []Change `json:"changes"`
	// Stores is set if the number of clusters was given.
	Stores *Estimate `json:"stores,omitempty"`
}

// Change is what becomes of one Bundle.
type Change struct {
	Namespace string     `json:"namespace"`
	Name      string     `json:"name"`
	Type      ChangeType `json:"change"`
	// From is the name that a moved Bundle had.
	From       string `json:"from,omitempty"`
	SizeBefore int64  `json:"sizeBefore"`
	SizeAfter  int64  `json:"sizeAfter"`
	// Files names those that differ. A changed Bundle with none has other options, targets or labels.
	Files  []string `json:"files,omitempty"`
	Stores *Cost    `json:"stores,omitempty"`

	before, after *bundle
}

// compare pairs the Bundles of two builds up, and adds to the verdict on one that moved.
func compare(before, after []*bundle) (changes []Change) {
	gone := map[string]*bundle{}
	for _, b := range before {
		gone[b.key()] = b
	}
	var added []*bundle
	for _, b := range after {
		old := gone[b.key()]
		delete(gone, b.key())
		switch {
		case old == nil:
			added = append(added, b)
		case old.digest == b.digest && len(b.Unstable) == 0:
			changes = append(changes, newChange(Relabelled, old, b))
		default:
			changes = append(changes, newChange(Changed, old, b))
		}
	}
	for _, b := range added {
		if old := mostAlike(b, gone); old != nil {
			delete(gone, old.key())
			b.judgeMove(old.Name)
			changes = append(changes, newChange(Moved, old, b))
		} else {
			changes = append(changes, newChange(Added, nil, b))
		}
	}
	for _, old := range gone {
		changes = append(changes, newChange(Gone, old, nil))
	}
	slices.SortFunc(changes, func(a, b Change) int {
		return cmp.Or(slices.Index(changeTypes, a.Type)-slices.Index(changeTypes, b.Type),
			strings.Compare(a.Name, b.Name))
	})
	return changes
}

func newChange(how ChangeType, before, after *bundle) Change {
	named := cmp.Or(after, before)
	c := Change{Namespace: named.Namespace, Name: named.Name, Type: how, before: before, after: after}
	if before != nil {
		c.SizeBefore = before.Size
	}
	if after != nil {
		c.SizeAfter = after.Size
	}
	if before != nil && after != nil {
		c.Files = before.files.differing(after.files)
	}
	if how == Moved {
		c.From = before.Name
	}
	return c
}

// mostAlike returns the Bundle that shares the most with b, if that is half of the two or more. As Git does for a
// renamed file it goes by lines, so the commit that moves a Bundle may edit it too.
func mostAlike(b *bundle, candidates map[string]*bundle) (found *bundle) {
	best := 0.5
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(candidates))) {
		if share := sharedText(b.files, candidates[key].files); share >= best {
			best, found = share, candidates[key]
		}
	}
	return found
}

func sharedText(a, b files) float64 {
	var shared, all int
	lines := map[string]int{}
	for _, content := range a {
		for line := range strings.Lines(string(content)) {
			lines[line]++
		}
		all += len(content)
	}
	for _, content := range b {
		for line := range strings.Lines(string(content)) {
			lines[line]--
			if lines[line] >= 0 {
				shared += 2 * len(line)
			}
		}
		all += len(content)
	}
	return float64(shared) / float64(max(1, all))
}

// counts reads "1 changed and 19 relabelled".
func (m *Merge) counts() string {
	var parts []string
	for _, how := range changeTypes {
		if n := len(m.only(how)); n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", how))
		}
	}
	return cmp.Or(printers.List(parts), "no Bundle")
}

func (m *Merge) only(how ChangeType) []Change {
	return slices.DeleteFunc(slices.Clone(m.Changes), func(c Change) bool { return c.Type != how })
}
