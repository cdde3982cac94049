package manifest

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/bundleguard/bundleguard/internal/input"
)

// Whatever an object holds, cutting the file into documents must neither split nor alter it.
func FuzzReadAgreesWithEncodingJSON(f *testing.F) {
	for _, seed := range []string{`{"a":1,"\u0061":[9007199254740993]}`, "\"\\n---\\napiVersion: " +
		"v1\xff\"", "[\r\n1,\n-1\n]", "1}\n---\n{"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, spec string) {
		text := `{"apiVersion":"v1","kind":"A","spec":` + spec + "}"
		objects, err := Read(&input.File{Reader: strings.NewReader(text + "\n---\n" + text)})
		var want map[string]any
		if !json.Valid([]byte(spec)) || utiljson.Unmarshal([]byte(text), &want) != nil {
			return
		}
		if err != nil || len(objects) != 2 || !reflect.DeepEqual(objects[0].Object, want) ||
			!reflect.DeepEqual(objects[1].Object, want) {
			t.Fatalf("%q gave %v, %v", text, objects, err)
		}
	})
}
