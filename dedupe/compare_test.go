package dedupe_test

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// testRules know nothing of Fleet, as the package does not.
var testRules = func() *dedupe.Rules {
	rules, err := dedupe.NewRules([]dedupe.Rule{
		{Path: "status.seen", Class: dedupe.Noise},
		{Path: "status.done", Class: dedupe.Progress},
		{Path: "status.tags", Class: dedupe.Detail, Unordered: true},
		{Path: "status.tags[].at", Class: dedupe.Noise},
		{Path: "status.checks", Class: dedupe.Change, Unordered: true, Key: []string{"id"}},
		{Path: "status.checks[].text", Class: dedupe.Detail, QuotesSamplesIn: "main"},
		{
			Path:       "status.picks",
			Class:      dedupe.Detail,
			Unordered:  true,
			Key:        []string{"id"},
			SampleSize: 2,
			Render: func(entry []byte) string {
				return "saw " + rawjson.String(rawjson.Get(entry, "id"))
			},
		},
	}, "values")
	if err != nil {
		panic(err)
	}
	return rules
}()

func read(t testing.TB, stored, incoming string) (a, b *dedupe.Document) {
	t.Helper()
	b, err := dedupe.Read([]byte(incoming), nil)
	if err != nil {
		t.Fatalf("%s: %v", incoming, err)
	}
	a, err = dedupe.Read([]byte(stored), b)
	if err != nil {
		t.Fatalf("%s: %v", stored, err)
	}
	return a, b
}

type comparison struct {
	name, a, b string
	class      dedupe.Class
	paths      string
}

// check compares both ways round, since a class never depends on the direction.
func (c comparison) check(t *testing.T, scope dedupe.Scope, frame string) {
	t.Run(c.name, func(t *testing.T) {
		a, b := read(t, fmt.Sprintf(frame, c.a), fmt.Sprintf(frame, c.b))
		there, back := dedupe.Compare(a, b, scope, testRules), dedupe.Compare(b, a, scope, testRules)
		for _, got := range []dedupe.Result{there, back} {
			if got.Class != c.class || strings.Join(got.Paths, " ") != c.paths {
				t.Errorf("got %s %q, want %s %q", got.Class, got.Paths, c.class, c.paths)
			}
			if same := got.Before == got.After; same != (c.class <= dedupe.Noise) {
				t.Errorf("fingerprints %s and %s for %s", got.Before, got.After, c.class)
			}
		}
	})
}

func TestStatusWritesAreClassedByTheirStrongestDifference(t *testing.T) {
	picks := func(text string, ids ...string) string {
		return fmt.Sprintf(`"checks":[{"id":"main","text":%q}],"picks":[{"id":"%s"}]`, text,
			strings.Join(ids, `"},{"id":"`))
	}
	const text, both = "status.checks[].text", "status.checks[].text status.picks"
	for _, c := range []comparison{
		{"key order, space and escapes", `"x":"<","y":1`, ` "y" : 1, "\u0078":"\u003c"`, dedupe.Identical, ""},
		{"the last of duplicate keys counts", `"x":1,"x":2`, `"x":2`, dedupe.Identical, ""},
		{"a noise field", `"seen":1`, `"seen":{"at":2}`, dedupe.Noise, "status.seen"},
		{"empty against absent", `"tags":[]`, ``, dedupe.Noise, "status.tags"},
		{"null against empty", `"tags":[]`, `"tags":null`, dedupe.Noise, "status.tags"},
		{"empty in a field that no rule names", `"new":{}`, ``, dedupe.Change, "status.new"},
		{"zero is not empty", `"done":0`, ``, dedupe.Progress, "status.done"},
		{"integers beyond a float", `"n":9007199254740992`, `"n":9007199254740993`, dedupe.Change, "status.n"},
		{"order of a set", `"tags":["a","b"]`, `"tags":["b","a"]`, dedupe.Noise, "status.tags"},
		{"duplicates in a set count", `"tags":["a","a","b"]`, `"tags":["a","b","b"]`, dedupe.Detail, "status.tags"},
		{"noise inside a shuffled set", `"tags":[{"n":1,"at":1},{"n":2}]`, `"tags":[{"n":2},{"n":1,"at":2}]`,
			dedupe.Noise, "status.tags status.tags[].at"},
		{"order of any other list", `"l":[1,2]`, `"l":[2,1]`, dedupe.Change, "status.l[]"},
		{"order of a keyed set", `"checks":[{"id":"a"},{"id":"b"}]`, `"checks":[{"id":"b"},{"id":"a"}]`, dedupe.Noise,
			"status.checks"},
		{"an entry more", `"checks":[{"id":"a"}]`, `"checks":[{"id":"a"},{"id":"b"}]`, dedupe.Change, "status.checks"},
		{"a field named like the entries", `"checks":{"[]":{"text":"a"}}`, `"checks":{"[]":{"text":"b"}}`,
			dedupe.Change, "status.checks.[].text"},
		{"strongest first", `"done":1,"seen":1,"tags":[1]`, `"done":2,"seen":2,"tags":[2]`, dedupe.Progress,
			"status.done status.tags status.seen"},

		{"another sample", picks("x", "a", "b"), picks("x", "a", "c"), dedupe.Resample, "status.picks"},
		{"a message that quotes it", picks("n; saw a; saw b", "a", "b"), picks("n; saw c; saw d", "c", "d"),
			dedupe.Resample, both},
		{"a quote that holds the separator", picks("saw a; b", "a; b", "a"), picks("saw c", "c", "a"), dedupe.Resample,
			both},
		{"news beside the quotes", picks("saw a", "a", "b"), picks("failed; saw c", "c", "b"), dedupe.Detail, both},
		{"news inside a quote", picks("saw a", "a", "b"), picks("saw c fail", "c", "b"), dedupe.Detail, both},
		{"a quote less", picks("saw a; saw b", "a", "b"), picks("saw b", "c", "b"), dedupe.Detail, both},
		{"other quotes from the same sample", picks("saw a", "a", "b"), picks("saw b", "a", "b"), dedupe.Detail, text},
		{"a list that is not full", picks("x", "a"), picks("x", "b"), dedupe.Detail, "status.picks"},
		{"a list that is too long", picks("x", "a", "b", "c"), picks("x", "a", "b", "d"), dedupe.Detail,
			"status.picks"},
		{"a repeated key", picks("x", "a", "a"), picks("x", "a", "b"), dedupe.Detail, "status.picks"},
		{"a shared entry differs", `"picks":[{"id":"a","v":1},{"id":"b"}]`, `"picks":[{"id":"a","v":2},{"id":"c"}]`,
			dedupe.Detail, "status.picks[].v status.picks"},
		{
			"quotes in another entry's message",
			strings.Replace(picks("saw a", "a", "b"), "main", "side", 1),
			strings.Replace(picks("saw c", "c", "b"), "main", "side", 1),
			dedupe.Detail, both,
		},
	} {
		c.check(t, dedupe.Status, `{"status":{%s}}`)
	}
}

