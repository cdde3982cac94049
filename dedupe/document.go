package dedupe

import (
	"errors"

	"github.com/bundleguard/bundleguard/internal/rawjson"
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
			return index(&doc.metadata, rest, like.metadata)
		case specKey:
			return index(&doc.spec, rest, like.spec)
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
func index(into *[]rawjson.Entry, data []byte, like []rawjson.Entry) (length int, err error) {
	if *into = nil; !rawjson.IsObject(data) {
		return rawjson.Skip(data)
	}
	*into, length, err = rawjson.AppendEntries(make([]rawjson.Entry, 0, 12), data, like)
	return length, err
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
