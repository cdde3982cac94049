package churn

import (
	"cmp"
	"slices"
)

// leaders keeps the items with the highest scores, in memory that does not grow with the number offered.
type leaders[T any] struct {
	limit  int
	scored []scored[T]
}

type scored[T any] struct {
	item  T
	score float64
}

func (l *leaders[T]) offer(item T, score float64) {
	if l.scored = append(l.scored, scored[T]{item, score}); len(l.scored) > 2*l.limit {
		l.trim()
	}
}

func (l *leaders[T]) trim() {
	slices.SortFunc(l.scored, func(a, b scored[T]) int { return cmp.Compare(b.score, a.score) })
	l.scored = l.scored[:min(len(l.scored), max(0, l.limit))]
}

func (l *leaders[T]) items() []T {
	l.trim()
	items := make([]T, len(l.scored))
	for i, s := range l.scored {
		items[i] = s.item
	}
	return items
}
