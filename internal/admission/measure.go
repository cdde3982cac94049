package admission

import (
	"bytes"
	"encoding/json"

	"github.com/cespare/xxhash/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// keyOverhead is about what etcd's key adds to a put besides the object's names, less the resourceVersion, which is not
// stored: len("/registry/fleet.cattle.io/bundles//") - len(`"resourceVersion":"12345",`).
const keyOverhead = 35 - 26

// classify compares the write with what is stored, sizes the object that it would leave, and assumes that it will be
// stored.
func (w *write) classify() {
	stored, incoming := w.Request.Stored, w.Request.Incoming
	w.rules = w.Kind.Rules(stored, incoming)
	w.Result, w.Differences = dedupe.Diff(stored, incoming, w.scope, w.rules)
	w.Size, w.OldSize, w.SizeLimit = int64(w.effective().Size()), int64(stored.Size()), w.settings.SizeLimit
	w.EtcdLimit = w.settings.EtcdLimit

	const memberNames = len(`"status":,"managedFields":,`)
	rest := len(w.status()) + len(incoming.Metadata("managedFields")) + memberNames
	w.Bytes = w.Size + int64(rest+keyOverhead+len(w.Object.Namespace)+len(w.Object.Name))
	if w.Kind.Declared {
		w.Size, w.OldSize = w.Size+int64(len(w.status())), w.OldSize+int64(len(stored.Field("status")))
	}
	if w.isConfigMap() {
		w.sizeConfigMap()
	}

	w.StoredBytes = w.Bytes
	if w.Class == dedupe.Identical && !ownersDiffer(stored, incoming) {
		w.StoredBytes = 0
	}
}

// isConfigMap reports the one kind of Kubernetes' own that can be declared.
func (w *write) isConfigMap() bool { return w.Kind.Declared && w.Kind.Group == corev1.GroupName }

// sizeConfigMap replaces the sizes by those of protobuf. etcd stores only custom resources as JSON, in which a
// character such as < takes six bytes.
func (w *write) sizeConfigMap() {
	var stored, incoming corev1.ConfigMap
	if err := json.Unmarshal(w.Request.Incoming.Text(), &incoming); err != nil {
		return // The API server sends no such ConfigMap, and the size of its JSON is the best guess.
	}
	const keyAndEnvelope = 48
	w.Bytes = int64(incoming.Size() + keyAndEnvelope + len(w.Object.Namespace) + len(w.Object.Name))
	incoming.ManagedFields = nil
	w.Size = int64(incoming.Size())
	// A create has no stored text.
	if err := json.Unmarshal(w.Request.Stored.Text(), &stored); err == nil {
		stored.ManagedFields = nil
		w.OldSize = int64(stored.Size())
	}
}

// status returns the status that the write would leave.
func (w *write) status() []byte {
	if w.scope == dedupe.Main {
		return w.Request.Stored.Field("status")
	}
	return w.Request.Incoming.Field("status")
}

// fingerprint works out Before and After, once.
func (w *write) fingerprint() {
	if w.After == 0 {
		w.Fingerprint(w.Request.Stored, w.Request.Incoming, w.scope, w.rules)
	}
}

// countBytes completes the decision for those who record it, and corrects the estimates for what etcd will not store
// after all.
func (w *write) countBytes() {
	if w.Rule != "" {
		w.fingerprint()
	}
	stores := !w.tooLargeForEtcd()
	w.TooLarge = w.Rule == RuleEtcdLimit && (!stores || w.Patch != nil)
	// Only in the large, deferred kinds does one write too many show in the total.
	if stores && w.StoredBytes > 0 && w.Request.Stored != nil && w.Kind.Deferred() {
		stores = w.engine.Ledger.CountBytes(w.ledgerWrite, w.CaughtUp)
		if w.CaughtUp {
			w.engine.Ledger.NoteCaughtUp(w.ledgerWrite, func() uint32 {
				w.fingerprint()
				return uint32(w.After)
			})
		}
	}
	// With no guard, the first attempt would have been stored, and no retry would have followed.
	if w.Refused() && !w.Request.DryRun && w.Rule == RuleSizeLimit {
		isRetry := w.engine.Ledger.NoteRefusal(w.Object.String(), uint64(w.After))
		stores = stores && !isRetry
	}
	if !stores {
		w.StoredBytes, w.AvoidedBytes = 0, 0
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
