package fleet

import (
	"slices"
	"strings"
)

// HoldsValues reports whether the keys below a field are as private as what they map to: Helm values anywhere in an
// object, and a Secret's data. kind is spelled by Kind.String.
func HoldsValues(kind, field string) bool {
	return slices.Contains(valueFields, field) || kind == "Secret" && (field == "data" || field == "stringData")
}

// Quoters returns, by the name of each cut-off list, what gives the words by which a message quotes an entry of it.
func (k *Kind) Quoters() map[string]func(entry []byte) string {
	quoters := map[string]func([]byte) string{}
	for _, field := range k.Fields {
		if path := field.Paths[0]; field.Rule.Render != nil {
			quoters[path[strings.LastIndexByte(path, '.')+1:]] = field.Rule.Render
		}
	}
	return quoters
}
