package churn

import (
	"fmt"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/cause"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// maxText is longer than any name that Kubernetes allows. User names have no limit of their own.
const maxText = 400

// write is what the tracker takes from one decision.
type write struct {
	cause.Write
	key                     uint64
	totals                  Totals
	owner, resource, labels string
	etcdLimit               int64
}

func observe(d *admission.Decision) *write {
	w := &write{
		Write: cause.Write{
			Object: d.Object, Writer: clip(d.Request.User), Subresource: d.Request.Subresource, Result: d.Result,
			Differences: d.Differences,
			Time:        d.Time,
			Stored:      d.Request.Stored, Incoming: d.Request.Incoming, Bytes: d.Bytes, Refused: d.Refused(),
			TooLarge: d.TooLarge,
		},
		resource: clip(d.Request.Resource), totals: TotalsOf(d), etcdLimit: d.EtcdLimit,
	}
	o := &w.Object
	for _, name := range [...]*string{&o.Kind, &o.Namespace, &o.Name, &o.GitRepo, &o.HelmOp, &o.Bundle, &o.Cluster} {
		*name = clip(*name)
	}
	w.key = xxhash.Sum64String(o.String())
	if rawjson.IsEmpty(w.Incoming.Metadata("name")) && w.Incoming.Metadata("generateName") != nil {
		w.key ^= xxhash.Sum64String(d.Request.UID + d.Time.String()) // Each such create makes another object.
	}
	for _, owner := range rawjson.All(w.Incoming.Metadata("ownerReferences")) {
		w.owner = clip(rawjson.Name(rawjson.Get(owner, "kind")) + "/" + rawjson.Name(rawjson.Get(owner, "name")))
		break
	}
	if w.Stored == nil && !fleet.IsOwn(o.Kind) {
		w.labels = joinLabels(w.Incoming.Metadata("labels"))
	}
	w.Inspect()
	// Every user has a group. A writer with none was read from managedFields, where an earlier release took a field's
	// last owner for its remover.
	if len(d.Request.Groups) == 0 && !strings.HasPrefix(w.Writer, "system:") && w.OnlyRemoves() {
		w.Writer = cause.UnknownWriter
	}
	return w
}

// joinLabels spells labels as a=b,c=d, and leaves out those that do not fit in maxText.
func joinLabels(labels []byte) string {
	var joined []byte
	for key, quoted := range rawjson.All(labels) {
		if len(joined)+len(key)+len(quoted) < maxText {
			joined = fmt.Appendf(joined, "%s=%s,", key, rawjson.String(quoted))
		}
	}
	return strings.TrimSuffix(string(joined), ",")
}

// TotalsOf returns what one decision adds to any sum.
func TotalsOf(d *admission.Decision) Totals {
	t := Totals{Writes: 1, StoredBytes: d.StoredBytes}
	if d.Enforced {
		t.AvoidedBytes = d.AvoidedBytes
	} else {
		t.AvoidableBytes = d.AvoidedBytes
	}
	if d.AwaitsSetting {
		t.RelabelBytes = d.AvoidedBytes
	}
	t.WrittenBytes = t.StoredBytes + t.AvoidedBytes
	if t.WrittenBytes == 0 && d.Action != admission.Defer {
		t.Costless = 1
	}
	switch d.Action {
	case admission.Absorb:
		t.Absorbed = 1
	case admission.Defer:
		t.Deferred = 1
	case admission.Reject:
		t.Rejected = 1
	}
	return t
}

func clip(text string) string {
	if len(text) <= maxText {
		return text
	}
	return strings.Clone(strings.ToValidUTF8(text[:maxText], ""))
}
