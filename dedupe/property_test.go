package dedupe_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"github.com/bundleguard/bundleguard/dedupe"
)

// decode is the reference: encoding/json, with numbers kept as text.
func decode(text []byte) (object map[string]any, ok bool) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return object, json.Valid(text) && decoder.Decode(&object) == nil && object != nil
}

func randomValue(rng *rand.Rand, depth int) string {
	scalars := []string{
		`null`,
		`true`,
		`0`,
		`9007199254740993`,
		`""`,
		`"a"`,
		`"b"`,
		`"main"`,
		`"saw a"`,
		`"\u003c/~\"\\"`,
		`"é😀"`,
	}
	if depth == 0 || rng.IntN(3) == 0 {
		return scalars[rng.IntN(len(scalars))]
	}
	if rng.IntN(2) == 0 {
		return randomObject(rng, depth, "id", "at", "text", "a/b~c")
	}
	items := make([]string, rng.IntN(3))
	for i := range items {
		items[i] = randomValue(rng, depth-1)
	}
	return "[" + strings.Join(items, ",") + "]"
}

func randomObject(rng *rand.Rand, depth int, keys ...string) string {
	var fields []string
	for _, i := range rng.Perm(len(keys))[:rng.IntN(len(keys)+1)] {
		fields = append(fields, fmt.Sprintf("%q:%s", keys[i], randomValue(rng, depth-1)))
	}
	return "{" + strings.Join(fields, ",") + "}"
}

// randomState is one state of one object: status and managedFields vary, and either may be missing.
func randomState(rng *rand.Rand) string {
	var status, managed string
	if rng.IntN(5) > 0 {
		status = `,"status":` + randomObject(rng, 4, "seen", "tags", "checks", "picks")
	}
	if rng.IntN(3) > 0 {
		managed = `,"managedFields":[` + randomObject(rng, 2, "manager", "time") + `]`
	}
	return `{"metadata":{"name":"a"` + managed + `},"spec":{"n":9007199254740993}` + status + `}`
}

// The patch is applied with the library that the API server uses.
func TestEveryPatchAppliesAndYieldsTheStoredObject(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		stored, incoming := randomState(rng), randomState(rng)
		patched := []byte(incoming)
		if text := dedupe.Restore(read(t, stored, incoming)); text != nil {
			patch, err := jsonpatch.DecodePatch(text)
			if err != nil {
				t.Fatalf("%s: %v", text, err)
			}
			patched, err = patch.Apply(patched)
			if err != nil {
				t.Fatalf("%s on %s: %v", text, incoming, err)
			}
		}
		got, ok := decode(patched)
		if want, _ := decode([]byte(stored)); !ok || !reflect.DeepEqual(got, want) {
			t.Fatalf("stored   %s\nincoming %s\npatched  %s", stored, incoming, patched)
		}
	}
}

func TestRandomStatesKeepTheInvariants(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	seen := map[dedupe.Class]int{}
	for range 20_000 {
		seen[checkInvariants(t, []byte(randomState(rng)), []byte(randomState(rng)))]++
	}
	for _, class := range []dedupe.Class{dedupe.Identical, dedupe.Noise, dedupe.Detail, dedupe.Change} {
		if seen[class] < 100 {
			t.Errorf("the generator gave only %d writes of class %s", seen[class], class)
		}
	}
}

// Reading one state like another skips text and keeps an index of the largest list, neither of which may show.
func TestAStateReadsTheSameWhateverItIsLike(t *testing.T) {
	rng := rand.New(rand.NewPCG(7, 8))
	shared := `"` + strings.Repeat("x", 200) + `"`
	state := func() string {
		files := "[" + shared + "," + randomValue(rng, 2) + "]"
		if rng.IntN(4) == 0 {
			files = randomValue(rng, 2)
		}
		return fmt.Sprintf(`{"spec":{"files":%s,"other":%s}}`, files, randomValue(rng, 1))
	}
	for range 5000 {
		stored, incoming := state(), state()
		alike, b := read(t, stored, incoming)
		alone, err := dedupe.Read([]byte(stored), nil)
		if err != nil {
			t.Fatal(err)
		}
		got, want := dedupe.Compare(alike, b, dedupe.Main, testRules), dedupe.Compare(alone, b, dedupe.Main, testRules)
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("stored   %s\nincoming %s\ngot %+v, want %+v", stored, incoming, got, want)
		}
	}
}

