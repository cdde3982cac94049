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
	// room is how many more differences may be kept.
	room int
}

type finding struct {
	path        string
	class       Class
	differences []Difference
}

func (f *findings) add(path []byte, class Class, difference Difference) {
	f.count++
	found := f.at(path, class)
	if found == nil {
		return
	}
	if class.strength() > found.class.strength() {
		found.class = class
	}
	// All that differs below an opaque field is one difference.
	n := len(found.differences)
	if f.room > 0 && (n == 0 || !isSamePlace(found.differences[n-1], difference)) {
		found.differences = append(found.differences, difference)
		f.room--
	}
}

// at returns the finding for a path. A new one takes the place of the weakest once there are maxPaths, and at returns
// nil if it is no stronger than that.
func (f *findings) at(path []byte, class Class) *finding {
	weakest := 0
	for i := range f.paths {
		if f.paths[i].path == string(path) {
			return &f.paths[i]
		}
		if f.paths[i].class.strength() < f.paths[weakest].class.strength() {
			weakest = i
		}
	}
	switch {
	case len(f.paths) < maxPaths:
		f.paths = append(f.paths, finding{path: string(path), class: class})
		return &f.paths[len(f.paths)-1]
	case class.strength() > f.paths[weakest].class.strength():
		f.paths[weakest] = finding{path: string(path), class: class}
		return &f.paths[weakest]
	}
	return nil
}

func isSamePlace(a, b Difference) bool {
	return isSameSlice(a.Before, b.Before) && isSameSlice(a.After, b.After)
}

// isSameSlice reports whether two slices are the very same piece of a text.
func isSameSlice(a, b []byte) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }

// differences returns those of each path, in the order in which summary left the paths.
func (f *findings) differences() [][]Difference {
	all := make([][]Difference, len(f.paths))
	for i, found := range f.paths {
		all[i] = found.differences
	}
	return all
}

// summary sorts the paths, the strongest first, and returns them with the strongest class.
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

// currentPath is the path of the value being compared. It stops growing at an opaque field, or where it would get too
// long.
type currentPath struct {
	text   []byte
	closed bool
}

// pathMark is a path as it was before a step.
type pathMark struct {
	length int
	closed bool
}

func (p *currentPath) enterField(key []byte, opaque bool) pathMark {
	separator := "."
	if len(p.text) == 0 {
		separator = ""
	}
	mark := p.enter(separator, key)
	p.closed = p.closed || opaque
	return mark
}

func (p *currentPath) enterItem() pathMark {
	return p.enter(itemsKey, nil)
}

func (p *currentPath) enter(prefix string, key []byte) pathMark {
	mark := pathMark{len(p.text), p.closed}
	p.closed = p.closed || len(p.text)+len(prefix)+len(key) > maxPathLength
	if !p.closed {
		p.text = append(append(p.text, prefix...), key...)
	}
	return mark
}

func (p *currentPath) grewSince(mark pathMark) bool { return len(p.text) > mark.length }

func (p *currentPath) leave(mark pathMark) {
	p.text, p.closed = p.text[:mark.length], mark.closed
}
