package sample

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/admission/policy"
	"github.com/bundleguard/bundleguard/internal/admission/review"
	"github.com/bundleguard/bundleguard/internal/diagnose/source"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

// maxHeld bounds the earlier states that are kept to compare with: 400 Bundles of the largest size.
const maxHeld = 512 << 20

// observer turns pairs of states into the writes that a guard would have been asked about.
type observer struct {
	mu    sync.Mutex
	guard *source.Simulation
	rules *fleet.Rules
	// versions has every object's last resourceVersion, and docs as many of their documents as fit.
	versions map[string]string
	docs     *simplelru.LRU[string, *dedupe.Document]
	held     int

	writes, bytes, unclassed int64
}

// state is an object as last seen. Its document has no resourceVersion, which etcd does not store either.
type state struct {
	version string
	doc     *dedupe.Document
}

func newObserver(guard *source.Simulation, rules *fleet.Rules) *observer {
	o := &observer{guard: guard, rules: rules, versions: map[string]string{}}
	o.docs, _ = simplelru.NewLRU(math.MaxInt, func(_ string, gone *dedupe.Document) { o.held -= gone.Len() }) // The size is above zero.
	return o
}

func (o *observer) progress() Progress {
	o.mu.Lock()
	defer o.mu.Unlock()
	return Progress{Objects: len(o.versions), Writes: o.writes, Bytes: o.bytes}
}

// keyOf takes the UID, so that an object made again under its old name is a create. Only virtual resources have none.
func keyOf(object *unstructured.Unstructured) string {
	return cmp.Or(string(object.GetUID()), object.GetKind()+"/"+object.GetNamespace()+"/"+object.GetName())
}

// swap stores an object's state, and returns it with the one before.
func (o *observer) swap(object *unstructured.Unstructured) (before, after state, err error) {
	after.version = object.GetResourceVersion()
	object.SetResourceVersion("")
	text, err := json.Marshal(object.Object)
	if err != nil {
		return before, after, err
	}
	key := keyOf(object)
	before.version = o.versions[key]
	before.doc, _ = o.docs.Peek(key)
	if after.doc, err = dedupe.Read(text, before.doc); err != nil {
		return before, after, err
	}
	o.versions[key] = after.version
	o.docs.Remove(key)
	o.docs.Add(key, after.doc)
	for o.held += after.doc.Len(); o.held > maxHeld; {
		o.docs.RemoveOldest()
	}
	return before, after, nil
}

func (o *observer) remember(_ schema.GroupKind, object *unstructured.Unstructured) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	_, _, err := o.swap(object)
	return err
}

func (o *observer) forget(object *unstructured.Unstructured) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.versions, keyOf(object))
	o.docs.Remove(keyOf(object))
}

// observe counts the write that led to this state, if it is a new one.
func (o *observer) observe(kind schema.GroupKind, object *unstructured.Unstructured) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	before, after, err := o.swap(object)
	if err != nil || before.version == after.version {
		return err
	}
	request := &review.Request{Group: kind.Group, Kind: kind.Kind, Operation: admissionv1.Create, Incoming: after.doc}
	if before.version != "" {
		request.Operation, request.Stored = admissionv1.Update, cmp.Or(before.doc, after.doc)
		// A watch does not say which endpoint was written. Unless status alone differs, it was the object itself.
		if !bytes.Equal(request.Stored.Field("status"), after.doc.Field("status")) &&
			dedupe.Compare(request.Stored, after.doc, dedupe.Main, o.rules.For(o.rules.Kinds.Get(kind.Group, kind.Kind), request.Stored, after.doc)).Class == dedupe.Identical {
			request.Subresource = "status"
		}
	}

	o.guard.Advance(time.Now())
	d := o.guard.Decide(request)
	request.User = source.WriterOf(before.doc, after.doc, request.Subresource, d.Paths)
	if before.version != "" && before.doc == nil {
		d.Class, d.Action = dedupe.Change, policy.Pass
		o.unclassed++
	}
	d.Bytes = max(d.Bytes, int64(after.doc.Len()))
	d.StoredBytes = d.Bytes // Whatever its class, a write that a watch sees was stored.
	o.guard.Record(d)
	o.writes++
	o.bytes += d.Bytes
	return nil
}
