package tracefile

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/bundleguard/bundleguard/internal/input"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

func decodeFirst(text []byte) (value any, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&value)
	return value, err
}

func FuzzValuesAgreeWithEncodingJSON(f *testing.F) {
	for _, seed := range []string{
		`"a":"<&>\\\"}","a":[1e999, {"b" : null}]} {}`, "\n  \"\\u0061\": \"\xff\"\r\n}", `"n":1 2}`, `"t":tr ue}`,
		`"cut":"sho`, `"a":"\<"}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, rest string) {
		text := "{" + rest
		want, wantErr := decodeFirst([]byte(text))
		cut, err := newValues(&input.File{Reader: strings.NewReader(text)}).next()
		if err != nil {
			// A brace at the start of a line is taken for the next record, after one that was cut short.
			if wantErr == nil && !strings.Contains(text, "\n{") &&
				strings.Count(text, "[")+strings.Count(text, "{") <= rawjson.MaxDepth {
				t.Fatalf("%q: %v", text, err)
			}
			return
		}
		// The inside of a string is checked later, when it is read, so both may still fail.
		if got, err := decodeFirst(cut); (err == nil) != (wantErr == nil) || !reflect.DeepEqual(got, want) {
			t.Fatalf("%q was cut to %q: %v, %v", text, cut, err, wantErr)
		}
	})
}
