package cause

import (
	"bytes"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// Writers wait while their write is read, so a larger spec is taken as one value, and a longer text is not searched for
// times.
const (
	maxSpec = 256 << 10
	maxText = 16 << 10
)

// change is what one write did to one path. In a list, that covers every entry that differs.
type change struct {
	path string
	// before and after are the values in the last of those entries, and from and to hashes of those in all.
	before, after []byte
	from, to      uint64
	found         bool
	growth        int
	// timestamp means that only times differ, and reordered that a list around the path only changed its order.
	timestamp, reordered bool
	// shape sums up all those entries, and with Order the first list bytes of path name the list.
	shape Shape
	list  int

	// returns is how many times in a row the field has now gone back to an earlier value, and undoes that another
	// writer had changed it last.
	returns uint8
	undoes  bool
}

// readChanges finds the values behind the paths that are needed, and reads nothing off their way.
func (w *Write) readChanges() {
	w.changes = make([]change, len(w.Paths))
	type values struct {
		before, after []byte
		changes       []*change
	}
	first := func(path string) string { return path[:strings.IndexAny(path+".", ".[")] }
	classed := w.Class == dedupe.Progress || w.Class == dedupe.Resample && w.Object.Kind != fleet.BundleDeployment
	byStart := map[string]values{}
	for i, path := range w.Paths {
		c, start := &w.changes[i], first(path)
		// The guard's most frequent writes are spared, since their class says enough.
		if c.path = path; classed && path != "status.resourceKey" {
			continue
		}
		before, after := w.Stored.Field(start), w.Incoming.Field(start)
		isFiles := w.Object.Kind == fleet.Bundle && strings.HasPrefix(path, "spec.resources")
		if isFiles || start == "spec" && max(len(before), len(after)) > maxSpec {
			c.noteWhole(before, after)
			continue
		}
		// The documents have an index of status, so it need not be scanned.
		rest, below := strings.CutPrefix(path, "status.")
		if was, is := w.Stored.Status(first(rest)), w.Incoming.Status(first(rest)); below && len(was)+len(is) > 0 {
			start, before, after = path[:len("status.")+len(first(rest))], was, is
		}
		byStart[start] = values{before, after, append(byStart[start].changes, c)}
	}
	for start, v := range byStart {
		w.descend(v.changes, len(start), v.before, v.after, 0)
	}
}

// descend is given the values at the first depth bytes of some paths. position stands for the list indexes on the way.
func (w *Write) descend(changes []*change, depth int, before, after []byte, position uint64) {
	if len(changes) == 0 || bytes.Equal(before, after) {
		return
	}
	isList := rawjson.IsArray(before) || rawjson.IsArray(after)
	if isList && len(before) == len(after) && hashUnordered(before) == hashUnordered(after) {
		w.note(changes, before, after, position, depth)
		return
	}
	here := slices.IndexFunc(changes, func(c *change) bool { return len(c.path) == depth })
	if here >= 0 {
		w.note(changes[here:here+1], before, after, position, 0)
		if len(changes) == 1 {
			return
		}
	}

	old := entries(before, nil)
	current := entries(after, old)
	if isList {
		inside := through(changes, depth, "[]")
		current, moved := inOrderOf(old, current, max(len(before), len(after)))
		for i := range min(len(old), len(current)) {
			w.descend(inside, depth+len("[]"), old[i].Value, current[i].Value, position*31+uint64(i)+1)
		}
		if moved {
			w.note(slices.DeleteFunc(inside, func(c *change) bool { return c.found }), before, after, position, depth)
		}
		return
	}
	field := func(key, before, after []byte) {
		if !bytes.Equal(before, after) {
			w.descend(through(changes, depth, "."+string(key)), depth+1+len(key), before, after, position)
		}
	}
	for _, entry := range old {
		field(entry.Key, entry.Value, rawjson.Find(current, entry.Key))
	}
	for _, entry := range current {
		if rawjson.Find(old, entry.Key) == nil {
			field(entry.Key, nil, entry.Value)
		}
	}
}

// through returns the changes whose path goes on with step.
func through(changes []*change, depth int, step string) (found []*change) {
	for _, c := range changes {
		if rest, ok := strings.CutPrefix(c.path[depth:], step); ok && (rest == "" || rest[0] == '.' || rest[0] == '[') {
			found = append(found, c)
		}
	}
	return found
}

func entries(value []byte, like []rawjson.Entry) []rawjson.Entry {
	found, _, _ := rawjson.AppendEntries(nil, value, like) // What is no container has none.
	return found
}

func hashUnordered(list []byte) (sum uint64) {
	for _, item := range rawjson.All(list) {
		sum += xxhash.Sum64(item)
	}
	return sum
}

// inOrderOf undoes a new order of a list whose entries are the same but for their digits, as conditions with new times
// are.
func inOrderOf(old, current []rawjson.Entry, size int) (_ []rawjson.Entry, moved bool) {
	if len(old) != len(current) || size > maxText {
		return current, false
	}
	rest, ordered := slices.Clone(current), make([]rawjson.Entry, len(old))
	for i, entry := range old {
		j := slices.IndexFunc(rest, func(other rawjson.Entry) bool { return equalButDigits(entry.Value, other.Value) })
		if j < 0 {
			return current, false
		}
		ordered[i], moved = rest[j], moved || j > 0
		rest = slices.Delete(rest, j, j+1)
	}
	return ordered, moved
}

// note adds two values to some changes. list is the length of the path of a list that only changed its order, or zero.
func (w *Write) note(changes []*change, before, after []byte, position uint64, list int) {
	from, to, reordered := xxhash.Sum64(before), xxhash.Sum64(after), list > 0
	for _, c := range changes {
		timestamp := !reordered && onlyTimesDiffer(c.path, before, after, w.Time)
		c.timestamp, c.reordered = timestamp && (c.timestamp || !c.found), reordered && (c.reordered || !c.found)
		c.from, c.to = c.from+from*(2*position+1), c.to+to*(2*position+1)
		c.before, c.after, c.found, c.growth = before, after, true, c.growth+len(after)-len(before)
		if reordered {
			c.shape, c.list = c.shape|Order, list
		} else if !fleet.IsOwn(w.Object.Kind) { // No rule is offered for Fleet's kinds, whose writers wait for this.
			c.shape |= shapeOf(c.path, before, after, w.Time)
		}
	}
}

// noteWhole knows each value by its length, and by the page in which the two first differ. That tells a value that
// comes back from a new one, and hashes no megabyte.
func (c *change) noteWhole(before, after []byte) {
	const page = 4 << 10
	start := rawjson.CommonPrefix(before, after) / page * page
	hash := func(value []byte) uint64 {
		return xxhash.Sum64(value[start:min(start+page, len(value))]) * uint64(2*len(value)+1)
	}
	c.before, c.after, c.from, c.to, c.found, c.growth = before, after, hash(before), hash(after), true,
		len(after)-len(before)
}