func TestOnlyWhatTheRequestCanChangeIsCompared(t *testing.T) {
	comparison{
		"spec in a status write",
		`"spec":1,"metadata":{"labels":{"a":"b"}}`,
		`"spec":2`,
		dedupe.Identical,
		"",
	}.check(t, dedupe.Status, `{%s}`)
	for _, c := range []comparison{
		{"status", `"status":{"n":1}`, `"status":{"n":2}`, dedupe.Identical, ""},
		{"bookkeeping", `"metadata":{"generation":1,"resourceVersion":"1"}`,
			`"metadata":{"generation":2,"managedFields":[{}]}`, dedupe.Identical, ""},
		{"key order in spec", `"spec":{"a":1,"b":2}`, `"spec":{"b":2,"a":1}`, dedupe.Identical, ""},
		{"a first label", `"metadata":{}`, `"metadata":{"labels":{"x.io/commit":"1"}}`, dedupe.Change,
			"metadata.labels.x.io/commit"},
		{"empty in spec", `"spec":{"a":{}}`, `"spec":{}`, dedupe.Change, "spec.a"},
		{"a spec of another type", `"spec":{}`, `"spec":[]`, dedupe.Change, "spec"},
		{"status rules do not reach spec", `"spec":{"status":{"seen":1}}`, `"spec":{"status":{"seen":2}}`,
			dedupe.Change, "spec.status.seen"},
		{"keys below an opaque field", `"spec":{"t":[{"values":{"hidden":1}}]}`,
			`"spec":{"t":[{"values":{"secret":{"b":2}}}]}`, dedupe.Change, "spec.t[].values"},
		{"an opaque field that appears", `"spec":{}`, `"spec":{"helm":{"values":{"secret":1}}}`, dedupe.Change,
			"spec.helm.values"},
	} {
		c.check(t, dedupe.Main, `{%s}`)
	}
}

func TestPathsAreBoundedAndKeepTheStrongest(t *testing.T) {
	var fields []string
	for i := range 100 {
		fields = append(fields, fmt.Sprintf(`"f%03d":1`, i))
	}
	a, b := read(t, `{"status":{}}`,
		`{"status":{"seen":{`+strings.Join(fields, ",")+`},"z":{"`+strings.Repeat("k", 5000)+`":1}}}`)
	got := dedupe.Compare(a, b, dedupe.Status, testRules)
	if got.Class != dedupe.Change || len(got.Paths) != 32 || got.Paths[0] != "status.z" {
		t.Errorf("got %s with %d paths, the first %.50q", got.Class, len(got.Paths), got.Paths[0])
	}
}

func TestWhatIsTooWideToReadIsAChange(t *testing.T) {
	wide := strings.Repeat("0,", rawjson.MaxEntries)
	a, b := read(t, `{"status":{"tags":[`+wide+`1,2]}}`, `{"status":{"tags":[`+wide+`2,1]}}`)
	if got := dedupe.Compare(a, b, dedupe.Status, testRules).Class; got != dedupe.Change {
		t.Errorf("got %s", got)
	}
}

