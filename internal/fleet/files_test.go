package fleet_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bundleguard/bundleguard/internal/fleet"
)

// filesOf returns a spec's resources, each of which takes 1000 bytes with its comma.
func filesOf(names ...string) string {
	var entries []string
	for _, name := range names {
		entries = append(
			entries,
			fmt.Sprintf(`{"name":%q,"content":"%s"}`, name,
				strings.Repeat("x", 1000-len(name)-len(`{"name":"","content":""},`))),
		)
	}
	return `"resources":[` + strings.Join(entries, ",") + "]"
}

func contentsOf(t *testing.T, spec string) fleet.Contents {
	return fleet.ContentsOf(document(t, []byte(`{"spec":{`+spec+`}}`)))
}

func TestFilesAreSizedAsTheObjectHoldsThem(t *testing.T) {
	got := contentsOf(t, `"resources":[{"name":"a","content":"1"},{"name":"b","content":"\n\n"},{"name":"c"},`+
		`{"name":"d","content":"123","encoding":"base64+gz"}]`)
	assert.Equal(
		t,
		[]fleet.File{
			{Name: "b", Bytes: 4},
			{Name: "d", Bytes: 3, Encoding: "base64+gz"},
			{Name: "a", Bytes: 1},
			{Name: "c"},
		},
		got.Files,
	)
	assert.EqualValues(t, 3, got.Encoded)
}

func TestTotalsByChartAndFolder(t *testing.T) {
	const download = ".chart/0123456789abcdef/app/"
	got := contentsOf(t, filesOf("Chart.yaml", "charts/db/Chart.yaml", "/odd/../name",
		download+"Chart.yaml", download+"crds/a", download+"crds/b", download+"crds/c"))
	assert.Equal(t,
		[]fleet.Folder{{Name: ".chart/01234567/app", Files: 4, Bytes: 4000}, {Name: ".", Files: 2, Bytes: 2000}},
		got.Charts)
	assert.Equal(t, fleet.Folder{Name: ".chart/01234567/app/crds", Files: 3, Bytes: 3000}, got.Folders[0])
	assert.True(t, slices.ContainsFunc(got.Files, func(f fleet.File) bool { return f.Name == download+"crds/a" }),
		"a file keeps its whole name")
	assert.Equal(t, []int64{3000, 4000}, []int64{got.Own, got.Downloaded})
}

func TestOneClusterGetsTheBundlesValuesAndOneTargets(t *testing.T) {
	got := contentsOf(t,
		`"helm":{"values":{"a":1}},"targets":[{"helm":{"values":{"bb":22}}},{"helm":{"values":{}}},{}]`)
	assert.Equal(t, []int64{7 + 9 + 2, 7 + 9}, []int64{got.Values, got.DeployedValues})
}

func TestOnlyTheWaysOutThatApply(t *testing.T) {
	values := `"helm":{"values":{"a":"` + strings.Repeat("x", 20_000) + `"}}`
	for spec, want := range map[string][]string{
		filesOf("Chart.yaml", "charts/db/Chart.yaml"):             {".fleetignore", "OCI"},
		filesOf(".chart/1/a/Chart.yaml"):                          {"HelmOp", "OCI"},
		filesOf(".chart/1/a/Chart.yaml", ".chart/2/a/Chart.yaml"): {"one chart", "HelmOp", "OCI"},
		values + "," + filesOf("Chart.yaml"):                      {"valuesFrom"},
		`"stagedOptions":{` + values + "}":                        {"valuesFrom"},
		`"sprockets":[]`:                                          nil,
	} {
		contents := contentsOf(t, spec)
		got := contents.WaysOut(&fleet.Kind{Group: fleet.Group, WaysOut: []string{"the kind's own"}})
		if assert.Len(t, got, len(want), "%.60s", spec) {
			for i := range want {
				assert.Contains(t, got[i], want[i])
			}
		}
	}
}
