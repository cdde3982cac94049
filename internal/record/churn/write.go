package churn

import (
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/bundleguard/bundleguard/internal/admission/policy"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/fleet/cause"
)

// maxText is longer than any name that Kubernetes allows. User names have no limit of their own.
const maxText = 400

// write is what the tracker takes from one decision.
type write struct {
	cause.Write
	key    uint64
	time   time.Time
	totals Totals
}

func observe(d *policy.Decision) *write {
	w := &write{
		Write: cause.Write{
			Object: d.Object, Writer: clip(d.Request.User), Subresource: d.Request.Subresource, Result: d.Result,
			Stored: d.Request.Stored, Incoming: d.Request.Incoming, Bytes: d.Bytes, Refused: d.Refused(),
		},
		time: d.Time, totals: Totals{Writes: 1, StoredBytes: d.StoredBytes},
	}
	o := &w.Object
	for _, name := range [...]*string{&o.Kind, &o.Namespace, &o.Name, &o.GitRepo, &o.HelmOp, &o.Bundle, &o.Cluster} {
		*name = clip(*name)
	}
	w.key = keyOf(o)
	w.Inspect()

	if d.Enforced {
		w.totals.AvoidedBytes = d.AvoidedBytes
	} else {
		w.totals.AvoidableBytes = d.AvoidedBytes
	}
	w.totals.WrittenBytes = w.totals.StoredBytes + w.totals.AvoidedBytes
	switch d.Action {
	case policy.Absorb:
		w.totals.Absorbed = 1
	case policy.Reject:
		w.totals.Rejected = 1
	}
	return w
}

func keyOf(o *fleet.Object) uint64 { return xxhash.Sum64String(o.String()) }

func clip(text string) string {
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[:maxText], "")
}
