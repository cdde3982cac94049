package aggregate

import "slices"

// Top keeps the values that rank highest, in memory that does not grow with the number added. Of equals it keeps the
// earlier.
type Top[V any] struct {
	n       int
	compare func(a, b V) int
	values  []V
	// full means that the first n values are ranked, so a value below the last of them can be dropped at once.
	full bool
}

// NewTop returns a Top of at most n values.
func NewTop[V any](n int, compare func(a, b V) int) *Top[V] {
	return &Top[V]{n: max(0, n), compare: compare}
}

// Highest returns the n values that rank highest, in order. It is never nil, and leaves values as they are.
func Highest[V any](values []V, n int, compare func(a, b V) int) []V {
	top := NewTop(n, compare)
	for _, value := range values {
		top.Add(value)
	}
	return top.Values()
}

// Add offers a value.
func (t *Top[V]) Add(value V) {
	if t.n == 0 || t.full && t.compare(value, t.values[t.n-1]) >= 0 {
		return
	}
	t.values = append(t.values, value)
	if len(t.values) > 2*t.n {
		t.trim()
	}
}

func (t *Top[V]) trim() {
	slices.SortStableFunc(t.values, t.compare)
	t.values = t.values[:min(len(t.values), t.n)]
	t.full = len(t.values) == t.n
}

// Values returns the values that are kept, in order of rank. It is never nil.
func (t *Top[V]) Values() []V {
	t.trim()
	return append([]V{}, t.values...)
}
