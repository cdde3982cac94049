package dedupe

import "bytes"

// Restore returns the JSON Patch that gives incoming the stored status and managedFields, whole, and touches nothing
// else. The API server skips a status write only if both are as stored. The patch is nil if they already are.
func Restore(stored, incoming *Document) []byte {
	patch := appendRestore(nil, "/status", stored.Field(statusKey), incoming.Field(statusKey))
	patch = appendRestore(patch, "/metadata/managedFields", stored.Metadata(managedFieldsKey), incoming.Metadata(managedFieldsKey))
	if patch == nil {
		return nil
	}
	patch[0] = '['
	return append(patch, ']')
}

// appendRestore appends one operation, after a comma.
func appendRestore(patch []byte, pointer string, stored, incoming []byte) []byte {
	switch {
	case bytes.Equal(stored, incoming):
		return patch
	case stored == nil:
		return append(patch, `,{"op":"remove","path":"`+pointer+`"}`...)
	default:
		// Unlike replace, add also works when the incoming object lacks the field.
		patch = append(patch, `,{"op":"add","path":"`+pointer+`","value":`...)
		return append(append(patch, stored...), '}')
	}
}
