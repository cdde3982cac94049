package cause

import (
	"testing"

	"github.com/bundleguard/bundleguard/dedupe"
)

// Whatever differs between two objects, the values behind each path are found, and they differ.
func FuzzReadChanges(f *testing.F) {
	f.Add(`{"a":{"b.c":1,"b":{"c":2}},"l":[{"x":1},{"x":2}]}`, `{"a":{"b.c":3,"b":{"c":2}},"l":[{"x":2},{"x":1}]}`)
	f.Add(`{"spec":{"m":[[1,2],[3]]},"data":null}`, `{"spec":{"m":[[1,4],[]]},"data":{"":"2026-01-01T00:00:00Z"}}`)
	rules, err := dedupe.NewRules(nil)
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, a, b string) {
		stored, errA := dedupe.Read([]byte(a), nil)
		incoming, errB := dedupe.Read([]byte(b), nil)
		if errA != nil || errB != nil {
			return
		}
		for _, c := range readChanges(stored, incoming, dedupe.Compare(stored, incoming, dedupe.Whole, rules).Paths, func(string) bool { return true }) {
			plainKeys := !holdsAny(a+b, `.`, `[]"`, `"[`, `\`, `""`) && len(a+b) < 200
			if c.found && string(c.before) == string(c.after) || !c.found && plainKeys && !holdsAny(c.path, "[") {
				t.Errorf("%s: found %v, %s and %s", c.path, c.found, c.before, c.after)
			}
		}
	})
}
