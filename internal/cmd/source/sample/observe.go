package sample

import (
	"cmp"
	"encoding/json"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/bundleguard/bundleguard/internal/cmd/source"
	"github.com/bundleguard/bundleguard/internal/cmd/source/tracefile"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

// observer takes in what all the watchers see.
type observer struct {
	mu     sync.Mutex
	states *source.States
	// trace is nil unless a trace is kept.
	trace *tracefile.Writer
	// versions has every object's last resourceVersion.
	versions      map[string]string
	writes, bytes int64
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

// stateOf notes an object's version, and returns its state if that is a new one.
func (o *observer) stateOf(object *unstructured.Unstructured) (state source.State, isNew bool, err error) {
	state = source.State{Key: keyOf(object), Kind: object.GroupVersionKind().GroupKind()}
	version, known := o.versions[state.Key]
	if known && version == object.GetResourceVersion() {
		return state, false, nil
	}
	o.versions[state.Key], state.Create = object.GetResourceVersion(), !known
	object.SetResourceVersion("")
	state.JSON, err = json.Marshal(object.Object)
	return state, err == nil, err
}

func (o *observer) remember(object *unstructured.Unstructured) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	state, isNew, err := o.stateOf(object)
	if isNew {
		_, _, err = o.states.Remember(state)
	}
	return err
}

func (o *observer) forget(object *unstructured.Unstructured) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.versions, keyOf(object))
	o.states.Forget(keyOf(object))
	kind := object.GroupVersionKind().GroupKind()
	o.states.Deleted(fleet.Object{Kind: fleet.KindName(kind), Namespace: object.GetNamespace(), Name: object.GetName()})
	if o.trace != nil {
		o.trace.Delete(time.Now(), kind, object.GetNamespace(), object.GetName())
	}
}

// observe counts the write that led to this state, if it is a new one.
func (o *observer) observe(resource string, object *unstructured.Unstructured) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	state, isNew, err := o.stateOf(object)
	if !isNew {
		return err
	}
	now := time.Now()
	state.Resource, state.Bytes = resource, protobufSize(object)
	o.states.Advance(now)
	stored := o.states.Text(state.Key)
	request, err := o.states.Write(state)
	if err != nil {
		return err
	}
	o.writes, o.bytes = o.writes+1, o.bytes+cmp.Or(state.Bytes, int64(len(state.JSON)))
	if o.trace != nil {
		if stored == nil && !state.Create {
			stored = state.JSON
		}
		o.trace.Write(now, request, stored, state.JSON)
	}
	return nil
}

// protobufSize returns what etcd stores of a built-in kind, with its key, and zero for any other.
func protobufSize(object *unstructured.Unstructured) int64 {
	typed, err := scheme.Scheme.New(object.GroupVersionKind())
	sized, isProtobuf := typed.(interface{ Size() int })
	if err != nil || !isProtobuf || runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed) != nil {
		return 0
	}
	// The envelope holds the version and the kind, and the key the resource, which is about as long as the kind.
	const framing = len("k8s\x00") + 13 + len("/registry/s//")
	names := len(object.GetAPIVersion()) + 2*len(object.GetKind()) + len(object.GetNamespace()) + len(object.GetName())
	return int64(sized.Size() + framing + names)
}
