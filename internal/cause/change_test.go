package cause

import (
	"strings"
	"testing"

	"github.com/bundleguard/bundleguard/dedupe"
)

// Whatever differs between two objects, the values behind each path are found, and they differ.
func FuzzReadChanges(f *testing.F) {
	f.Add(`{"a":{"b.c":1,"b":{"c":2}},"l":[{"x":1},{"x":2}]}`, `{"a":{"b.c":3,"b":{"c":2}},"l":[{"x":2},{"x":1}]}`)
	f.Add(`{"spec":{"m":[[1,2],[3]]},"data":null}`, `{"spec":{"m":[[1,4],[]]},"data":{"":"2026-01-01T00:00:00Z"}}`)
	f.Add(`{"status":{"a":{"b":1},"l":[1,2],"c.d":1}}`, `{"status":{"a":{"b":2},"l":[2,1],"c.d":2,"e":null}}`)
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
		w := Write{Stored: stored, Incoming: incoming, Result: dedupe.Classify(stored, incoming, dedupe.Whole, rules)}
		w.readChanges()
		for _, c := range w.changes {
			plainKeys := !holdsAny(a+b, `.`, `[]"`, `"[`, `\`, `""`) && len(a+b) < 200
			if c.found && string(c.before) == string(c.after) || !c.found && plainKeys && !holdsAny(c.path, "[") {
				t.Errorf("%s: found %v, %s and %s", c.path, c.found, c.before, c.after)
			}
		}
	})
}

func TestAValueTakenWholeIsKnownWhenItComesBack(t *testing.T) {
	text := func(middle string) []byte {
		return []byte(strings.Repeat("x", 10_000) + middle + strings.Repeat("y", 10_000))
	}
	var there, back, on change
	there.noteWhole(text("v1"), text("v2"))
	back.noteWhole(text("v2"), text("v1"))
	on.noteWhole(text("v2"), text("v3"))
	if back.to != there.from || back.from != there.to || on.to == there.from || on.to == on.from {
		t.Errorf("there %x to %x, back %x to %x, on %x to %x", there.from, there.to, back.from, back.to, on.from, on.to)
	}
}
