package cause

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/text/rawjson"
)

// Writers wait while their write is read, so a larger spec is taken as one value, and a longer text is not searched for times.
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
		descend(v.changes, len(start), v.before, v.after, 0)
	}
}

// descend is given the values at the first depth bytes of some paths. position stands for the list indexes on the way.
func descend(changes []*change, depth int, before, after []byte, position uint64) {
	if len(changes) == 0 || bytes.Equal(before, after) {
		return
	}
	isList := rawjson.IsArray(before) || rawjson.IsArray(after)
	if isList && len(before) == len(after) && hashUnordered(before) == hashUnordered(after) {
		note(changes, before, after, position, true)
		return
	}
	here := slices.IndexFunc(changes, func(c *change) bool { return len(c.path) == depth })
	if here >= 0 {
		if note(changes[here:here+1], before, after, position, false); len(changes) == 1 {
			return
		}
	}

	old := entries(before, nil)
	current := entries(after, old)
	if isList {
		inside := through(changes, depth, "[]")
		for i := range min(len(old), len(current)) {
			descend(inside, depth+len("[]"), old[i].Value, current[i].Value, position*31+uint64(i)+1)
		}
		return
	}
	field := func(key, before, after []byte) {
		if !bytes.Equal(before, after) {
			descend(through(changes, depth, "."+string(key)), depth+1+len(key), before, after, position)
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

func note(changes []*change, before, after []byte, position uint64, reordered bool) {
	from, to, timestamp := xxhash.Sum64(before), xxhash.Sum64(after), !reordered && onlyTimesDiffer(before, after)
	for _, c := range changes {
		c.timestamp, c.reordered = timestamp && (c.timestamp || !c.found), reordered && (c.reordered || !c.found)
		c.from, c.to = c.from+from*(2*position+1), c.to+to*(2*position+1)
		c.before, c.after, c.found, c.growth = before, after, true, c.growth+len(after)-len(before)
	}
}

// noteWhole knows each value by its length, and by the page in which the two first differ. That tells a value that comes back
// from a new one, and hashes no megabyte.
func (c *change) noteWhole(before, after []byte) {
	const page = 4 << 10
	start := rawjson.CommonPrefix(before, after) / page * page
	hash := func(value []byte) uint64 {
		return xxhash.Sum64(value[start:min(start+page, len(value))]) * uint64(2*len(value)+1)
	}
	c.before, c.after, c.from, c.to, c.found, c.growth = before, after, hash(before), hash(after), true, len(after)-len(before)
}

// times matches a time of day, with its date as RFC 3339 and Go print it, or a Unix time of this century.
var times = regexp.MustCompile(`(\d{4}-\d\d-\d\d[T ]|\b)\d\d:\d\d:\d\d[.\d]*([ +\d]*UTC m=\+[.\d]+)?|\b[12]\d{9}(\d{3})*\b`)

// onlyTimesDiffer also holds for a text that quotes a time, as leader election's annotation does.
func onlyTimesDiffer(before, after []byte) bool {
	isTime := func(value []byte) bool { return new(time.Time).UnmarshalJSON(value) == nil }
	return max(len(before), len(after)) <= maxText && equalButDigits(before, after) &&
		(isTime(before) && isTime(after) || bytes.Equal(times.ReplaceAll(before, nil), times.ReplaceAll(after, nil)))
}

// equalButDigits spares most values the regular expression.
func equalButDigits(a, b []byte) bool {
	for {
		same := rawjson.CommonPrefix(a, b)
		if a, b = skipDigits(a[same:]), skipDigits(b[same:]); len(a) == 0 || len(b) == 0 || a[0] != b[0] {
			return len(a)+len(b) == 0
		}
	}
}

func skipDigits(text []byte) []byte {
	for isNumber(text) || len(text) > 0 && text[0] == '.' {
		text = text[1:]
	}
	return text
}

func isNumber(value []byte) bool { return len(value) > 0 && '0' <= value[0] && value[0] <= '9' }
