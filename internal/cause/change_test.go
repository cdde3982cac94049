package cause

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
		w := Write{Stored: stored, Incoming: incoming}
		w.Result, w.Differences = dedupe.Diff(stored, incoming, dedupe.Whole, rules)
		w.readChanges()
		for _, c := range w.changes {
			if !c.hasValues || string(c.before) == string(c.after) && !strings.Contains(a+b, `""`) {
				t.Errorf("%s: found %v, %s and %s", c.path, c.hasValues, c.before, c.after)
			}
		}
	})
}

func TestValuesThatOnlyMovedAreToldFromThoseThatChanged(t *testing.T) {
	const (
		ready   = `{"type":"Ready","status":"True","at":"2026-01-01T00:00:01Z"}`
		later   = `{"type":"Ready","status":"True","at":"2026-01-01T00:00:02Z"}`
		stalled = `{"type":"Stalled","status":"False"}`
	)
	swapped := strings.NewReplacer("True", "False", "False", "True").Replace(ready + "," + stalled)
	for incoming, want := range map[string]map[string]ChangeType{
		stalled + "," + ready: {"l[].type": Order, "l[].status": Order, "l[].at": Order},
		stalled + "," + later: {"l[].type": Order, "l[].status": Order, "l[].at": Timestamp},
		later + "," + stalled: {"l[].at": Timestamp},
		swapped:               {"l[].status": OtherChange},
	} {
		rules, err := dedupe.NewRules(nil)
		require.NoError(t, err)
		a, errA := dedupe.Read([]byte(`{"l":[`+ready+","+stalled+`]}`), nil)
		b, errB := dedupe.Read([]byte(`{"l":[`+incoming+`]}`), nil)
		require.NoError(t, errors.Join(errA, errB))
		var w Write
		w.Result, w.Differences = dedupe.Diff(a, b, dedupe.Whole, rules)
		w.readChanges()
		got := map[string]ChangeType{}
		for _, c := range w.changes {
			got[c.path] = c.types
		}
		assert.Equal(t, want, got, incoming)
	}
}

func TestALargeValueIsKnownWhenItComesBack(t *testing.T) {
	text := func(middle string) []byte {
		return []byte(strings.Repeat("x", 100_000) + middle + strings.Repeat("y", 100_000))
	}
	v1, v2 := hashPair(text("v1"), text("v2"))
	from, to := hashPair(text("v2"), text("v1"))
	assert.Equal(t, []uint64{v2, v1}, []uint64{from, to})
	_, v3 := hashPair(text("v2"), text("v3"))
	assert.NotContains(t, []uint64{v1, v2}, v3)
}
