package chart_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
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
	if got.Settings != want.Settings || fmt.Sprint(got.Exempt) != fmt.Sprint(want.Exempt) || len(got.Namespaces) > 0 {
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
	rendered := decode[map[string]any](t, configText(t, "{etcd: {quota: 8Gi}, noop: {commits: absorb}, kinds: "+
		"[{kind: ConfigMap, resource: configmaps, noise: [data.at]}]}"))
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
	want.SizeLimit, want.SizeWarn, want.Budget.Bytes, want.Budget.SampleEvery = 1400000, 512<<10, 100000000,
		90*time.Second
	own := want
	own.Mode, own.Budget.MaxRefusals = config.Warn, 0
	if got.Settings != want || got.Namespaces["123"] != own || !slices.Equal(got.Exempt.Users, []string{"*"}) ||
		len(got.Exempt.Selectors) != 1 {
		t.Errorf("got %+v, want %+v and %+v", got, want, own)
	}
}

func TestTheChartAndTheGuardTakeTheSameValues(t *testing.T) {
	t.Parallel()
	for format, c := range map[string]struct{ good, bad []string }{
		"size: {limit: %s}": {
			good: []string{"4096", "1Ki", "'5e5'", ".5Mi", "4Gi", "4096Mi"},
			bad: []string{
				"2", "'1280'", "1.4MB", "768K", "1280m", "5Gi", "4097Mi", "1Ti", "0Mi", "1e-999999999x",
				"'1e-999999999'", "'8192.5'", "1e3Ki", "''",
			},
		},
		"etcd: {quota: %s}": {
			good: []string{"none", "8Gi", "''"},
			bad:  []string{"-1", "1Ki", "2048Gi"},
		},
		"totalBudget: {bytesPerSecond: %s}":        {good: []string{"1"}, bad: []string{"0.0001k"}},
		"namespaces: {warn: {size: {warn: %s}}}":   {good: []string{"1M"}, bad: []string{"1 MiB"}},
		"namespaces: {a: {size: {etcdLimit: %s}}}": {bad: []string{"2Mi"}},
		"namespaces: {a: {budget: {flaps: %s}}}":   {good: []string{"100"}, bad: []string{"101"}},
		"budget: {maxDelay: %s}": {
			good: []string{"1w", "1d12h", "168h", "1.5h", "500ms", "120000ms"},
			bad:  []string{"0s", "169h", "8d", "1w1s", "1.5d", "1h1d", "60", "''"},
		},
		"exempt: {users: ['%s']}": {good: []string{`team-[a-c]*`, `a\[`}, bad: []string{"[", "[^]", "[a-]", `a\`}},
		"exempt: {selectors: ['%s']}": {
			good: []string{"a.b/c=d, !e, f notin (g, h), i>1, j="},
			bad:  []string{"a b", " ", "a,", "a in b", "A.b/c", "a=-"},
		},
		"size: {exceptions: [{%s}]}": {bad: []string{
			"name: a, reason: r",
			"name: a, until: 2030-01-31",
			"reason: r, until: 2030-01-31",
			"name: a, reason: ' ', until: 2030-01-31",
		}},
		"size: {exceptions: [{name: a, reason: r, until: 2030-01-31, %s}]}": {
			good: []string{"limit: 1500Ki, selector: a=b"},
			bad:  []string{"limit: 1500", "selector: a b", "namespace: '['"},
		},
		"size: {exceptions: [{name: a, reason: r, until: %s}]}": {
			good: []string{"2030-02-28", "2030-01-31T18:00:00+01:00"},
			bad:  []string{"2030-02-30", "'2030-01-31T25:00:00Z'", "30d"},
		},
	} {
		for _, value := range slices.Concat(c.good, c.bad) {
			values, good := fmt.Sprintf(format, value), slices.Contains(c.good, value)
			_, guardErr := config.Parse([]byte(values), nil)
			rendered, chartErr := template(t, chart, values)
			if (guardErr == nil) != good || (chartErr == nil) != good {
				t.Errorf("%s: want it taken: %v\nguard: %v\nchart: %v", values, good, guardErr, chartErr)
			} else if good {
				_, _, err := config.ParseAnyForm("rendered", []byte(rendered), nil)
				require.NoError(t, err, values)
			}
		}
	}
	_, err := template(t, chart, "size: {limit: 1.4MB}")
	require.ErrorContains(t, err, `'/size/limit'`)
}

// The paths are made of every word in Fleet's fields, so a field that Fleet is newly known to act on fails the test.
func TestTheChartAndTheGuardTakeTheSameNoisePaths(t *testing.T) {
	t.Parallel()
	for _, kind := range config.Defaults().Kinds.Where(func(k *fleet.Kind) bool { return k.NoiseKey != "" }) {
		paths := []string{
			"status",
			".status.a",
			"spec.a",
			"status.a b",
			"status.conditions[]",
			"status.conditions.message",
			"status.conditions[][].message",
		}
		for _, field := range kind.Fields {
			for _, word := range regexp.MustCompile(`\w+`).FindAllString(strings.Join(field.Paths, " "), -1) {
				paths = append(paths, "status."+word, "status.display."+word, "status.conditions[]."+word)
			}
		}
		_, err := template(t, chart, fmt.Sprintf("noise: {%s: ['%s']}", kind.NoiseKey, strings.Join(paths, "', '")))
		require.Error(t, err)
		for i, path := range paths {
			refused := strings.Contains(err.Error(), fmt.Sprintf("/noise/%s/%d'", kind.NoiseKey, i))
			guardErr := kind.CheckNoisePath(path)
			if refused != (guardErr != nil) {
				t.Errorf("%s %s: refused by the chart: %v; by the guard: %v", kind, path, refused, guardErr)
			}
		}
	}
}

func TestTheChartsValuesAreAConfigWithoutWarnings(t *testing.T) {
	t.Parallel()
	got, form, err := config.ParseAnyForm("values.yaml", []byte(read(t, chart+"/values.yaml")), nil)
	require.NoError(t, err)
	require.Equal(t, config.ChartValues, form)
	require.Empty(t, got.Warnings(time.Now()))
}
