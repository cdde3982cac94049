package fleet

import (
	"bytes"
	"strings"
)

// HoldsValues reports whether the keys below a field are as private as what they map to: Helm values anywhere in an
// object, and a Secret's data. kind is spelled by Kind.String.
func HoldsValues(kind, field string) bool {
	return holdsHelmValues([]byte(field)) || kind == "Secret" && (field == "data" || field == "stringData")
}

// holdsHelmValues goes by a field's name, since every tool that wraps Helm has its own: Fleet's templateValues,
// Rancher's chartValues and answers, k3s's set, Argo CD's valuesObject, Kustomize's valuesInline, and many that end in
// Overrides. A name that ends in From, as valuesFrom does, only refers to another object.
func holdsHelmValues(field []byte) bool {
	switch string(field) {
	case "set", "answers":
		return true
	}
	for _, word := range [...]string{"values", "Values", "overrides", "Overrides"} {
		if bytes.Contains(field, []byte(word)) {
			return !bytes.HasSuffix(field, []byte("From"))
		}
	}
	return false
}

// Quoters returns a function for each cut-off list, by the list's name. It gives the words by which a message quotes an
// entry of that list.
func (k *Kind) Quoters() map[string]func(entry []byte) string {
	quoters := map[string]func([]byte) string{}
	for _, field := range k.Fields {
		if path := field.Paths[0]; field.Rule.Render != nil {
			quoters[path[strings.LastIndexByte(path, '.')+1:]] = field.Rule.Render
		}
	}
	return quoters
}