func TestFingerprintsShowAFlap(t *testing.T) {
	a, b := read(t, `{"metadata":{"resourceVersion":"1"},"status":{"n":0,"seen":1}}`, `{"status":{"n":1}}`)
	there := dedupe.Compare(a, b, dedupe.Status, testRules)
	a, b = read(t, `{"metadata":{"resourceVersion":"2"},"status":{"n":1}}`, `{"status":{"n":0,"seen":3}}`)
	back := dedupe.Compare(a, b, dedupe.Status, testRules)
	if there.After != back.Before || back.After != there.Before || there.Before == there.After {
		t.Errorf("there %s to %s, back %s to %s", there.Before, there.After, back.Before, back.After)
	}
}

func TestACreateIsAChange(t *testing.T) {
	_, doc := read(t, `{}`, `{"spec":{"a":1}}`)
	got := dedupe.Compare(nil, doc, dedupe.Main, testRules)
	if got.Class != dedupe.Change || got.Before != 0 || got.After == 0 {
		t.Errorf("got %+v", got)
	}
}

func TestSizeLeavesOutStatusAndManagedFields(t *testing.T) {
	const bare = `{"metadata":{"name":"a"},"spec":{}}`
	_, doc := read(t, `{}`,
		`{"metadata":{"managedFields":[{"manager":"m"}],"name":"a"},"spec":{},"status":{"n":1}} and more`)
	if doc.Size() != len(bare) || doc.Len() != 86 {
		t.Errorf("size %d, length %d", doc.Size(), doc.Len())
	}
}

func TestAllocationsDoNotGrowWithAnUnchangedSpec(t *testing.T) {
	allocations := func(files int) float64 {
		spec := `{"spec":{"files":[` + strings.Join(slices.Repeat([]string{`{"text":"a\"b\n"}`}, files),
			",") + `]},"status":{"done":%d}}`
		stored, incoming := fmt.Appendf(nil, spec, 1), fmt.Appendf(nil, spec, 2)
		least := math.Inf(1) // The race detector empties pools at random.
		for range 20 {
			least = min(least, testing.AllocsPerRun(1, func() {
				b, _ := dedupe.Read(incoming, nil)
				a, _ := dedupe.Read(stored, b)
				dedupe.Compare(a, b, dedupe.Status, testRules)
			}))
		}
		return least
	}
	if few, many := allocations(1), allocations(20_000); many > few {
		t.Errorf("%v allocations for one file, %v for 20,000", few, many)
	}
}

func TestRulesNameFields(t *testing.T) {
	for _, rule := range []dedupe.Rule{
		{Path: "spec", Class: dedupe.Noise}, {Path: "status", Class: dedupe.Noise},
		{Path: "status.l[0]", Class: dedupe.Noise},
		{Path: "status..a", Class: dedupe.Noise}, {Path: "status.a"}, {Path: "status.a", Class: dedupe.Resample},
	} {
		if _, err := dedupe.NewRules([]dedupe.Rule{rule}); err == nil || !strings.Contains(err.Error(), rule.Path) {
			t.Errorf("%s as %s: %v", rule.Path, rule.Class, err)
		}
	}
}

func ExampleCompare() {
	rules, _ := dedupe.NewRules([]dedupe.Rule{{Path: "status.checkedAt", Class: dedupe.Noise}})
	incoming, _ := dedupe.Read([]byte(`{"status":{"checkedAt":"12:01","ready":true}}`), nil)
	stored, _ := dedupe.Read([]byte(`{"status":{"checkedAt":"12:00","ready":true}}`), incoming)

	result := dedupe.Compare(stored, incoming, dedupe.Status, rules)
	fmt.Println(result.Class, result.Paths)
	fmt.Printf("%s\n", dedupe.Restore(stored, incoming))
	// Output:
	// noise [status.checkedAt]
	// [{"op":"add","path":"/status","value":{"checkedAt":"12:00","ready":true}}]
}

func TestClassifyAndFingerprintAreTheTwoHalvesOfCompare(t *testing.T) {
	stored, incoming := read(t, `{"spec":1,"status":{"done":1}}`, `{"spec":1,"status":{"done":2}}`)
	whole, half := dedupe.Compare(stored, incoming, dedupe.Whole, testRules),
		dedupe.Classify(stored, incoming, dedupe.Whole, testRules)
	if half.Class != dedupe.Progress || half.Before != 0 || half.After != 0 {
		t.Errorf("Classify gives %+v", half)
	}
	// By now the rules know the stored status.
	half.Fingerprint(stored, incoming, dedupe.Whole, testRules)
	if !reflect.DeepEqual(half, whole) || whole.Before == whole.After {
		t.Errorf("got %+v, want %+v", half, whole)
	}
	if got := string(incoming.Status("done")); got != "2" || incoming.Status("other") != nil {
		t.Errorf("status.done is %q", got)
	}
}
