package source

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/text/rawjson"
)

// unknownWriter stands for a write that managedFields do not account for.
const unknownWriter = "(unknown)"

// WriterOf finds the manager behind a write. The API server stamps the writer's entry, so one that changed is the best
// sign. But stamps are whole seconds, so among equals the owner of the changed fields wins, and then the latest.
func WriterOf(before, after *dedupe.Document, subresource string, paths []string) string {
	type claim struct {
		changed, owned int
		time           string
	}
	writer, best := unknownWriter, claim{}
	for _, entry := range rawjson.All(after.Metadata("managedFields")) {
		c := claim{time: rawjson.String(rawjson.Get(entry, "time"))}
		if !bytes.Contains(before.Metadata("managedFields"), entry) {
			c.changed = 1
		}
		for _, path := range paths {
			if owns(rawjson.Get(entry, "fieldsV1"), path) {
				c.owned++
			}
		}
		// An entry also changes when another writer takes a field from it, but then its stamp stays.
		if c.changed+c.owned == 0 || rawjson.String(rawjson.Get(entry, "subresource")) != subresource && c.owned == 0 {
			continue
		}
		if cmp.Or(cmp.Compare(min(1, c.owned), min(1, best.owned)), cmp.Compare(c.changed, best.changed),
			strings.Compare(c.time, best.time), cmp.Compare(c.owned, best.owned)) > 0 {
			writer, best = rawjson.String(rawjson.Get(entry, "manager")), c
		}
	}
	return writer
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
