package admission

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/printers"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// etcdMargin is more than Decision.Bytes can be off by.
const etcdMargin = 4 << 10

// NearEtcdLimit reports whether an object of so many bytes, with its status, nears etcd's request limit. Past that, a
// write fails with an error that names no cause.
func NearEtcdLimit(bytes int64, settings config.Settings) bool {
	const margin = 136 << 10
	return bytes >= settings.EtcdLimit-margin
}

// OverEtcdLimit reports whether etcd refuses an object of so many bytes.
func OverEtcdLimit(bytes int64, settings config.Settings) bool {
	// The request holds the key once more, in its condition, and a header.
	const requestOverhead = 256
	return bytes+requestOverhead > settings.EtcdLimit
}

// mayNotFit reports whether etcd might refuse the write.
func (w *write) mayNotFit() bool { return w.Bytes > w.settings.EtcdLimit-etcdMargin }

// tooLargeForEtcd reports whether etcd will refuse the write, even when the API server tries again without
// managedFields.
func (w *write) tooLargeForEtcd() bool {
	return OverEtcdLimit(w.Bytes-int64(len(w.Request.Incoming.Metadata("managedFields"))), w.settings)
}

func passToEtcd(w *write) *verdict {
	switch {
	case w.scope != dedupe.Status || !w.mayNotFit():
		return nil
	case w.tooLargeForEtcd():
		return warn(RuleEtcdLimit, willNotFit(w.Decision, w.settings))
	}
	return pass()
}

// warnNearEtcdLimit is for a write that passes, and of which passToEtcd has not said more.
func (w *write) warnNearEtcdLimit() {
	if !NearEtcdLimit(w.StoredBytes, w.settings) || w.scope == dedupe.Status && w.tooLargeForEtcd() {
		return
	}
	w.warnWriter(nearEtcdLimit(w.Decision, w.settings))
	// An override must stay on record as one.
	if w.Rule != RuleSizeException && w.Rule != RuleSizeMoved {
		w.Rule = RuleEtcdLimit
	}
}

// dropDuplicatesToFit makes a status fit that would not, by dropping the duplicates in the kind's Repeats list. From
// then on the decision is about the smaller status. When the writer sends its duplicates again, that equals what is
// stored, so no loop starts.
func (w *write) dropDuplicatesToFit() {
	sent := w.Request
	if w.Kind.Repeats == "" || !w.mayNotFit() || w.scope != dedupe.Status ||
		w.Hook != Mutate || w.Mode != config.Enforce || fleet.IsBeingDeleted(sent.Stored) || w.isExempt() {
		return
	}
	status, list := sent.Incoming.Field("status"), sent.Incoming.Status(w.Kind.Repeats)
	distinct := withoutDuplicates(list)
	if !rawjson.IsArray(list) || w.Bytes-int64(len(list)-len(distinct)) > w.settings.EtcdLimit-etcdMargin {
		return
	}
	// A status write is judged by these two fields alone.
	smaller, err := dedupe.Read(fmt.Appendf(nil, `{"metadata":%s,"status":%s}`,
		sent.Incoming.Field("metadata"), bytes.Replace(status, list, distinct, 1)), nil)
	if err != nil {
		return
	}
	w.Request = new(*sent)
	w.Request.Incoming = smaller
	w.classify()
	w.Rule, w.fitPatch = RuleEtcdLimit,
		fmt.Appendf(nil, `[{"op":"add","path":"/status/%s","value":%s}]`, w.Kind.Repeats, distinct)
	w.warnWriter(fmt.Sprintf("%s would not fit in etcd, so the duplicates in status.%s are left out", w.Object,
		w.Kind.Repeats))
}

func withoutDuplicates(list []byte) []byte {
	var distinct [][]byte
	seen := map[string]bool{}
	for _, item := range rawjson.All(list) {
		if len(distinct) == rawjson.MaxEntries {
			return list
		}
		if !seen[string(item)] {
			seen[string(item)], distinct = true, append(distinct, item)
		}
	}
	return slices.Concat([]byte("["), bytes.Join(distinct, []byte(",")), []byte("]"))
}

// willNotFit names the cause of an error that etcd is about to give without one.
func willNotFit(d *Decision, settings config.Settings) string {
	largest, value := largestMember(d.Request.Incoming.Field("status"))
	upgrade := ", or upgrade Fleet: from v0.13 a Bundle has no resourceKey"
	if d.Kind.Declared {
		upgrade = ""
	}
	return fmt.Sprintf("%s is %s with its status, and etcd refuses more than %s. "+
		"The largest part of the status is %.60q (%s). "+
		"Make the object smaller%s",
		d.Object, printers.Bytes(d.Bytes), printers.Bytes(settings.EtcdLimit), largest,
		printers.Bytes(int64(len(value))), upgrade)
}
