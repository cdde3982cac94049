package rawjson

import (
	"bytes"
	"fmt"
	"slices"
	"sort"
)

// MaxEntries bounds the slice that AppendEntries fills, to 65,536 x 48 bytes = 3 MiB. The longest list that fits in
// etcd, a Bundle's resourceKey, has about 20,000 entries.
const MaxEntries = 1 << 16

// ErrTooWide reports more than MaxEntries entries.
var ErrTooWide = fmt.Errorf("JSON has more than %d entries in one place", MaxEntries)

// Entry is a member of an object, or with no key an item of an array. Both slices point into the text that was read.
type Entry struct {
	Key, Value []byte
}

// AppendEntries appends the entries of the object or array that data starts with, and returns the length of the whole.
// An object's come sorted by key, and of equal keys the last counts, as in encoding/json.
//
// like may hold the entries of a similar value. Text that repeats one of them is compared instead of scanned, which is
// some twenty times faster.
func AppendEntries(dst []Entry, data []byte, like []Entry) ([]Entry, int, error) {
	position := -1
	return AppendEntriesFunc(dst, data, func(key, rest []byte) (int, error) {
		position++
		if key == nil && position < len(like) {
			return SkipLike(rest, like[position].Value)
		}
		return SkipLike(rest, Find(like, key))
	})
}

// AppendEntriesFunc is AppendEntries for a caller that steps over the values itself.
func AppendEntriesFunc(dst []Entry, data []byte, skip Visitor) ([]Entry, int, error) {
	start := len(dst)
	length, err := Walk(data, func(key, rest []byte) (int, error) {
		if len(dst) >= MaxEntries {
			return 0, ErrTooWide
		}
		n, err := skip(key, rest)
		dst = append(dst, Entry{Key: key, Value: rest[:n]})
		return n, err
	})
	if err != nil {
		return dst[:start], 0, err
	}
	if data[0] == '{' {
		dst = dst[:start+len(sortKeepingLast(dst[start:]))]
	}
	return dst, length, nil
}

// SkipLike is Skip for data that may well start with the value known.
func SkipLike(data, known []byte) (int, error) {
	// A number has no end mark, so it could be the start of a longer one.
	if (IsObject(known) || IsArray(known) || IsString(known)) && bytes.HasPrefix(data, known) {
		return len(known), nil
	}
	return Skip(data)
}

func sortKeepingLast(entries []Entry) []Entry {
	slices.SortStableFunc(entries, func(a, b Entry) int { return bytes.Compare(a.Key, b.Key) })
	kept := entries[:0]
	for i, entry := range entries {
		if i+1 == len(entries) || !bytes.Equal(entry.Key, entries[i+1].Key) {
			kept = append(kept, entry)
		}
	}
	return kept
}

// Find returns the value of key among an object's sorted entries, or nil.
func Find(entries []Entry, key []byte) []byte {
	if i, found := sort.Find(len(entries), func(i int) int { return bytes.Compare(key, entries[i].Key) }); found {
		return entries[i].Value
	}
	return nil
}

// Get follows keys down from the object in data, and returns the value there, or nil.
func Get(data []byte, keys ...string) []byte {
	for _, want := range keys {
		var found []byte
		for key, value := range All(data) {
			if key != nil && string(key) == want {
				found = value
			}
		}
		data = found
	}
	return data
}

// All yields each key and value of an object, or nil and each item of an array, in the order of the text. It is for
// text that Skip has accepted, and yields nothing for any other kind of value.
func All(data []byte) func(yield func(key, value []byte) bool) {
	return func(yield func(key, value []byte) bool) {
		_, _ = Walk(data, func(key, rest []byte) (int, error) {
			n, err := Skip(rest)
			if err == nil && !yield(key, rest[:n]) {
				err = errCutShort
			}
			return n, err
		})
	}
}
