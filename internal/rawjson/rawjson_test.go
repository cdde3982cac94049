package rawjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"strings"
	"testing"
)

var seeds = []string{
	`{}`, `[]`, `null`, `true`, `""`, `-0.5e+10`, `01`, `1.`, `-`, `1e`, `tru`, `[1,]`, `{"a":1,}`, `{"a" 1}`, `{1:2}`,
	`[1 2]`, `[}`,
	` { "b" : [ 1 , { "c" : null } ] , "a" : "x" } `,
	`{"a":1,"a":2,"\u0061":3}`, `{"k\"ey":"v\\","\\":"\\\""}`, `{"":0}`, `{"a":"cut`, `{"a":"\`,
	`[9007199254740993,123456789012345678901234567890,1E400]`,
	"{\"\xff\":\"\xc3\x28\",\"\ufffd\":1}", `["\ud83d\ude00","\ud83d","😀"]`, "[\"a\nb\"]", `["\x"]`,
	strings.Repeat("[", 50) + strings.Repeat("]", 50),
}

// blankStrings empties every string, since their insides are the one thing that Skip does not check.
func blankStrings(data []byte) []byte {
	var out []byte
	inside := false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			inside = !inside
			out = append(out, c)
		case !inside:
			out = append(out, c)
		case c == '\\':
			i++
		}
	}
	return out
}

func FuzzScanAgreesWithEncodingJSON(f *testing.F) {
	for i, seed := range seeds {
		f.Add([]byte(seed), []byte(seeds[(i+1)%len(seeds)]))
		f.Add([]byte(seed), []byte(seed))
	}
	f.Add([]byte(`{"a":12}`), []byte(`{"a":1}`))
	f.Fuzz(func(t *testing.T, data, other []byte) {
		data, other = TrimSpace(data), TrimSpace(other)
		n, err := Skip(data)
		if errors.Is(err, ErrTooDeep) {
			return
		}
		if accepted, valid := err == nil && n == len(data), json.Valid(blankStrings(data)); accepted != valid {
			t.Fatalf("Skip accepts %q: %t, but encoding/json: %t", data, accepted, valid)
		}
		like, _, _ := AppendEntries(nil, other, nil)
		if json.Valid(data) && (IsObject(data) || IsArray(data)) {
			checkEntries(t, data, like)
		}
		checkText(t, data, other)
	})
}

func checkEntries(t *testing.T, data []byte, like []Entry) {
	entries, n, err := AppendEntries(nil, data, like)
	if errors.Is(err, ErrTooWide) {
		return
	}
	if err != nil || n != len(data) {
		t.Fatalf("AppendEntries(%q) read %d bytes: %v", data, n, err)
	}
	got, want := map[string]json.RawMessage{}, map[string]json.RawMessage{}
	if IsArray(data) {
		var items []json.RawMessage
		if err := json.Unmarshal(data, &items); err != nil || len(items) != len(entries) {
			t.Fatalf("%q has %d items, not %d: %v", data, len(items), len(entries), err)
		}
		for i, item := range items {
			if !bytes.Equal(item, entries[i].Value) {
				t.Fatalf("item %d of %q is %q", i, data, entries[i].Value)
			}
		}
		return
	}
	for _, entry := range entries {
		got[string(entry.Key)] = entry.Value
		if !bytes.Equal(Find(entries, entry.Key), entry.Value) ||
			!bytes.Equal(Get(data, string(entry.Key)), entry.Value) {
			t.Fatalf("%q: Find or Get disagrees about %q", data, entry.Key)
		}
	}
	same := func(a, b json.RawMessage) bool { return bytes.Equal(a, b) }
	if err := json.Unmarshal(data, &want); err != nil || len(entries) != len(want) || !maps.EqualFunc(got, want, same) {
		t.Fatalf("%q has the fields %q, not %q: %v", data, want, got, err)
	}
}

func checkText(t *testing.T, a, b []byte) {
	var wantA, wantB string
	if n, err := Skip(a); !IsString(a) || err != nil || n != len(a) {
		return
	}
	errA := json.Unmarshal(a, &wantA)
	if got, ok := Text(a); ok != (errA == nil) || string(got) != wantA {
		t.Fatalf("Text(%q) = %q, %t; encoding/json gives %q, %v", a, got, ok, wantA, errA)
	}
	if errA == nil && IsString(b) && json.Unmarshal(b, &wantB) == nil && SameText(a, b) != (wantA == wantB) {
		t.Fatalf("SameText(%q, %q) = %t", a, b, SameText(a, b))
	}
}

func TestSameTextSeesThroughEscapes(t *testing.T) {
	long := strings.Repeat("x", 1000)
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{`"<"`, `"\u003c"`, true},
		{`"\u003C"`, `"\u003c"`, true},
		{`"/"`, `"\/"`, true},
		{`"😀"`, `"\ud83d\ude00"`, true},
		{`"` + long + `\n"`, `"` + long + `\u000a"`, true},
		{`"` + long + `a"`, `"` + long + `b"`, false},
		{`"a"`, `"ab"`, false},
		{`"\n"`, `"\t"`, false},
	} {
		if got := SameText([]byte(c.a), []byte(c.b)); got != c.same {
			t.Errorf("SameText(%.40s, %.40s) = %t", c.a, c.b, got)
		}
	}
}

func TestDepthAndWidthAreBounded(t *testing.T) {
	nested := func(depth int) []byte { return []byte(strings.Repeat("[", depth) + strings.Repeat("]", depth)) }
	if _, err := Skip(nested(MaxDepth)); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	if _, err := Skip(nested(MaxDepth + 1)); !errors.Is(err, ErrTooDeep) {
		t.Errorf("past the limit: %v", err)
	}
	wide := []byte("[" + strings.Repeat("0,", MaxEntries) + "0]")
	if _, _, err := AppendEntries(nil, wide, nil); !errors.Is(err, ErrTooWide) {
		t.Errorf("a wide array: %v", err)
	}
}
