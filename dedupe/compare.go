package dedupe

import (
	"bytes"
	"slices"

	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// Scope is the part of an object that a request can change. The API server throws the rest of the request away.
type Scope uint8

const (
	// Main is everything but status: a write to the object itself.
	Main Scope = iota
	// Status is status alone: a write to the status subresource.
	Status
	// Whole is all of it: a write to an object whose kind has no status subresource.
	Whole
)

// Result is what Compare found.
type Result struct {
	// Class is the class of the strongest difference.
	Class Class
	// Paths are the fields that differ, strongest first and then by name, with [] for the entries of a list. Only the
	// strongest 32 are kept.
	Paths []string
	// Before and After name the stored state and the state that the write would leave. Before is zero for a create.
	Before, After Fingerprint
	// Shifted is set for a Resample in which each list kept at least half of its entries, and only gained, or only
	// lost, entries at its end. That is how the start of a sorted list moves, and a random sample seldom does.
	Shifted bool
}

// Compare classes a write within its scope, leaving out managedFields, resourceVersion and generation. For a create,
// stored is nil, and the write is a Change with no paths.
func Compare(stored, incoming *Document, scope Scope, rules *Rules) Result {
	result := Classify(stored, incoming, scope, rules)
	result.Fingerprint(stored, incoming, scope, rules)
	return result
}

// Classify is Compare without Before and After, which take a pass over the whole object.
func Classify(stored, incoming *Document, scope Scope, rules *Rules) Result {
	result, _ := classify(stored, incoming, scope, rules, 0)
	return result
}

// classify keeps up to so many differences.
func classify(stored, incoming *Document, scope Scope, rules *Rules, maxDifferences int) (Result, [][]Difference) {
	if stored == nil {
		return Result{Class: Change}, nil
	}
	d := newDiffer(stored, incoming, rules)
	defer d.release()
	d.found.room = maxDifferences
	if scope != Main {
		d.field([]byte(statusKey), stored.Field(statusKey), incoming.Field(statusKey), rules.top())
		d.settleMessages()
	}
	if scope != Status {
		compare := func(key, a, b []byte) { d.field(key, a, b, rules.top()) }
		pairFields(stored.fields, incoming.fields, except(compare, statusKey))
	}
	var result Result
	result.Class, result.Paths = d.found.summary()
	result.Shifted = result.Class == Resample && !d.shuffled
	if maxDifferences == 0 {
		return result, nil
	}
	return result, d.found.differences()
}

// pairFields visits each key of two objects' sorted entries, with nil for the side that lacks it.
func pairFields(a, b []rawjson.Entry, visit func(key, a, b []byte)) {
	for len(a) > 0 || len(b) > 0 {
		switch {
		case len(b) == 0 || len(a) > 0 && bytes.Compare(a[0].Key, b[0].Key) < 0:
			visit(a[0].Key, a[0].Value, nil)
			a = a[1:]
		case len(a) == 0 || !bytes.Equal(a[0].Key, b[0].Key):
			visit(b[0].Key, nil, b[0].Value)
			b = b[1:]
		default:
			visit(a[0].Key, a[0].Value, b[0].Value)
			a, b = a[1:], b[1:]
		}
	}
}

// except keeps some keys from a visitor of pairFields.
func except(visit func(key, a, b []byte), keys ...string) func(key, a, b []byte) {
	return func(key, a, b []byte) {
		if !slices.Contains(keys, string(key)) {
			visit(key, a, b)
		}
	}
}
