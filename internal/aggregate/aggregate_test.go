package aggregate

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

type row struct {
	name  string
	bytes int
}

func name(r row) string         { return r.name }
func add(sum *row, more row)    { sum.bytes += more.bytes }
func largestFirst(a, b row) int { return cmp.Compare(b.bytes, a.bytes) }
func asOthers(r row) row        { return row{"others", r.bytes} }

func TestFoldingKeepsTheLargestAndLosesNoCount(t *testing.T) {
	sums := NewSums(name, add)
	sums.Add(row{"a", 1}, row{"others", 100}, row{"b", 5}, row{"c", 3}, row{"a", 6})
	require.Equal(t, []row{{"a", 7}, {"others", 100}, {"b", 5}, {"c", 3}}, sums.Values())
	require.Equal(t, []row{{"c", 3}}, sums.Fold(2, largestFirst, asOthers))
	require.Equal(t, []row{{"others", 103}, {"a", 7}, {"b", 5}}, sums.Ranked(largestFirst))
}

func TestALargeLatecomerKeepsItsNameInBoundedSums(t *testing.T) {
	sums := NewSums(name, add).Bounded(100, largestFirst, asOthers)
	for i := range 5000 {
		sums.Add(row{strconv.Itoa(i), 1})
		if i >= 4000 {
			sums.Add(row{"large", 10})
		}
		require.LessOrEqual(t, len(sums.Values()), 100)
	}
	require.Equal(t, 10_000, sums.Get("large").bytes)
	require.Equal(t, 5000, sums.Get("others").bytes+len(sums.Values())-2)
}

func TestTopEqualsAStableSort(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		rows, n := []row{}, rng.IntN(10)
		for i := range rng.IntN(100) {
			rows = append(rows, row{strconv.Itoa(i), rng.IntN(20)})
		}
		got := Highest(rows, n, largestFirst)
		slices.SortStableFunc(rows, largestFirst)
		require.Equal(t, rows[:min(n, len(rows))], got)
	}
}
