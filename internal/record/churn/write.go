package churn

import (
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/admission/policy"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

// write is what the tracker takes from one decision.
type write struct {
	key    uint64
	object fleet.Object
	time   time.Time
	writer string
	class  dedupe.Class
	paths  []string
	size   int64
	totals Totals

	create, refused bool
	uid             uint32
	signs           signSet
	// syncPair is the same for a move of syncGeneration from A to B as from B to A, and zero if it did not move.
	syncPair uint32
}

func observe(d *policy.Decision) write {
	o := d.Object
	w := write{
		object: fleet.Object{
			Kind: clip(o.Kind), Namespace: clip(o.Namespace), Name: clip(o.Name),
			GitRepo: clip(o.GitRepo), HelmOp: clip(o.HelmOp), Bundle: clip(o.Bundle), Cluster: clip(o.Cluster),
		},
		time: d.Time, writer: clip(d.Request.User), class: d.Class, paths: d.Paths, size: d.Bytes,
		totals: Totals{Writes: 1, StoredBytes: d.StoredBytes},
		create: d.Request.Stored == nil, refused: d.Refused(),
		uid: uint32(xxhash.Sum64String(o.UID)) | 1,
	}
	w.key = keyOf(w.object.Kind, w.object.Namespace, w.object.Name)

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
	if !w.create && d.Class != dedupe.Identical {
		w.signs, w.syncPair = signsOf(d), syncPair(d)
	}
	return w
}
