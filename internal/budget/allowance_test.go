package budget

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestWritesOfAnySizeKeepToTheRate(t *testing.T) {
	for _, size := range []int{700, 25_000} {
		a, start := NewAllowance(12_000, 2), time.Now()
		for now := start; now.Sub(start) < time.Hour; now = now.Add(time.Second) {
			if a.Left(now) {
				a.Spend(now, size)
			}
		}
		require.InDelta(t, 61*6000, a.Spent(), float64(size))
	}
}

func TestATrickleOfSavingsDoesNotPayForLargeWrites(t *testing.T) {
	const saved, size = 40_000, 300_000
	a, start := NewAllowance(12_000, 1), time.Now()
	for now := start; now.Sub(start) < time.Hour; now = now.Add(time.Second) {
		a.Saved(saved)
		if a.Left(now) {
			a.Spend(now, size)
		}
	}
	require.InDelta(t, 3600*saved/savedPerByte+61*12_000, a.Spent(), size)
}
