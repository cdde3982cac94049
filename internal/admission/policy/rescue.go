package policy

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/admission/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/text/rawjson"
	"github.com/bundleguard/bundleguard/internal/text/render"
)

// etcdMargin is more than Decision.Bytes can be off by.
const etcdMargin = 4 << 10

// mayNotFit reports whether etcd might refuse the write. The guard holds no such write back, which would hide that error.
func (d *Decision) mayNotFit(settings config.Settings) bool {
	return d.Bytes > settings.EtcdLimit-etcdMargin
}

// tooLargeForEtcd reports whether etcd will refuse the write, even when the API server tries again without managedFields.
func (d *Decision) tooLargeForEtcd(settings config.Settings) bool {
	return OverEtcdLimit(d.Bytes-int64(len(d.Request.Incoming.Metadata("managedFields"))), settings)
}

// rescue makes a status fit that would not, by dropping the duplicates in the kind's Repeats list. It returns the patch
// that does so, and from then on the decision is about the smaller status. When the writer sends its duplicates again,
// that equals what is stored, so no loop starts.
func (d *Decision) rescue(rules *fleet.Rules, settings config.Settings) (patch []byte) {
	if d.Kind.Repeats == "" || !d.mayNotFit(settings) {
		return nil
	}
	sent := d.Request
	status, list := sent.Incoming.Field("status"), sent.Incoming.Status(d.Kind.Repeats)
	distinct := withoutDuplicates(list)
	if !rawjson.IsArray(list) || d.Bytes-int64(len(list)-len(distinct)) > settings.EtcdLimit-etcdMargin {
		return nil
	}
	// A status write is judged by these two fields alone.
	smaller, err := dedupe.Read(fmt.Appendf(nil, `{"metadata":%s,"status":%s}`,
		sent.Incoming.Field("metadata"), bytes.Replace(status, list, distinct, 1)), nil)
	if err != nil {
		return nil
	}
	d.Request = new(*sent)
	d.Request.Incoming = smaller
	d.classify(rules, settings)
	d.Rule = RuleEtcdLimit
	d.tell(fmt.Sprintf("%s would not fit in etcd, so the duplicates in status.%s are left out", d.Object, d.Kind.Repeats))
	return fmt.Appendf(nil, `[{"op":"add","path":"/status/%s","value":%s}]`, d.Kind.Repeats, distinct)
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
	var largest string
	var size int
	for key, value := range rawjson.All(d.Request.Incoming.Field("status")) {
		if len(value) > size {
			largest, size = string(key), len(value)
		}
	}
	return fmt.Sprintf("%s is %s with its status, and etcd refuses more than %s. The largest part of the status is %.60q (%s). "+
		"Make the object smaller, or upgrade Fleet: from v0.13 a Bundle has no resourceKey",
		d.Object, render.Bytes(d.Bytes), render.Bytes(settings.EtcdLimit), largest, render.Bytes(int64(size)))
}
