package source

import (
	"cmp"
	"strings"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/cause"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// writerOf finds the manager behind a write: the one that now owns the changed fields. Among several, that is the one
// whose entry the API server has just stamped, or since stamps are whole seconds, the latest.
//
// No one owns a field that was removed, and an update that only removes is not stamped, so its writer stays unknown.
func writerOf(before, after *dedupe.Document, subresource string, paths []string) string {
	manager := cause.UnknownWriter
	type claim struct {
		stamped, owned int
		time           string
	}
	field := func(entry []byte, key string) string { return rawjson.String(rawjson.Get(entry, key)) }
	stamp := func(entry []byte) [3]string {
		return [...]string{field(entry, "manager"), field(entry, "subresource"), field(entry, "time")}
	}
	earlier := map[[3]string]bool{}
	for _, entry := range rawjson.All(before.Metadata("managedFields")) {
		earlier[stamp(entry)] = true
	}

	var best claim
	for _, entry := range rawjson.All(after.Metadata("managedFields")) {
		c := claim{time: field(entry, "time")}
		if !earlier[stamp(entry)] {
			c.stamped = 1
		}
		for _, path := range paths {
			if owns(rawjson.Get(entry, "fieldsV1"), path) {
				c.owned++
			}
		}
		if c.owned == 0 && (c.stamped == 0 || field(entry, "subresource") != subresource) {
			continue
		}
		if cmp.Or(cmp.Compare(c.stamped, best.stamped), cmp.Compare(min(1, c.owned), min(1, best.owned)),
			strings.Compare(c.time, best.time), cmp.Compare(c.owned, best.owned)) > 0 {
			manager, best = field(entry, "manager"), c
		}
	}
	return manager
}

// owns reports whether a set of fields holds the path, as far as its first list. A key can hold dots, so the set's keys
// are tried against the path and not the other way round.
func owns(fields []byte, path string) bool {
	for key, below := range rawjson.All(fields) {
		name, isField := strings.CutPrefix(string(key), "f:")
		rest, matches := strings.CutPrefix(path, name)
		if isField && matches && (rest == "" || rest[0] == '[' || rest[0] == '.' && owns(below, rest[1:])) {
			return true
		}
	}
	return false
}
