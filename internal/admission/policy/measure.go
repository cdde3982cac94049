package policy

import (
	"bytes"

	"github.com/cespare/xxhash/v2"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/text/rawjson"
)

// keyOverhead is about what etcd's key adds to a put besides the object's names, less the resourceVersion, which is not
// stored: len("/registry/fleet.cattle.io/bundles//") - len(`"resourceVersion":"12345",`).
const keyOverhead = 35 - 26

// measure sizes the object that the write would leave, and assumes that it will be stored.
func (d *Decision) measure(sizeLimit int64) {
	stored, incoming := d.Request.Stored, d.Request.Incoming
	d.Size, d.OldSize, d.SizeLimit = int64(d.effective().Size()), int64(stored.Size()), sizeLimit

	status := stored.Field("status")
	if d.scope() != dedupe.Main {
		status = incoming.Field("status")
	}
	const memberNames = len(`"status":,"managedFields":,`)
	rest := len(status) + len(incoming.Metadata("managedFields")) + memberNames
	d.Bytes = d.Size + int64(rest+keyOverhead+len(d.Object.Namespace)+len(d.Object.Name))

	if d.Class != dedupe.Identical || ownersDiffer(stored, incoming) {
		d.StoredBytes = d.Bytes
	}
}

// ownersDiffer reports whether managedFields differ in more than their times, as when a new manager applies the values
// that are already there. The API server stores that, although nothing else changed.
func ownersDiffer(stored, incoming *dedupe.Document) bool {
	a, b := stored.Metadata("managedFields"), incoming.Metadata("managedFields")
	return !bytes.Equal(a, b) && hashOwners(a) != hashOwners(b)
}

// hashOwners sums the hashes of all that the entries say besides their times, which also decide their order.
func hashOwners(managedFields []byte) (sum uint64) {
	for _, entry := range rawjson.All(managedFields) {
		for key, value := range rawjson.All(entry) {
			if string(key) != "time" {
				sum += xxhash.Sum64(value)
			}
		}
	}
	return sum
}
