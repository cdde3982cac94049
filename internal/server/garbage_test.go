package server

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestGarbageGetsWhatTheTablesLeave(t *testing.T) {
	const mi = 1 << 20
	for live, want := range map[int64]int{0: 100, 38 * mi: 100, 63 * mi: 21, 75 * mi: 6, 1000 * mi: 6} {
		assert.Equal(t, want, gcPercent(live, 144*mi), "with %d MiB live", live/mi)
	}
	assert.Equal(t, 100, gcPercent(75*mi, 288*mi), "with twice the limit")
}
