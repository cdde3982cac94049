package admission

import (
	"strconv"

	"github.com/cespare/xxhash/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// write is a decision in the making, with all that the checks read.
type write struct {
	*Decision
	engine   *Engine
	config   *config.Config
	settings config.Settings
	// policy is the kind's for this sort of request, and scope the part of the object that the request can change.
	policy fleet.Policy
	scope  dedupe.Scope
	rules  *dedupe.Rules
	// ledgerWrite is the write as the ledger takes it.
	ledgerWrite budget.Write
	// sent is the object as its writer sent it, and fitPatch the patch that makes it fit in etcd, if it needs one.
	sent     *dedupe.Document
	fitPatch []byte
}

// newWrite looks up the kind, the object and the settings for them.
func (e *Engine) newWrite(d *Decision) *write {
	w := &write{Decision: d, engine: e, config: e.Config(), sent: d.Request.Incoming}
	w.Kind = w.config.Kinds.Get(w.Request.Group, w.Request.Kind)
	w.scope = w.Kind.Scope(w.Request.Subresource, w.Request.Stored)
	switch {
	case w.Request.Stored == nil:
		w.policy = w.Kind.Create
	case w.scope == dedupe.Status:
		w.policy = w.Kind.Status
	default:
		w.policy = w.Kind.Update
	}
	w.Object = w.Kind.Identify(w.effective())
	w.settings = w.config.For(w.Object)
	w.Mode = w.settings.Mode
	if e.Paused != nil && e.Paused() {
		w.Mode = config.Observe
	}
	return w
}

// prepareLedgerWrite describes the write to the ledger, for the checks that ask a budget.
func (w *write) prepareLedgerWrite() {
	// Versions that are no numbers all count as zero, so none is older than another.
	version, _ := strconv.ParseUint(rawjson.String(w.Request.Stored.Metadata("resourceVersion")), 10, 64)
	w.ledgerWrite = budget.Write{
		UID: w.Object.UID, Time: w.Time, DryRun: w.Request.DryRun, Bytes: w.Bytes,
		StoredStatus: xxhash.Sum64(w.Request.Stored.Field("status")), StoredVersion: version,
		Replicas: w.engine.Replicas, AlwaysStored: w.Mode != config.Enforce || w.Request.AlreadyStored,
	}
	if w.Kind.Deferred() {
		w.ledgerWrite.StoredSummary = fleet.SummaryHash(w.Request.Stored)
		w.ledgerWrite.Name = budget.NameOf(w.Kind.Name, w.Object.Namespace+"/"+w.Object.Name)
	}
	if w.Kind.WakesItself() {
		w.ledgerWrite.WakeBytes = w.Bytes
	}
	w.ledgerWrite.Bundle = budget.NameOf(fleet.Bundle, w.Object.Bundle)
	if kind, name := w.Object.Source(); kind != w.Kind.Name {
		w.ledgerWrite.Owner = budget.NameOf(kind, name)
	}
}

// may reports whether the kind lets a write of this class get the treatment.
func (w *write) may(treatment fleet.Treatment) bool { return w.policy.Allows(w.Class, treatment) }

// effective returns the document whose metadata and spec count: a status write cannot change those.
func (w *write) effective() *dedupe.Document {
	if w.scope == dedupe.Status && w.Request.Stored != nil {
		return w.Request.Stored
	}
	return w.Request.Incoming
}

func (w *write) isProbe() bool {
	return w.Request.DryRun && (w.Object.Name == ProbeName || w.Request.FieldManager == ProbeName)
}

func (w *write) isExempt() bool {
	if w.Kind.Declared && w.Object.Namespace == metav1.NamespaceSystem {
		return true // The chart does not send these. A trace may hold them.
	}
	return w.config.Exempt.Cover(w.Request.User, w.Request.Groups, w.Object,
		func() labels.Set { return labelsOf(w.effective()) })
}

// warnWriter warns the writer, unless the guard only observes.
func (w *write) warnWriter(warning string) {
	if w.Mode != config.Observe {
		w.Warnings = append(w.Warnings, prefix+warning)
	}
}

func labelsOf(doc *dedupe.Document) labels.Set {
	set := labels.Set{}
	for key, value := range rawjson.All(doc.Metadata("labels")) {
		if len(set) == rawjson.MaxEntries {
			break
		}
		set[string(key)] = rawjson.String(value)
	}
	return set
}
