package admission

import (
	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// largestField returns the path of an object's largest field, and goes on into any that holds more than half of its
// parent.
func largestField(doc *dedupe.Document, status []byte) (path string, value []byte) {
	for key, field := range rawjson.All(doc.Text()) {
		if name := string(key); name != "status" && name != "metadata" && len(field) > len(value) {
			path, value = name, field
		}
	}
	for key, field := range map[string][]byte{"status": status, "metadata.annotations": doc.Metadata("annotations")} {
		if len(field) > len(value) {
			path, value = key, field
		}
	}
	const deepest = 8
	for key, depth := path, 0; rawjson.IsObject(value) && !fleet.HoldsValues("", key) && depth < deepest; depth++ {
		name, inner := largestMember(value)
		if 2*len(inner) <= len(value) {
			break
		}
		key, path, value = name, path+"."+name, inner
	}
	return path, value
}

func largestMember(object []byte) (name string, value []byte) {
	for key, member := range rawjson.All(object) {
		if len(member) > len(value) {
			name, value = string(key), member
		}
	}
	return name, value
}
