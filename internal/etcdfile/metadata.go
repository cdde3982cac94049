package etcdfile

import (
	"bytes"

	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// Metadata returns the object's metadata without decoding the rest: as JSON, or else as a protobuf ObjectMeta. Both are
// empty for an object that cannot be read, and neither may be kept after the visit.
func (r Revision) Metadata() (asJSON, asProtobuf []byte) {
	if envelope, ok := bytes.CutPrefix(r.value, protobufPrefix); ok {
		// The envelope is a runtime.Unknown, and every object has its metadata first.
		const rawField, metadataField = 2, 1
		fields, _ := parseFields(envelope)
		fields, _ = parseFields(fields[rawField].bytes)
		return nil, fields[metadataField].bytes
	}
	// This loop stops at the metadata, whereas rawjson.Get would also scan the spec and the status.
	for key, value := range rawjson.All(r.value) {
		if string(key) == "metadata" {
			return value, nil
		}
	}
	return nil, nil
}
