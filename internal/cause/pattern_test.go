package cause

import "testing"

func TestCountsHaveAPlaceForEachPattern(t *testing.T) {
	patterns := map[Pattern]bool{}
	for _, d := range detectors {
		patterns[d.pattern] = true
	}
	if len(patterns) != len(detectors) || len(detectors) != len(Counts{}) {
		t.Errorf("%d detectors, of %d patterns, for %d places", len(detectors), len(patterns), len(Counts{}))
	}
}
