package dedupe

import (
	"bytes"
	"slices"

	"github.com/bundleguard/bundleguard/internal/rawjson"
)

func (d *differ) list(a, b []rawjson.Entry, at place) {
	if d.found.room > 0 && !d.path.closed && d.here.ReorderedList == "" && isReordered(a, b) {
		d.here.ReorderedList = string(d.path.text)
	}
	rule := at.rule()
	if len(rule.Key) > 0 {
		compared := d.listByKey(a, b, at)
		if compared {
			return
		}
	}
	switch {
	case len(a) != len(b):
		d.record(at.class)
	case rule.Unordered:
		d.listByContent(a, b, at)
	default:
		for i := range a {
			d.item(i, a[i].Value, b[i].Value, at)
		}
	}
}

// listByKey compares the entries that have the same key. It does nothing and returns false if a key repeats.
func (d *differ) listByKey(a, b []rawjson.Entry, at place) bool {
	rule := at.rule()
	keysA, positionsA := keysOf(a, rule.Key, nil, nil)
	keysB, positionsB := keysOf(b, rule.Key, a, keysA)
	if len(positionsA) != len(a) || len(positionsB) != len(b) {
		return false
	}

	outer, shared := d.entryKey, 0
	for i, key := range keysA {
		if j, ok := positionsB[key]; ok {
			shared++
			d.entryKey = key
			d.item(i, a[i].Value, b[j].Value, at)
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
		changedAtEnd := allIn(keysA[:shared], positionsB) || allIn(keysB[:shared], positionsA)
		d.shuffled = d.shuffled || 2*shared < len(a) || !changedAtEnd
	default:
		d.record(at.class)
	}
	return true
}

func allIn(keys []string, positions map[string]int) bool {
	return !slices.ContainsFunc(keys, func(key string) bool { _, ok := positions[key]; return !ok })
}

// keysOf returns each entry's key, and where each key stands. The key made of one field is that field's text. An
// entry whose text stands in a short list of known ones has the key that it has there.
func keysOf(
	entries []rawjson.Entry,
	fields []string,
	known []rawjson.Entry,
	knownKeys []string,
) ([]string, map[string]int) {
	keys := make([]string, len(entries))
	positions := make(map[string]int, len(entries))
	parts := make([][]byte, len(fields))
	notePart := func(name, rest []byte) (int, error) {
		length, err := rawjson.Skip(rest)
		if n := slices.Index(fields, string(name)); n >= 0 {
			parts[n], _ = rawjson.Text(rest[:length])
		}
		return length, err
	}
	var key []byte
	for i, entry := range entries {
		isSame := func(k rawjson.Entry) bool { return bytes.Equal(k.Value, entry.Value) }
		if j := slices.IndexFunc(known[:min(len(known), 16)], isSame); j >= 0 {
			keys[i], positions[knownKeys[j]] = knownKeys[j], i
			continue
		}
		clear(parts)
		_, _ = rawjson.Walk(entry.Value, notePart) // What is no object has no key.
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
	// Entries that stand unchanged in the same place need no pairing, and most do.
	var moved []int
	for i := range a {
		if !bytes.Equal(a[i].Value, b[i].Value) {
			moved = append(moved, i)
		}
	}

	// first leads from a hash to the first of b's entries that has it, and next from there to the following one. Both
	// count from one, so that zero ends the chain.
	first, next := make(map[uint64]int, len(moved)), make([]int, len(b)+1)
	for _, i := range slices.Backward(moved) {
		hash := d.hash(b[i].Value, at.item())
		first[hash], next[i+1] = i+1, first[hash]
	}
	partners := make([]int, len(moved))
	for n, i := range moved {
		hash := d.hash(a[i].Value, at.item())
		j := first[hash]
		if j == 0 {
			d.record(at.class)
			return
		}
		first[hash], partners[n] = next[j], j-1
	}

	if !slices.Equal(partners, moved) {
		d.record(Noise)
	}
	for n, i := range moved {
		d.item(i, a[i].Value, b[partners[n]].Value, at)
	}
}
