package dedupe

import (
	"bytes"
	"encoding/json"
	"strings"
)

// Restore is Undo for a write to the status subresource.
func Restore(stored, incoming *Document) []byte { return Undo(stored, incoming, Status) }

// Undo returns the JSON Patch that gives incoming the stored value of all that differs within scope, and the stored
// managedFields: the API server skips a write only if those are as stored too. The patch is nil if nothing differs.
//
// It puts back whole top-level fields and whole fields of metadata, so it suits a write that Classify has found to say
// nothing.
func Undo(stored, incoming *Document, scope Scope) []byte {
	var patch []byte
	restore := func(parent string) func(key, a, b []byte) {
		return func(key, a, b []byte) { patch = appendRestore(patch, parent+pointerEscapes.Replace(string(key)), a, b) }
	}
	if scope != Main {
		restore("/")([]byte(statusKey), stored.Field(statusKey), incoming.Field(statusKey))
	}
	if scope != Status {
		pairFields(stored.fields, incoming.fields, except(restore("/"), statusKey, metadataKey))
		a, _ := stored.entriesOf(stored.Field(metadataKey))
		b, _ := incoming.entriesOf(incoming.Field(metadataKey))
		pairFields(a, b, except(restore("/metadata/"), bookkeeping[:]...))
	}
	restore("/metadata/")([]byte(managedFieldsKey), stored.Metadata(managedFieldsKey),
		incoming.Metadata(managedFieldsKey))
	if patch == nil {
		return nil
	}
	patch[0] = '['
	return append(patch, ']')
}

// pointerEscapes turn a key into a step of a JSON Pointer.
var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// appendRestore appends one operation, after a comma.
func appendRestore(patch []byte, pointer string, stored, incoming []byte) []byte {
	if bytes.Equal(stored, incoming) {
		return patch
	}
	path, _ := json.Marshal(pointer) // A string always encodes.
	if stored == nil {
		return append(patch, `,{"op":"remove","path":`+string(path)+`}`...)
	}
	// Unlike replace, add also works when the incoming object lacks the field.
	patch = append(patch, `,{"op":"add","path":`+string(path)+`,"value":`...)
	return append(append(patch, stored...), '}')
}
