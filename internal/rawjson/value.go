package rawjson

import (
	"bytes"
	"encoding/json"
	"unicode/utf8"
)

// IsObject reports whether value is an object.
func IsObject(value []byte) bool { return len(value) > 0 && value[0] == '{' }

// IsArray reports whether value is an array.
func IsArray(value []byte) bool { return len(value) > 0 && value[0] == '[' }

// IsString reports whether value is a string.
func IsString(value []byte) bool { return len(value) > 0 && value[0] == '"' }

// IsAbsent reports whether value is missing or null.
func IsAbsent(value []byte) bool { return len(value) == 0 || value[0] == 'n' }

// IsEmpty reports whether value is missing, null, "", {} or [].
func IsEmpty(value []byte) bool {
	if IsObject(value) || IsArray(value) {
		return skipSpace(value, 1) == len(value)-1
	}
	return IsAbsent(value) || string(value) == `""`
}

// Text returns what a string value says, as encoding/json reads it. The result may point into value.
func Text(value []byte) (text []byte, ok bool) {
	if len(value) < 2 || !IsString(value) {
		return nil, false
	}
	inner := value[1 : len(value)-1]
	for _, c := range inner {
		if c < ' ' || c == '\\' || c >= utf8.RuneSelf {
			return decode(value)
		}
	}
	return inner, true
}

func decode(value []byte) ([]byte, bool) {
	var text string
	err := json.Unmarshal(value, &text)
	return []byte(text), err == nil
}

// String is Text as a copy, and empty for anything but a string.
func String(value []byte) string {
	text, _ := Text(value)
	return string(text)
}

// SameText reports whether two string values say the same, however they are escaped.
func SameText(a, b []byte) bool {
	i := CommonPrefix(a, b)
	if i == len(a) || i == len(b) {
		return len(a) == len(b)
	}
	if standsForItself(a, i) && standsForItself(b, i) {
		return false
	}
	textA, okA := Text(a)
	textB, okB := Text(b)
	return okA && okB && bytes.Equal(textA, textB)
}

// CommonPrefix returns how many bytes two texts start with alike.
func CommonPrefix(a, b []byte) int {
	const block = 256
	n, i := min(len(a), len(b)), 0
	for i+block <= n && bytes.Equal(a[i:i+block], b[i:i+block]) {
		i += block
	}
	for i < n && a[i] == b[i] {
		i++
	}
	return i
}

// standsForItself reports whether value[i] is ASCII and certainly not part of an escape.
func standsForItself(value []byte, i int) bool {
	const longestEscape = len(`\u0000`)
	return value[i] < utf8.RuneSelf && bytes.IndexByte(value[max(0, i+1-longestEscape):i+1], '\\') < 0
}

// Name is String for an identifier that will be remembered, cut to 512 bytes so that no input can bloat a table.
// Kubernetes names have at most 253.
func Name(value []byte) string {
	text, _ := Text(value)
	return string(text[:min(len(text), 512)])
}
