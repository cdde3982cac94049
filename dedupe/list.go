package dedupe

import (
	"cmp"
	"slices"

	"github.com/bundleguard/bundleguard/internal/rawjson"
)

func (d *differ) list(a, b []rawjson.Entry, at place) {
	rule := at.rule()
	if len(rule.Key) > 0 && d.listByKey(a, b, at) {
		return
	}
	switch {
	case len(a) != len(b):
		d.record(at.class)
	case rule.Unordered:
		d.listByContent(a, b, at)
	default:
		for i := range a {
			d.item(a[i].Value, b[i].Value, at)
		}
	}
}

// listByKey compares the entries that have the same key. It does nothing and returns false if a key repeats.
func (d *differ) listByKey(a, b []rawjson.Entry, at place) bool {
	rule := at.rule()
	keysA, positionsA := keysOf(a, rule.Key)
	keysB, positionsB := keysOf(b, rule.Key)
	if len(positionsA) != len(a) || len(positionsB) != len(b) {
		return false
	}

	outer, shared := d.entryKey, 0
	for i, key := range keysA {
		if j, ok := positionsB[key]; ok {
			shared++
			d.entryKey = key
			d.item(a[i].Value, b[j].Value, at)
		}
	}
	d.entryKey = outer

	sameEntries := shared == len(a) && shared == len(b)
	switch {
	case slices.Equal(keysA, keysB):
	case sameEntries && rule.Unordered:
		d.record(Noise)
	case !sameEntries && len(a) == rule.SampleSize && len(b) == rule.SampleSize:
		d.record(min(Resample, at.class))
		d.collectQuotes(rule, a, b)
	default:
		d.record(at.class)
	}
	return true
}

// keysOf returns each entry's key, and where each key stands. The key made of one field is that field's text.
func keysOf(entries []rawjson.Entry, fields []string) ([]string, map[string]int) {
	keys := make([]string, len(entries))
	positions := make(map[string]int, len(entries))
	parts := make([][]byte, len(fields))
	var key []byte
	for i, entry := range entries {
		clear(parts)
		for name, value := range rawjson.All(entry.Value) {
			for n, field := range fields {
				if field == string(name) {
					parts[n], _ = rawjson.Text(value)
				}
			}
		}
		key = key[:0]
		for _, part := range parts {
			key = append(append(key, part...), 0)
		}
		keys[i] = string(key[:len(key)-1])
		positions[keys[i]] = i
	}
	return keys, positions
}

// listByContent compares two lists of one length as multisets. Hashes only pair the entries up; each pair is then
// compared in full.
func (d *differ) listByContent(a, b []rawjson.Entry, at place) {
	sortedA, sortedB := d.sortByHash(a, at), d.sortByHash(b, at)
	if !slices.EqualFunc(sortedA, sortedB, func(x, y hashedItem) bool { return x.hash == y.hash }) {
		d.record(at.class)
		return
	}
	if !slices.Equal(sortedA, sortedB) {
		d.record(Noise)
	}
	for i := range sortedA {
		d.item(a[sortedA[i].position].Value, b[sortedB[i].position].Value, at)
	}
}

type hashedItem struct {
	hash     uint64
	position int
}

func (d *differ) sortByHash(entries []rawjson.Entry, list place) []hashedItem {
	items := make([]hashedItem, len(entries))
	for i, entry := range entries {
		items[i] = hashedItem{hash: d.hash(entry.Value, list.item()), position: i}
	}
	slices.SortFunc(items, func(x, y hashedItem) int {
		return cmp.Or(cmp.Compare(x.hash, y.hash), cmp.Compare(x.position, y.position))
	})
	return items
}
