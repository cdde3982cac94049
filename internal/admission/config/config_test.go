package config

import (
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/bundleguard/bundleguard/internal/admission/budget"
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
noop: {action: reject}
size: {limit: 1.25Mi, warn: 5e5}
budget: {samples: 0, sampleEvery: 90s, bytes: 1M, bytesPerSecond: 1024, maxRefusals: 3, action: reject, maxDelay: 30s, flaps: 0}
totalBudget: {bytes: 2M, bytesPerSecond: 2k}`).Settings
	want := Settings{Warn, Reject, Reject, 1310720, 500000, 1536 << 10, budget.Limits{
		SampleEvery: 90 * time.Second, Bytes: 1e6, BytesPerSecond: 1024, MaxRefusals: 3,
		MaxDelay: 30 * time.Second, TotalBytes: 2e6, TotalBytesPerSecond: 2000,
	}}
	if got != want {
		t.Errorf("got %+v", got)
	}
}

func TestTheDocumentedDefaultsAreTheDefaults(t *testing.T) {
	page, err := os.ReadFile("../../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	_, rest, _ := strings.Cut(string(page), "```yaml\n")
	example, _, _ := strings.Cut(rest, "```")
	if got := parse(t, example).Settings; got != defaultSettings() {
		t.Errorf("the page's first example gives %+v", got)
	}
	for _, key := range slices.Concat(slices.Collect(maps.Keys(settingKeys)), slices.Collect(maps.Keys(listKeys))) {
		if !strings.Contains(string(page), "`"+key+"`") {
			t.Errorf("the page does not describe %s", key)
		}
	}
}

func TestFilesAsPeopleSaveThemReadLikeCleanOnes(t *testing.T) {
	const clean = "mode: warn\nsize:\n  limit: 1Mi\n"
	utf16le := "\xff\xfe"
	for _, unit := range utf16.Encode([]rune(clean)) {
		utf16le += string([]byte{byte(unit), byte(unit >> 8)})
	}
	for _, text := range []string{
		strings.ReplaceAll(clean, "\n", "\r\n"), "\ufeff" + clean, utf16le, "---\n" + clean + "---\n# end\n",
		"mode: warn\n---\nsize: {limit: '1Mi'}", `{"mode": "warn", "size": {"limit": 1048576}}`, clean + "exempt:\nnamespaces: {}\n",
	} {
		if got, want := parse(t, text).Settings, parse(t, clean).Settings; got != want || got.Mode != Warn {
			t.Errorf("%q gives %+v", text, got)
		}
	}
}

func TestErrorsNameTheKey(t *testing.T) {
	for text, want := range map[string]string{
		"mode: block":                          `line 1: mode: "block" is not one of [observe warn enforce]`,
		"\nsize:\n  limt: 1Mi":                 `line 3: unknown key "size.limt"; the keys here are limit, warn`,
		"size.limit: 1Mi":                      `line 1: unknown key "size.limit"; the keys here are budget, exempt, mode, namespaces, noise, noop, size, totalBudget`,
		"size: 1Mi":                            `line 1: size: takes the keys limit, warn`,
		"size: {limit: 1MB}":                   `line 1: size.limit: "1MB" is not a quantity such as 768Ki or 1.25Mi`,
		"size: {limit: 1m}":                    `line 1: size.limit: "1m" is in thousandths of a byte; write M or Mi for megabytes`,
		"size: {limit: 1.25}":                  `line 1: size.limit: "1.25" is a fraction of bytes; add a unit, such as Mi`,
		"size: {limit: -1Mi}":                  `line 1: size.limit: "-1Mi" is not between 1 byte and 4Gi`,
		"size: {limit: [1Mi]}":                 `line 1: size.limit: takes a single value`,
		"budget: {maxRefusals: 15}":            `line 1: budget.maxRefusals: "15" is not a whole number from 0 to 14`,
		"budget: {sampleEvery: 60}":            `line 1: budget.sampleEvery: "60" is not a duration of up to a day, such as 30s or 1m`,
		"mode: warn\n---\nmode: warn":          `line 3: mode: already set in line 1`,
		"- mode: warn":                         `line 1: a config takes the keys budget, exempt, mode, namespaces, noise, noop, size, totalBudget`,
		"exempt: {users: admin}":               `line 1: exempt.users: takes a list`,
		"exempt: {users: ['[']}":               `line 1: exempt.users: "[" is not a name, or a pattern such as team-*`,
		"exempt: {selectors: ['a b']}":         `line 1: exempt.selectors: "a b" is not a label selector such as team=shop,tier!=test`,
		"exempt: {selectors: ['']}":            `line 1: exempt.selectors: an empty selector would exempt everything; use mode: observe for that`,
		"namespaces: [a]":                      `line 1: namespaces: takes settings by namespace, such as fleet-local: {mode: warn}`,
		"namespaces: {A_: {}}":                 `line 1: namespaces: "A_" is not the name of a namespace`,
		"namespaces: {a: {mode: off}}":         `line 1: namespaces.a.mode: "off" is not one of [observe warn enforce]`,
		"namespaces: {a: {exempt: {}}}":        `line 1: unknown key "namespaces.a.exempt"; the keys here are budget, mode, noop, size`,
		"noise: {bundle: [spec.paused]}":       `line 1: noise.bundle: "spec.paused" is not a path under status, such as status.conditions[].message`,
		"noise: {bundle: [status.display]}":    `line 1: noise.bundle: status.display cannot be noise, because Fleet acts on status.display.state`,
		"noise: {bundle: [status.conditions]}": `line 1: noise.bundle: status.conditions cannot be noise, because Fleet acts on status.conditions[].type`,

		"noise: {bundleDeployment: [status.display.state]}": `line 1: noise.bundleDeployment: status.display.state cannot be noise, because Fleet acts on status.display`,
		"noise: {bundle: [status.conditions.message]}":      `line 1: noise.bundle: status.conditions.message can never match: the field is written status.conditions[].message`,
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
	exempt := parse(t, `exempt: {users: ["system:serviceaccount:ci:*"], groups: [admins], namespaces: [team-*], selectors: ["a=1,b"]}`).Exempt
	cover := func(user, group, namespace string, set labels.Set) bool {
		return exempt.Cover(user, []string{group}, fleet.Object{Namespace: "n", Workspace: namespace}, func() labels.Set { return set })
	}
	got := []bool{
		cover("system:serviceaccount:ci:job", "g", "n", nil), cover("u", "admins", "n", nil), cover("u", "g", "team-a", nil),
		cover("u", "g", "n", labels.Set{"a": "1", "b": ""}), cover("admins", "g", "steam-a", labels.Set{"a": "1"}),
	}
	if want := []bool{true, true, true, true, false}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
}