func FuzzCompareAgreesWithEncodingJSON(f *testing.F) {
	rng := rand.New(rand.NewPCG(5, 6))
	for range 20 {
		state := []byte(randomState(rng))
		f.Add(state, []byte(randomState(rng)))
		f.Add(state, state)
	}
	f.Add([]byte(`{"status":{"a":1,"\u0061":2},"spec":{"\u00e9":1e400}}`),
		[]byte(`{"spec":{"é":1e400},"status":{"a":2}}`))
	f.Add([]byte("{\"status\":{\"tags\":[\"\xff\",\"b\"]}}"), []byte(`{"status":{"tags":["b","\ufffd"]}}`))
	f.Add([]byte(`{"spec":{"a":["one file",{"b":1},2]}}`), []byte(`{"spec":{"a":["one file",{"b":2},2]}}`))
	f.Add([]byte(`{"spec":{"a":1},"spec":2,"metadata":{"generation":1}}`), []byte(`{"spec":2,"metadata":null}`))
	f.Add([]byte(`{"status":{"picks":[{"id":"a"},{"id":"b"}],"checks":[{"id":"main","text":"saw a"}]}}`),
		[]byte(`{"status":{"picks":[{"id":"c"},{"id":"b"}],"checks":[{"id":"main","text":"saw c"}]}}`))
	f.Fuzz(func(t *testing.T, stored, incoming []byte) { checkInvariants(t, stored, incoming) })
}

// checkInvariants returns the class of the status write.
func checkInvariants(t *testing.T, stored, incoming []byte) dedupe.Class {
	wantA, okA := decode(stored)
	wantB, okB := decode(incoming)
	b, errB := dedupe.Read(incoming, nil)
	a, errA := dedupe.Read(stored, b)
	// Past a depth of 32, text is compared in place of meaning.
	deep := slices.ContainsFunc([][]byte{stored, incoming}, func(text []byte) bool {
		return bytes.Count(text, []byte("{"))+bytes.Count(text, []byte("[")) >= 32 && depthOf(text) >= 32
	})
	if errA != nil || errB != nil {
		if okA && okB && !deep {
			t.Fatalf("cannot read %q and %q: %v, %v", stored, incoming, errA, errB)
		}
		return dedupe.Change
	}
	status, main := dedupe.Compare(a, b, dedupe.Status, testRules), dedupe.Compare(a, b, dedupe.Main, testRules)
	if !okA || !okB || deep {
		return status.Class
	}

	fail := func(what string) {
		t.Fatalf("%s\nstored   %s\nincoming %s\nstatus %+v\nmain %+v", what, stored, incoming, status, main)
	}
	if (status.Class == dedupe.Identical) != reflect.DeepEqual(only(wantA, "status"), only(wantB, "status")) {
		fail("encoding/json disagrees about status")
	}
	if !reflect.DeepEqual(without(wantA, "picks", "tags", "checks", "seen", "done"),
		without(wantB, "picks", "tags", "checks", "seen", "done")) &&
		status.Class != dedupe.Change {
		fail("a field that no rule names differs")
	}
	same := reflect.DeepEqual(mainPart(wantA), mainPart(wantB))
	if same != (main.Class == dedupe.Identical) || !same && main.Class != dedupe.Change {
		fail("encoding/json disagrees about the rest")
	}
	back := dedupe.Compare(b, a, dedupe.Status, testRules)
	if back.Class != status.Class {
		fail("the class depends on the direction")
	}
	statusOnly := func(doc *dedupe.Document) dedupe.Fingerprint {
		bare, _ := read(t, fmt.Sprintf(`{"status":%s}`, cmp.Or(string(doc.Field("status")), "null")), `{}`)
		return dedupe.Compare(bare, bare, dedupe.Status, testRules).Before
	}
	if status.Class <= dedupe.Noise && statusOnly(a) != statusOnly(b) {
		fail("noise changes the fingerprint")
	}
	return status.Class
}

func depthOf(text []byte) (deepest int) {
	decoder, depth := json.NewDecoder(bytes.NewReader(text)), 0
	decoder.UseNumber()
	for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
		switch token {
		case json.Delim('{'), json.Delim('['):
			depth++
		case json.Delim('}'), json.Delim(']'):
			depth--
		}
		deepest = max(deepest, depth)
	}
	return deepest
}

func only(object map[string]any, key string) map[string]any {
	part := maps.Clone(object)
	maps.DeleteFunc(part, func(other string, _ any) bool { return other != key })
	return part
}

// without returns status less the named fields.
func without(object map[string]any, named ...string) map[string]any {
	status, _ := object["status"].(map[string]any)
	rest := map[string]any{}
	maps.Copy(rest, status)
	maps.DeleteFunc(rest, func(key string, _ any) bool { return slices.Contains(named, key) })
	return rest
}

func mainPart(object map[string]any) map[string]any {
	part := maps.Clone(object)
	delete(part, "status")
	if metadata, ok := part["metadata"].(map[string]any); ok {
		metadata = maps.Clone(metadata)
		for _, key := range []string{"managedFields", "resourceVersion", "generation"} {
			delete(metadata, key)
		}
		part["metadata"] = metadata
	}
	return part
}
