package tracefile_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/cmd/source/tracefile"
	"github.com/bundleguard/bundleguard/internal/input"
	"github.com/bundleguard/bundleguard/internal/rawjson"
	"github.com/bundleguard/bundleguard/internal/review"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/story"
)

func TestRecordedTraceGivesTheSameDiagnosis(t *testing.T) {
	s := loop(0)
	bundle, all := story.Deployed("fight", 5000, 1)
	for n := range 8 {
		s.Report(bundle, all, 0,
			func() { all[0].Report(fixture.Drift(n%2), nil).Status.Release = fmt.Sprint("apps/fight:", n+2) })
	}
	name := filepath.Join(t.TempDir(), "trace.gz")
	writer, err := tracefile.Create(name)
	require.NoError(t, err)
	for _, step := range s.Steps {
		request, err := review.Parse(step.Review)
		require.NoError(t, err)
		writer.Write(step.Time, request, rawjson.Get(step.Review, "request", "oldObject"),
			rawjson.Get(step.Review, "request", "object"))
	}
	_, err = writer.Close()
	require.NoError(t, err)
	_, err = tracefile.Create(name)
	require.ErrorContains(t, err, "name a new file")

	file, err := input.Open(name, nil)
	require.NoError(t, err)
	defer file.Close()
	got, _, err := run(t, file)
	require.NoError(t, err)
	want, _ := s.Replay(t, "", churn.Query{})
	require.Len(t, want.Objects, 4)
	require.Equal(t, want.Totals, got.Totals)
	for i, o := range want.Objects {
		require.NotEmpty(t, o.Diagnose().Cause.Remedy, o.ID())
		require.Equal(t, o.Diagnose(), got.Objects[i].Diagnose())
		require.Equal(t, o.Classes, got.Objects[i].Classes)
	}
}
