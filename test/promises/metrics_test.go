package promises

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMetricSeriesDoNotGrowWithTheObjects(t *testing.T) {
	t.Parallel()
	s := newScene(t, spare)
	var counts []int
	s.eachVerb(t, func(t *testing.T, w *writer) {
		for i := range 11 {
			w.spentBundle(fmt.Sprint("many-", i))
		}
		metrics, err := s.guard.Metrics(t.Context())
		require.NoError(t, err)
		series := 0
		for _, family := range metrics {
			series += len(family.GetMetric())
		}
		counts = append(counts, series)
		if top := len(metrics["bundleguard_top_object_size_bytes"].GetMetric()); top != 10 {
			t.Errorf("%d objects have series of their own", top)
		}
	})
	if len(slices.Compact(counts)) != 1 {
		t.Errorf("series after 11, 22 and 33 objects: %v", counts)
	}
}

func TestEveryMetricIsDocumented(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/monitoring.md")
	require.NoError(t, err)
	s := newScene(t, spare+"kinds: [{group: a.io, kind: A, resource: as, above: 70%, creates: {bytes: 1Mi}}]")
	s.eachVerb(t, func(_ *testing.T, w *writer) { w.spentBundle("measured") })
	metrics, err := s.guard.Metrics(t.Context())
	require.NoError(t, err)

	var served, documented []string
	for name := range metrics {
		if short, ours := strings.CutPrefix(name, "bundleguard_"); ours {
			served = append(served, short)
		}
	}
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z_]+)`").FindAllSubmatch(page, -1) {
		documented = append(documented, string(row[1]))
	}
	slices.Sort(served)
	slices.Sort(documented)
	if !slices.Equal(served, documented) {
		t.Errorf("served:     %s\ndocumented: %s", served, documented)
	}
}
