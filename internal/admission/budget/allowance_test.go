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
