package cause

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEachDetectorHasAPatternOfItsOwn(t *testing.T) {
	for i, d := range detectors {
		assert.Equal(t, i, d.pattern.index(), "%s is the name of two patterns", d.pattern)
	}
}
