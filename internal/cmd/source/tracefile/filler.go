package tracefile

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	mathrand "math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/internal/fleet"
)

// filler replaces values with random text of the same size, the same for equal values. Its salt is never written, so a
// guess at a value cannot be checked against a trace.
type filler struct {
	salt string
	// short maps each short value to its filler, and taken holds the fillers in use. They keep two short values from
	// getting the same filler, which chance alone would often give them.
	short map[string]string
	taken map[string]bool
}

func newFiller() *filler {
	return &filler{salt: rand.Text(), short: map[string]string{}, taken: map[string]bool{}}
}

const (
	letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	// digits leaves out zero, because a JSON number may not start with one.
	digits = "123456789"
)

func (f *filler) fill(value string, size int, alphabet string) string {
	const shortSize, maxShort, attempts = 4, 1 << 16, 200
	key := alphabet[:1] + value
	if known, found := f.short[key]; found {
		return known
	}
	random, text := mathrand.New(mathrand.NewChaCha8(sha256.Sum256([]byte(f.salt+key)))), make([]byte, size)
	for range attempts {
		for i := range text {
			text[i] = alphabet[random.IntN(len(alphabet))]
		}
		if !f.taken[string(text)] {
			break
		}
	}
	if size <= shortSize && len(f.short) < maxShort {
		f.short[key], f.taken[string(text)] = string(text), true
	}
	return string(text)
}

// text returns filler as long as the string's JSON encoding, escapes included.
func (f *filler) text(value string) string {
	encoded, _ := json.Marshal(value) // A string always encodes.
	return f.fill(value, len(encoded)-len(`""`), letters)
}

// filling is the filler at work on one object.
type filling struct {
	*filler
	kind    string
	quoters map[string]func([]byte) string
	// quotes maps the text that quotes an entry of a cut-off list to the text that quotes the filled entry, so that a
	// filled message still quotes its filled list.
	quotes map[string]string
}

func (f *filler) object(kind *fleet.Kind, text []byte) ([]byte, error) {
	if text == nil {
		return nil, nil
	}
	var object any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&object); err != nil {
		return nil, err
	}
	o := filling{f, kind.String(), kind.Quoters(), map[string]string{}}
	if len(o.quoters) > 0 {
		o.value(object, "", false) // This first pass collects quotes, since a message may come before its list.
	}
	return json.Marshal(o.value(object, "", false))
}

// value returns a filled copy. Where private is set, nothing is kept but the shape, not even keys.
func (o filling) value(value any, path string, private bool) any {
	switch value := value.(type) {
	case map[string]any:
		filled := make(map[string]any, len(value))
		for key, field := range value {
			if private {
				filled[o.text(key)] = o.value(field, path, true)
			} else {
				// managedFields repeat the keys below Helm values, and some values too.
				filled[key] = o.value(field, path+"."+key, key == "fieldsV1" || fleet.HoldsValues(o.kind, key))
			}
		}
		return filled
	case []any:
		filled := make([]any, len(value))
		for i, item := range value {
			filled[i] = o.value(item, path, private)
			if quote := o.quoters[path[strings.LastIndexByte(path, '.')+1:]]; quote != nil && !private {
				before, _ := json.Marshal(item) // Both came from JSON.
				after, _ := json.Marshal(filled[i])
				o.quotes[quote(before)] = quote(after)
			}
		}
		return filled
	case json.Number:
		if !private && (inStatus(path) || path == ".metadata.generation") {
			return value
		}
		return json.Number(o.fill(string(value), len(value), digits))
	case string:
		if private {
			return o.text(value)
		}
		return o.string(value, path)
	default:
		return value
	}
}

func inStatus(path string) bool { return strings.HasPrefix(path, ".status.") }

// keptPaths are the fields that are never filled: those that identify the object, its owners and its conditions, and
// the status of each condition.
var keptPaths = []string{
	".apiVersion", ".kind", ".metadata.name", ".metadata.generateName", ".metadata.namespace", ".metadata.uid",
	".metadata.ownerReferences.kind", ".metadata.ownerReferences.name", ".status.conditions.type",
	".status.conditions.status",
}

// string fills a string, unless a diagnosis needs it. It keeps keptPaths, times, kinds in status, Fleet's labels other
// than the commit, a Bundle's file names and a release's revision. It fills deployment IDs, and messages that may quote
// a list, part by part, so that equal parts stay equal.
func (o filling) string(value, path string) string {
	last := path[strings.LastIndexByte(path, '.')+1:]
	_, notTime := time.Parse(time.RFC3339, value)
	switch {
	case slices.Contains(keptPaths, path), notTime == nil, inStatus(path) && (last == "apiVersion" || last == "kind"):
		return value
	case strings.HasPrefix(path, ".metadata.labels."+fleet.Group+"/") && path != ".metadata.labels."+fleet.CommitLabel:
		return value
	case o.kind == fleet.Bundle && path == ".spec.resources.name":
		return value
	case strings.HasSuffix(last, "eploymentID"):
		return o.parts(value, ":")
	case path == ".status.release":
		revision := strings.TrimRight(value, "0123456789")
		if strings.HasSuffix(revision, ":") {
			return o.text(revision[:len(revision)-1]) + value[len(revision)-1:]
		}
	case last == "message" && len(o.quoters) > 0:
		return o.parts(value, "; ")
	}
	return o.text(value)
}

func (o filling) parts(value, separator string) string {
	parts := strings.Split(value, separator)
	for i, part := range parts {
		parts[i] = o.quotes[part]
		if parts[i] == "" {
			parts[i] = o.text(part)
		}
	}
	return strings.Join(parts, separator)
}
