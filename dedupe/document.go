package dedupe

import (
	"bytes"
	"errors"

	"github.com/bundleguard/bundleguard/internal/text/rawjson"
)

const (
	statusKey        = "status"
	specKey          = "spec"
	metadataKey      = "metadata"
	managedFieldsKey = "managedFields"
)

// Document is an object's JSON, with an index of its top-level fields, metadata and spec. It points into the text that
// it was read from. A nil Document is an object that does not exist, and has no fields.
type Document struct {
	raw []byte
	// metadata and spec are nil unless that field is an object.
	fields, metadata, spec []rawjson.Entry
	bulk                   indexedList
}

// indexedList is a list in spec that takes up most of the object and differs from the other state's, as a Bundle's files
// do after a commit. Read has to scan it in full, and keeps its items so that Compare need not scan it again.
type indexedList struct {
	text  []byte
	items []rawjson.Entry
}

// is reports whether value is that very piece of the text.
func (l indexedList) is(value []byte) bool {
	return len(l.text) > 0 && len(value) == len(l.text) && &value[0] == &l.text[0]
}

// Read indexes the JSON object that data starts with. Other text may follow it.
//
// like may be nil, or another state of the same object: what the two share is then not scanned a second time.
func Read(data []byte, like *Document) (*Document, error) {
	if data = rawjson.TrimSpace(data); !rawjson.IsObject(data) {
		return nil, errors.New("not a JSON object")
	}
	if like == nil {
		like = &Document{}
	}
	doc := &Document{}
	fields, length, err := rawjson.AppendEntriesFunc(make([]rawjson.Entry, 0, 6), data, func(key, rest []byte) (int, error) {
		switch string(key) {
		case metadataKey:
			return index(&doc.metadata, rest, func(key, rest []byte) (int, error) {
				return rawjson.SkipLike(rest, rawjson.Find(like.metadata, key))
			})
		case specKey:
			return index(&doc.spec, rest, func(key, rest []byte) (int, error) {
				known := rawjson.Find(like.spec, key)
				if rawjson.IsArray(known) && 2*len(known) > like.Len() {
					return doc.skipBulk(rest, known)
				}
				return rawjson.SkipLike(rest, known)
			})
		default:
			return rawjson.SkipLike(rest, rawjson.Find(like.fields, key))
		}
	})
	if err != nil {
		return nil, err
	}
	doc.raw, doc.fields = data[:length], fields
	return doc, nil
}

// index notes an object's fields while stepping over it, which saves scanning a megabyte of spec again.
func index(into *[]rawjson.Entry, data []byte, skip rawjson.Visitor) (length int, err error) {
	if *into = nil; !rawjson.IsObject(data) {
		return rawjson.Skip(data)
	}
	*into, length, err = rawjson.AppendEntriesFunc(make([]rawjson.Entry, 0, 12), data, skip)
	return length, err
}

func (d *Document) skipBulk(data, known []byte) (int, error) {
	if bytes.HasPrefix(data, known) {
		return len(known), nil
	}
	items, length, err := rawjson.AppendEntries(nil, data, nil)
	if err != nil {
		return rawjson.Skip(data) // It may be sound JSON with no entries, or with too many to index.
	}
	d.bulk = indexedList{data[:length], items}
	return length, nil
}

// Len returns the length of the object's text.
func (d *Document) Len() int {
	if d == nil {
		return 0
	}
	return len(d.raw)
}

// Size returns Len without status and metadata.managedFields: the part that the object's author controls.
func (d *Document) Size() int {
	return d.Len() - memberLen(statusKey, d.Field(statusKey)) - memberLen(managedFieldsKey, d.Metadata(managedFieldsKey))
}

// Field returns the raw JSON of a top-level field, or nil.
func (d *Document) Field(name string) []byte {
	if d == nil {
		return nil
	}
	return rawjson.Find(d.fields, []byte(name))
}

// Metadata returns the raw JSON of a field of metadata, or nil.
func (d *Document) Metadata(name string) []byte {
	if d == nil {
		return nil
	}
	return rawjson.Find(d.metadata, []byte(name))
}

func memberLen(key string, value []byte) int {
	if value == nil {
		return 0
	}
	return len(`"":,`) + len(key) + len(value)
}
