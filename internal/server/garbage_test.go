package server

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestGarbageDoesNotGrowWithTheTables(t *testing.T) {
	const mi = 1 << 20
	for live, want := range map[uint64]int{0: 200, 2 * mi: 200, 6 * mi: 100, 24 * mi: 25, 75 * mi: 8, 1000 * mi: 8} {
		assert.Equal(t, want, gcPercent(live), "with %d MiB live", live/mi)
	}
}
