package dedupe

import (
	"cmp"
	"slices"
	"strings"
)

const (
	maxPaths      = 32
	maxPathLength = 200
)

// findings are the paths that differ, each with its strongest class.
type findings struct {
	paths []finding
	// count goes up with every difference, also at a path that is already known.
	count int
}

type finding struct {
	path  string
	class Class
}

func (f *findings) add(path []byte, class Class) {
	f.count++
	weakest := 0
	for i, known := range f.paths {
		if known.path == string(path) {
			if class.strength() > known.class.strength() {
				f.paths[i].class = class
			}
			return
		}
		if known.class.strength() < f.paths[weakest].class.strength() {
			weakest = i
		}
	}
	if len(f.paths) < maxPaths {
		f.paths = append(f.paths, finding{string(path), class})
	} else if class.strength() > f.paths[weakest].class.strength() {
		f.paths[weakest] = finding{string(path), class}
	}
}

func (f *findings) summary() (Class, []string) {
	if len(f.paths) == 0 {
		return Identical, nil
	}
	slices.SortFunc(f.paths, func(a, b finding) int {
		return cmp.Or(cmp.Compare(b.class.strength(), a.class.strength()), strings.Compare(a.path, b.path))
	})
	paths := make([]string, len(f.paths))
	for i, found := range f.paths {
		paths[i] = found.path
	}
	return f.paths[0].class, paths
}

// trail is the path of the value being compared. It stops growing at an opaque field, or where it would get too long.
type trail struct {
	text   []byte
	closed bool
}

// trailMark is a trail as it was before a step.
type trailMark struct {
	length int
	closed bool
}

func (t *trail) enterField(key []byte, opaque bool) trailMark {
	separator := "."
	if len(t.text) == 0 {
		separator = ""
	}
	mark := t.enter(separator, key)
	t.closed = t.closed || opaque
	return mark
}

func (t *trail) enterItem() trailMark {
	return t.enter(itemsKey, nil)
}

func (t *trail) enter(prefix string, key []byte) trailMark {
	mark := trailMark{len(t.text), t.closed}
	if t.closed = t.closed || len(t.text)+len(prefix)+len(key) > maxPathLength; !t.closed {
		t.text = append(append(t.text, prefix...), key...)
	}
	return mark
}

func (t *trail) leave(mark trailMark) {
	t.text, t.closed = t.text[:mark.length], mark.closed
}
