package dedupe

import (
	"bytes"
	"errors"
	"slices"

	"github.com/bundleguard/bundleguard/internal/rawjson"
)

const (
	statusKey        = "status"
	specKey          = "spec"
	metadataKey      = "metadata"
	managedFieldsKey = "managedFields"
)

// Document is an object's JSON, with an index of its top-level fields, metadata, spec and status. It points into the
// text that it was read from. A nil Document is an object that does not exist, and has no fields.
type Document struct {
	raw    []byte
	fields []rawjson.Entry
	// indexed holds each of sections that is an object. Its last is a list in spec that takes up most of the object and
	// differs from the other state's, as a Bundle's files do after a commit.
	indexed [len(sections) + 1]container
}

var sections = [...]string{metadataKey, specKey, statusKey}

// bookkeeping are the fields of metadata that the API server keeps for itself.
var bookkeeping = [...]string{managedFieldsKey, "resourceVersion", "generation"}

// container is an object or a list that Read had to step through. Its entries are kept, so that Compare need not scan
// it again.
type container struct {
	text    []byte
	entries []rawjson.Entry
}

// Read indexes the JSON object that data starts with. Other text may follow it.
//
// like may be nil, or another state of the same object: what the two share is then not scanned a second time.
func Read(data []byte, like *Document) (*Document, error) {
	data = rawjson.TrimSpace(data)
	if !rawjson.IsObject(data) {
		return nil, errors.New("not a JSON object")
	}
	if like == nil {
		like = &Document{}
	}
	doc := &Document{}
	skipField := func(key, rest []byte) (int, error) {
		if i := slices.Index(sections[:], string(key)); i >= 0 {
			return doc.readSection(i, rest, like)
		}
		return rawjson.SkipLike(rest, rawjson.Find(like.fields, key))
	}
	fields, length, err := rawjson.AppendEntriesFunc(make([]rawjson.Entry, 0, 6), data, skipField)
	if err != nil {
		return nil, err
	}
	doc.raw, doc.fields = data[:length], fields
	return doc, nil
}

func (d *Document) readSection(i int, data []byte, like *Document) (int, error) {
	d.indexed[i] = container{}
	if !rawjson.IsObject(data) {
		return rawjson.Skip(data)
	}
	skipField := func(key, rest []byte) (int, error) {
		known := rawjson.Find(like.indexed[i].entries, key)
		if sections[i] == specKey && rawjson.IsArray(known) && 2*len(known) > like.Len() {
			return d.skipLargeList(rest, known)
		}
		return rawjson.SkipLike(rest, known)
	}
	entries, length, err := rawjson.AppendEntriesFunc(make([]rawjson.Entry, 0, 12), data, skipField)
	d.indexed[i] = container{data[:length], entries}
	return length, err
}

// skipLargeList indexes the list in spec that takes up most of the object, if it differs from the known one.
func (d *Document) skipLargeList(data, known []byte) (int, error) {
	if bytes.HasPrefix(data, known) {
		return len(known), nil
	}
	items, length, err := rawjson.AppendEntries(nil, data, nil)
	if err != nil {
		return rawjson.Skip(data) // It may be sound JSON with no entries, or with too many to index.
	}
	d.indexed[len(sections)] = container{data[:length], items}
	return length, nil
}

// entriesOf returns the index of a container that Read kept. value must be a slice of the document, not a copy.
func (d *Document) entriesOf(value []byte) (entries []rawjson.Entry, known bool) {
	for i := 0; d != nil && i < len(d.indexed); i++ {
		if c := &d.indexed[i]; len(value) > 0 && isSameSlice(c.text, value) {
			return c.entries, true
		}
	}
	return nil, false
}

// Len returns the length of the object's text.
func (d *Document) Len() int { return len(d.Text()) }

// Size returns Len without status and metadata.managedFields: the part that the object's author controls.
func (d *Document) Size() int {
	status, managedFields := d.Field(statusKey), d.Metadata(managedFieldsKey)
	return d.Len() - memberLen(statusKey, status) - memberLen(managedFieldsKey, managedFields)
}

// Field returns the raw JSON of a top-level field, or nil.
func (d *Document) Field(name string) []byte {
	if d == nil {
		return nil
	}
	return rawjson.Find(d.fields, []byte(name))
}

// Text returns the object's JSON.
func (d *Document) Text() []byte {
	if d == nil {
		return nil
	}
	return d.raw
}

// Metadata returns the raw JSON of a field of metadata, or nil.
func (d *Document) Metadata(name string) []byte { return d.member(metadataKey, name) }

// Status returns the raw JSON of a field of status, or nil.
func (d *Document) Status(name string) []byte { return d.member(statusKey, name) }

func (d *Document) member(section, name string) []byte {
	if d == nil {
		return nil
	}
	return rawjson.Find(d.indexed[slices.Index(sections[:], section)].entries, []byte(name))
}

func memberLen(key string, value []byte) int {
	if value == nil {
		return 0
	}
	return len(`"":,`) + len(key) + len(value)
}
