// Package aggregate sums values by key, ranks them, and folds the smallest together to stay within a bound.
//
// Every compare function here is as for slices.SortFunc, and puts the value that ranks higher first.
package aggregate

import "slices"

// Sums holds one sum for each key. It is not safe for concurrent use.
type Sums[K comparable, V any] struct {
	key    func(V) K
	add    func(sum *V, more V)
	index  map[K]int
	values []V

	// foldAbove is the number of keys above which Add calls fold. Zero means no bound.
	foldAbove int
	fold      func()
}

// NewSums returns empty sums. The first value of a key starts its sum, and add adds each later one.
func NewSums[K comparable, V any](key func(V) K, add func(sum *V, more V)) *Sums[K, V] {
	return &Sums[K, V]{key: key, add: add, index: map[K]int{}}
}

// Sum returns one sum for each key, in the order in which the keys first appear.
func Sum[K comparable, V any](values []V, key func(V) K, add func(sum *V, more V)) []V {
	sums := NewSums(key, add)
	sums.Add(values...)
	return sums.Values()
}

// Bounded makes the sums fold themselves down to half of limit whenever they pass it. rename is as for Fold, and must
// give few keys.
func (s *Sums[K, V]) Bounded(limit int, compare func(a, b V) int, rename func(V) V) *Sums[K, V] {
	s.foldAbove, s.fold = limit, func() { s.Fold(limit/2, compare, rename) }
	return s
}

// Add adds each value to the sum of its key.
func (s *Sums[K, V]) Add(values ...V) {
	for _, value := range values {
		s.addOne(value)
		if s.foldAbove > 0 && len(s.values) > s.foldAbove {
			s.fold()
		}
	}
}

func (s *Sums[K, V]) addOne(value V) {
	key := s.key(value)
	i, found := s.index[key]
	if found {
		s.add(&s.values[i], value)
		return
	}
	s.index[key] = len(s.values)
	s.values = append(s.values, value)
}

// Get returns the sum of a key, or the zero value.
func (s *Sums[K, V]) Get(key K) (sum V) {
	i, found := s.index[key]
	if found {
		sum = s.values[i]
	}
	return sum
}

// Values returns the sums in the order in which their keys first appeared. It is never nil.
func (s *Sums[K, V]) Values() []V { return append([]V{}, s.values...) }

// Ranked returns the sums in order of rank. It is never nil.
func (s *Sums[K, V]) Ranked(compare func(a, b V) int) []V {
	ranked := s.Values()
	slices.SortStableFunc(ranked, compare)
	return ranked
}

// Fold leaves the highest n sums their keys, and adds each of the rest under the key that rename gives it, so no count
// is lost. A sum whose key rename does not change is not one of the n. Fold returns the renamed sums as they were.
func (s *Sums[K, V]) Fold(n int, compare func(a, b V) int, rename func(V) V) (folded []V) {
	ranked := s.Ranked(compare)
	clear(s.index)
	s.values = s.values[:0]
	for _, sum := range ranked {
		renamed := rename(sum)
		switch {
		case s.key(renamed) == s.key(sum):
		case n > 0:
			n--
		default:
			folded = append(folded, sum)
			sum = renamed
		}
		s.addOne(sum)
	}
	return folded
}
