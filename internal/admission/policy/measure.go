package policy

import (
	"bytes"

	"github.com/cespare/xxhash/v2"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/admission/budget"
	"github.com/bundleguard/bundleguard/internal/admission/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/text/rawjson"
)

// keyOverhead is about what etcd's key adds to a put besides the object's names, less the resourceVersion, which is not
// stored: len("/registry/fleet.cattle.io/bundles//") - len(`"resourceVersion":"12345",`).
const keyOverhead = 35 - 26

// classify compares the write with what is stored, sizes the object that it would leave, and assumes that it will be stored.
func (d *Decision) classify(rules *fleet.Rules, settings config.Settings) {
	stored, incoming := d.Request.Stored, d.Request.Incoming
	d.rules = rules.For(d.Kind, stored, incoming)
	d.Result = dedupe.Classify(stored, incoming, d.scope(), d.rules)
	d.Size, d.OldSize, d.SizeLimit = int64(d.effective().Size()), int64(stored.Size()), settings.SizeLimit

	status := stored.Field("status")
	if d.scope() != dedupe.Main {
		status = incoming.Field("status")
	}
	const memberNames = len(`"status":,"managedFields":,`)
	rest := len(status) + len(incoming.Metadata("managedFields")) + memberNames
	d.Bytes = d.Size + int64(rest+keyOverhead+len(d.Object.Namespace)+len(d.Object.Name))

	if d.StoredBytes = 0; d.Class != dedupe.Identical || ownersDiffer(stored, incoming) {
		d.StoredBytes = d.Bytes
	}
}

// fingerprint works out Before and After, once.
func (d *Decision) fingerprint() {
	if d.After == 0 {
		d.Fingerprint(d.Request.Stored, d.Request.Incoming, d.scope(), d.rules)
	}
}

// count corrects the estimates for what etcd will not store after all.
func (e *Engine) count(d *Decision, write budget.Write, settings config.Settings) {
	refused := d.tooLargeForEtcd(settings)
	d.TooLarge = d.Rule == RuleEtcdLimit && (refused || d.Patch != nil)
	// Only in the large, budgeted kinds does one write too many show in the total.
	if refused || d.StoredBytes > 0 && d.Request.Stored != nil && d.Kind.Budget && !e.Ledger.CountBytes(write, d.CaughtUp) {
		d.StoredBytes, d.AvoidedBytes = 0, 0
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
