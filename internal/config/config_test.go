package config

import (
	"cmp"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

func parse(t *testing.T, text string) *Config {
	t.Helper()
	config, err := Parse([]byte(text), nil)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return config
}

func TestEverySettingIsRead(t *testing.T) {
	got := parse(t, `
mode: warn
noop: {action: reject, commits: absorb}
size: {limit: 1.25Mi, warn: 5e5, etcdLimit: 1.75Mi}
budget: {samples: 0, sampleEvery: 1w, bytes: 1M, bytesPerSecond: 1024, maxRefusals: 3,
  action: reject, maxDelay: 30s, flaps: 0}
etcd: {quota: 8Gi}
totalBudget: {bytes: 2M, bytesPerSecond: 2k}`).Settings
	want := Settings{
		Mode:       Warn,
		Noop:       Reject,
		Commits:    Absorb,
		OverBudget: Reject,
		SizeLimit:  1310720,
		SizeWarn:   500000,
		EtcdLimit:  1792 << 10,
		EtcdQuota:  8 << 30,
		Budget: budget.Limits{
			SampleEvery: 7 * 24 * time.Hour, Bytes: 1e6, BytesPerSecond: 1024, MaxRefusals: 3,
			MaxDelay: 30 * time.Second, TotalBytes: 2e6, TotalBytesPerSecond: 2000,
		},
	}
	if got != want {
		t.Errorf("got %+v", got)
	}
}

func TestTheDocumentedDefaultsAreTheDefaults(t *testing.T) {
	page, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	_, rest, _ := strings.Cut(string(page), "```yaml\n")
	example, _, _ := strings.Cut(rest, "```")
	if got := parse(t, example).Settings; got != defaultSettings() {
		t.Errorf("the page's first example gives %+v", got)
	}
	for _, key := range leafKeys(reflect.TypeFor[file](), "") {
		if !strings.Contains(string(page), "`"+key+"`") {
			t.Errorf("the page does not describe %s", key)
		}
	}
}

// leafKeys lists the keys of a section and of the sections in it, such as size.limit.
func leafKeys(section reflect.Type, prefix string) (keys []string) {
	for key, inner := range fieldTypes(section) {
		if inner.Kind() == reflect.Struct {
			keys = append(keys, leafKeys(inner, prefix+key+".")...)
		} else {
			keys = append(keys, prefix+key)
		}
	}
	return keys
}

func TestDocumentsAndRepeatedSectionsAreMerged(t *testing.T) {
	got := parse(t, `
namespaces: {a: {mode: warn}, b: {}}
size: {limit: 1Mi}
size: {warn: 512Ki}
---
namespaces: {a: {size: {warn: 100Ki}}}
exempt: {users: [010, no, 1e3]}`)
	assert.Equal(t, []int64{1 << 20, 512 << 10}, []int64{got.SizeLimit, got.SizeWarn})
	want := got.Settings
	want.Mode, want.SizeWarn = Warn, 100<<10
	assert.Equal(t, map[string]Settings{"a": want}, got.Namespaces)
	assert.Equal(t, []string{"010", "no", "1e3"}, got.Exempt.Users, "a name is read as it is written")
}

func TestFilesAsPeopleSaveThemReadLikeCleanOnes(t *testing.T) {
	const clean = "mode: warn\nsize:\n  limit: 1Mi\n"
	utf16le := "\xff\xfe"
	for _, unit := range utf16.Encode([]rune(clean)) {
		utf16le += string([]byte{byte(unit), byte(unit >> 8)})
	}
	for _, text := range []string{
		strings.ReplaceAll(clean, "\n", "\r\n"), "\ufeff" + clean, utf16le, "---\n" + clean + "---\n# end\n",
		"mode: warn\n---\nsize: {limit: '1Mi'}", `{"mode": "warn", "size": {"limit": 1048576}}`,
		clean + "exempt:\nnamespaces: {}\n",
	} {
		if got, want := parse(t, text).Settings, parse(t, clean).Settings; got != want || got.Mode != Warn {
			t.Errorf("%q gives %+v", text, got)
		}
	}
}

func TestErrorsNameTheKey(t *testing.T) {
	for text, want := range map[string]string{
		"mode: block": `line 1: mode: "block" is not one of [observe warn enforce]`,
		"\nsize:\n  limt: 1Mi": `line 3: unknown key "size.limt"; the keys here are etcdLimit, ` +
			`exceptions, limit, warn`,
		"size.limit: 1Mi": `line 1: unknown key "size.limit"; the keys here are budget, etcd, ` +
			`exempt, kinds, mode, namespaces, noise, noop, size, totalBudget`,
		"size: 1Mi":          `line 1: size: takes the keys etcdLimit, exceptions, limit, warn`,
		"size: {limit: 1MB}": `line 1: size.limit: "1MB" is not a quantity of bytes; write 1M or 1Mi`,
		"size: {limit: 1m}":  `line 1: size.limit: "1m" is not a quantity of bytes; write 1M or 1Mi`,
		"size: {limit: 1.25}": `line 1: size.limit: "1.25" is a fraction of bytes; add a unit, ` +
			`such as Mi`,
		"size: {limit: 5Gi}":        `line 1: size.limit: "5Gi" is not between 1 byte and 4Gi`,
		"size: {limit: [1Mi]}":      `line 1: size.limit: takes a single value`,
		"budget: {maxRefusals: 15}": `line 1: budget.maxRefusals: "15" is not a whole number from 0 to 14`,
		"budget: {sampleEvery: 60}": `line 1: budget.sampleEvery: "60" is not a duration of up to a week, ` +
			`such as 30s, 1m or 1d`,
		"mode: warn\n---\nmode: warn": `line 3: mode: already set in line 1`,
		"- mode: warn": `line 1: a config takes the keys budget, etcd, exempt, kinds, mode, ` +
			`namespaces, noise, noop, size, totalBudget`,
		"mode: ''":                          `line 1: mode: is empty; give it a value, or leave it out`,
		"exempt:\n  users:\n  - a\n  - [b]": `line 4: exempt.users: takes a list of strings`,
		"exempt:\n  users:\n  - '['\n  - b": `line 3: exempt.users: "[" is not a name, ` +
			`or a pattern such as team-*`,
		"namespaces:\n  a: {size: {}}\n  b: {size: 1Mi}": `line 3: namespaces.b.size: takes the keys limit, warn`,
		"exempt: {users: admin}":                         `line 1: exempt.users: takes a list`,
		"exempt: {users: ['[']}": `line 1: exempt.users: "[" is not a name, ` +
			`or a pattern such as team-*`,
		"exempt: {selectors: ['a b']}": `line 1: exempt.selectors: ` +
			`"a b" is not a label selector such as team=shop,tier!=test`,
		"exempt: {selectors: ['']}": `line 1: exempt.selectors: ` +
			`an empty selector would exempt everything; use mode: observe for that`,
		"namespaces: [a]": `line 1: namespaces: takes settings by namespace, ` +
			`such as fleet-local: {mode: warn}`,
		"namespaces: {A_: {}}":         `line 1: namespaces: "A_" is not the name of a namespace`,
		"namespaces: {a: {mode: off}}": `line 1: namespaces.a.mode: "off" is not one of [observe warn enforce]`,
		"namespaces: {a: {exempt: {}}}": `line 1: unknown key "namespaces.a.exempt"; ` +
			`the keys here are budget, mode, noop, size`,
		"noise: {bundle: [spec.paused]}": `line 1: noise.bundle: "spec.paused" is not a path under status, ` +
			`such as status.conditions[].message`,
		"noise: {bundle: [status.display]}": `line 1: noise.bundle: status.display cannot be noise, ` +
			`because Fleet acts on status.display.state`,
		"noise: {bundle: [status.conditions]}": `line 1: noise.bundle: status.conditions cannot be noise, ` +
			`because Fleet acts on status.conditions[].type`,

		"size: {limit: 768 KB}": `line 1: size.limit: "768 KB" is not a quantity of bytes; write 768k or 768Ki`,
		"size: {limit: 1280}": `line 1: size.limit: "1280" is in bytes, which would refuse everything; ` +
			`add a unit, such as Ki or Mi`,
		"size: {warn: 1e-999999999}": `line 1: size.warn: "1e-999999999" is not a quantity such as 768Ki or 1.25Mi`,
		"size: {warn: 1e999999999}":  `line 1: size.warn: "1e999999999" is not a quantity such as 768Ki or 1.25Mi`,
		"budget: {maxDelay: 8d}": `line 1: budget.maxDelay: "8d" is not a duration of up to a week, such as 30s, ` +
			`1m or 1d`,
		"size: &s {limit: *s}": `its YAML aliases stand for more than the limit of 1.00 MiB`,
		"size:\n\tlimit: 1Mi": `line 2 is indented with a tab, where YAML takes only spaces (yaml: line 2: ` +
			`found character that cannot start any token)`,

		"namespaces: {a: {size: {etcdLimit: 2Mi}}}": `line 1: unknown key "namespaces.a.size.etcdLimit"; ` +
			`the keys here are limit, warn`,
		"size: {exceptions: [shop]}": `line 1: size.exceptions: ` +
			`each entry takes the keys limit, name, namespace, reason, selector, until`,
		"size: {exceptions: [{name: a, name: b}]}": `line 1: size.exceptions[].name: already set in line 1`,
		"size: {exceptions: [{note: a}]}": `line 1: unknown key "size.exceptions[].note"; ` +
			`the keys here are limit, name, namespace, reason, selector, until`,
		"size: {exceptions: [{until: 01/02/2030}]}": `line 1: size.exceptions[].until: ` +
			`"01/02/2030" is not a date such as 2030-01-31, or a time such as 2030-01-31T18:00:00Z`,
		"size: {exceptions: [{reason: r}]}": `line 1: size.exceptions: ` +
			`an exception needs a namespace, a name or a selector`,
		"size: {exceptions: [{name: a, reason: r}]}": `line 1: size.exceptions: ` +
			`an exception needs an end date, such as until: 2030-01-31`,
		"size: {exceptions: [{name: a, until: 2030-01-31}]}": `line 1: size.exceptions: an exception needs a reason`,

		"noise: {bundleDeployment: [status.display.state]}": `line 1: noise.bundleDeployment: ` +
			`status.display.state cannot be noise, because Fleet acts on status.display`,
		"noise: {bundle: [status.conditions.message]}": `line 1: noise.bundle: ` +
			`status.conditions.message can never match: the field is written status.conditions[].message`,
	} {
		if _, err := Parse([]byte(text), nil); err == nil || err.Error() != want {
			t.Errorf("%q:\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestANamespaceInheritsWhatItDoesNotSet(t *testing.T) {
	config := parse(t, "namespaces: {local: {mode: observe}, cluster-a: {mode: warn}}\nsize: {limit: 1Mi}")
	for object, want := range map[fleet.Object]Mode{
		{Namespace: "other", Workspace: "other"}:     Enforce,
		{Namespace: "local", Workspace: "local"}:     Observe,
		{Namespace: "cluster-b", Workspace: "local"}: Observe,
		{Namespace: "cluster-a", Workspace: "local"}: Warn,
	} {
		if got := config.For(object); got.Mode != want || got.SizeLimit != 1<<20 {
			t.Errorf("%+v: %+v", object, got)
		}
	}
}

func TestAFlagBeatsTheFileInEveryNamespace(t *testing.T) {
	overrides := Overrides{}
	if err := overrides.Set("mode", "observe"); err != nil {
		t.Fatal(err)
	}
	config, err := Parse([]byte("mode: warn\nnamespaces: {a: {mode: enforce}}"), overrides)
	if err != nil || config.Mode != Observe || config.Namespaces["a"].Mode != Observe {
		t.Errorf("got %+v, %v", config, err)
	}
	if err := overrides.Set("size.limit", "big"); err == nil {
		t.Error("a bad value was taken")
	}
}

func TestExemptions(t *testing.T) {
	exempt := parse(t, `exempt: {users: ["system:serviceaccount:ci:*"], groups: [admins], namespaces: [team-*], `+
		`selectors: ["a=1,b"]}`).Exempt
	cover := func(user, group, namespace string, set labels.Set) bool {
		return exempt.Cover(user, []string{group}, fleet.Object{Namespace: "n", Workspace: namespace},
			func() labels.Set { return set })
	}
	got := []bool{
		cover("system:serviceaccount:ci:job", "g", "n", nil), cover("u", "admins", "n", nil),
		cover("u", "g", "team-a", nil),
		cover("u", "g", "n", labels.Set{"a": "1", "b": ""}), cover("admins", "g", "steam-a", labels.Set{"a": "1"}),
	}
	if want := []bool{true, true, true, true, false}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
}

var noon = time.Date(2030, 1, 20, 12, 0, 0, 0, time.UTC)

func TestExceptions(t *testing.T) {
	exceptions := parse(t, `size: {exceptions: [
  {namespace: a, name: shop, limit: 2Mi, until: 2030-01-19, reason: ended},
  {namespace: a, name: shop-*, limit: 1450Ki, until: 2030-01-20, reason: today},
  {namespace: a, selector: team=ml, until: 2030-06-01T00:00:00+02:00, reason: summer}]}`).Exceptions
	reason := func(namespace, workspace, name string, set labels.Set) string {
		return cmp.Or(exceptions.For(fleet.Object{Namespace: namespace, Workspace: workspace, Name: name}, set, noon),
			&Exception{}).Reason
	}
	ml := labels.Set{"team": "ml"}
	assert.Equal(t, []string{"ended", "today", "today", "", "summer", "summer"}, []string{
		reason("a", "a", "shop", nil), reason("a", "a", "shop-eu", nil), reason("cluster-1", "a", "shop-eu", nil),
		reason("b", "b", "shop-eu", ml), reason("a", "a", "shop", ml), reason("a", "a", "shop-eu", ml),
	})
	assert.Equal(t, exceptions[1:2], exceptions.Ending(noon))
	assert.False(t, exceptions[1].Ended(noon.Add(12*time.Hour-time.Second)), "a date holds to the end of its day")
	assert.True(t, exceptions[1].Ended(noon.Add(12*time.Hour)))
	assert.EqualValues(t, 1536<<10, exceptions[2].Limit, "with no limit, etcd's")
}

func TestDoubtfulSettingsLoadWithAWarning(t *testing.T) {
	for text, want := range map[string]string{
		"":                                   "",
		"size: {limit: 1280Ki, warn: 768Ki}": "",
		"size: {limit: 1.8Mi, etcdLimit: 2Mi}\nnamespaces: {a: {mode: warn}}": "",
		"size: {limit: 2Mi}\nnamespaces: {a: {mode: warn}}": "size.limit is 2.00 MiB, " +
			"but etcd takes only 1.50 MiB",
		"namespaces: {a: {size: {limit: 500Ki}}}": "in namespace a, " +
			"size.warn is 768 KiB, above the size.limit of 500 KiB",
		"size: {etcdLimit: 8Mi}\nnamespaces: {a: {mode: warn}}": "the API server sends etcd no " +
			"more than 2.00 MiB",
		"size: {limit: 20Ki, warn: 10Ki}": "refuses most charts",
		"size: {warn: 768}":               "size.warn is 768 B",
		"budget: {bytes: 512}":            "budget.bytes is 512 B",
		"budget: {bytesPerSecond: 8}":     "budget.bytesPerSecond is 8 B",
		"budget: {maxDelay: 2ms}":         "next to nothing is deferred",
		"budget: {maxDelay: 1d}":          "budget.maxDelay is 1d",
		"budget: {action: reject, maxRefusals: 0}": "every write beyond a " +
			"budget passes",
		"totalBudget: {bytes: 16}": "totalBudget.bytes is 16 B",
		"totalBudget: {bytesPerSecond: 256}": "totalBudget.bytesPerSecond " +
			"is 256 B",
		"totalBudget: {bytesPerSecond: 256Mi}": "more than etcd's quota",
		"exempt: {namespaces: ['*']}":          "covers every write",
		"size: {exceptions: [{name: a, until: 2030-01-19, reason: r}]}": "the size exception for name a " +
			"ended at 2030-01-19T23:59:59Z",
		"size: {exceptions: [{name: a, limit: 2Mi, until: 2031-01-01, reason: r}]}": "for name a is 2.00 MiB, " +
			"but etcd takes only",
	} {
		if got := parse(t, text).Warnings(noon); want == "" {
			assert.Empty(t, got, text)
		} else if assert.Len(t, got, 1, text) {
			assert.Contains(t, got[0], want)
		}
	}
	assert.EqualValues(t, APIServerLimit,
		parse(t, "size: {etcdLimit: 8Mi}\nnamespaces: {a: {mode: warn}}").Namespaces["a"].EtcdLimit)
}

func TestAConfigIsFoundInEachForm(t *testing.T) {
	const configMap = `{"kind": "ConfigMap", "data": {"config.yaml": "mode: warn"}}`
	for text, want := range map[string]Form{
		"mode: warn": Plain,
		"replicas: 2\nmode: warn\nimage: {tag: v1}": ChartValues,
		"USER-SUPPLIED VALUES:\nmode: warn":         ChartValues,
		configMap:                                   ConfigMap,
		"kind: Service\n---\n" + configMap:          ConfigMap,
		"kind: List\nitems: [" + configMap + "]":    ConfigMap,
	} {
		got, form, err := ParseAnyForm("f", []byte(text), nil)
		require.NoError(t, err, text)
		assert.Equal(t, want, form, text)
		assert.Equal(t, Warn, got.Mode, text)
	}
	for text, want := range map[string]string{
		"replicas: 2\nsise: {limit: 1Mi}": `config f: line 2: unknown key "sise"`,
		"kind: Secret": "config f: none of its objects is a ConfigMap with the key " +
			"config.yaml",
		strings.Replace(configMap, "warn", "x", 1): `config f, in config.yaml: line 1: mode: "x"`,
	} {
		_, _, err := ParseAnyForm("f", []byte(text), nil)
		assert.ErrorContains(t, err, want)
	}
	_, err := Parse([]byte("replicas: 2"), nil)
	assert.Error(t, err, "the guard itself takes only a config")
}

func TestAConfigPastItsLimitsIsRefused(t *testing.T) {
	file := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(file, []byte("#"+strings.Repeat(" ", MaxBytes)), 0o600))
	_, err := Load(file, nil)
	assert.ErrorContains(t, err, "more than the limit of 1.00 MiB")

	_, err = Parse([]byte("exempt: {users: [&a "+strings.Repeat("x", 10_000)+strings.Repeat(", *a", 1000)+"]}"), nil)
	assert.ErrorContains(t, err, "aliases stand for more than the limit")
	assert.Equal(t, Warn, parse(t, "namespaces: {a: &lax {mode: warn}, b: *lax}").Namespaces["b"].Mode)
}
