package chart_test

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/bundleguard/bundleguard/internal/admission/config"
)

func configText(t *testing.T, values string) string {
	t.Helper()
	return object[corev1.ConfigMap](t, render(t, values), "ConfigMap/bundleguard").Data["config.yaml"]
}

func parse(t *testing.T, text string) *config.Config {
	t.Helper()
	parsed, err := config.Parse([]byte(text), nil)
	require.NoError(t, err)
	return parsed
}

func TestChartHasTheConfigsDefaults(t *testing.T) {
	t.Parallel()
	got, want := parse(t, configText(t, "")), parse(t, "")
	if got.Settings != want.Settings || !reflect.DeepEqual(got.Exempt, want.Exempt) || len(got.Namespaces) > 0 {
		t.Errorf("the chart's defaults are %+v, and the guard's %+v", got, want)
	}
}

// acceptedKeys asks the parser, which lists the keys of a section when it meets one that it does not know.
func acceptedKeys(t *testing.T, section string) []string {
	t.Helper()
	text := "{unknown: 1}"
	if section != "" {
		text = section + ": " + text
	}
	_, err := config.Parse([]byte(text), nil)
	if err == nil {
		t.Fatalf("the config accepts %s", text)
	}
	_, keys, _ := strings.Cut(err.Error(), "the keys here are ")
	return strings.Split(keys, ", ")
}

func TestChartHasEveryKeyOfTheConfig(t *testing.T) {
	t.Parallel()
	rendered := decode[map[string]any](t, configText(t, ""))
	compare := func(section string, values map[string]any) {
		if got, want := slices.Sorted(maps.Keys(values)), acceptedKeys(t, section); !slices.Equal(got, want) {
			t.Errorf("under %q the chart has %q, and the config %q", section, got, want)
		}
	}
	compare("", rendered)
	for section, value := range rendered {
		if values, ok := value.(map[string]any); ok && section != "namespaces" {
			compare(section, values)
		}
	}
}

// Helm reads numbers as floats, and may print a large one with an exponent.
func TestValuesReachTheConfigUnchanged(t *testing.T) {
	t.Parallel()
	got := parse(t, configText(t, `
size: {limit: 1400000, warn: 0.5Mi}
budget: {bytes: 100000000, sampleEvery: 1m30s}
noise: {bundleDeployment: ["status.resources[].createdAt"]}
exempt: {users: ["*"], selectors: ["team in (a, b)"]}
namespaces: {"123": {mode: warn, budget: {maxRefusals: 0}}}
`))
	want := parse(t, "").Settings
	want.SizeLimit, want.SizeWarn, want.Budget.Bytes, want.Budget.SampleEvery = 1400000, 512<<10, 100000000, 90*time.Second
	own := want
	own.Mode, own.Budget.MaxRefusals = config.Warn, 0
	if got.Settings != want || got.Namespaces["123"] != own || !slices.Equal(got.Exempt.Users, []string{"*"}) || len(got.Exempt.Selectors) != 1 {
		t.Errorf("got %+v, want %+v and %+v", got, want, own)
	}
}
