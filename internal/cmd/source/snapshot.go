package source

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/bundleguard/bundleguard/internal/cmd/coverage"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/etcdfile"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/printers"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// Snapshot is the writes in an etcd snapshot, which holds every revision since the last compaction.
type Snapshot struct {
	Name string
	// Config says which fields are noise.
	Config *config.Config
}

// revisionReader turns the revisions after the last compaction into writes.
type revisionReader struct {
	states *States
	// compacted is the revision of the last compaction, and keys has each key that was written after it.
	compacted int64
	keys      map[string]*keyRevisions
	kinds     map[schema.GroupResource]schema.GroupKind
	opaque    int
}

type keyRevisions struct {
	// last is its latest revision, and created that of its latest create so far.
	last, created int64
}

// Ask reads the history. It holds one state of each object that is still to be written again.
func (s Snapshot) Ask(ctx context.Context, question Question) (*Answer, error) {
	file, err := etcdfile.Open(s.Name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	r := &revisionReader{
		states: NewStates(Simulate(s.Config, Count)), keys: map[string]*keyRevisions{},
		kinds: map[schema.GroupResource]schema.GroupKind{},
	}
	r.compacted, err = file.CompactedAt()
	if err != nil {
		return nil, err
	}
	if err := file.WalkBack(r.findKeys); err != nil && !errors.Is(err, errCompacted) {
		return nil, err
	}
	err = file.Walk(func(revision etcdfile.Revision) error {
		if ctx.Err() != nil {
			return fmt.Errorf("interrupted while reading %s", file.Name)
		}
		return r.read(revision)
	})
	if err != nil {
		return nil, err
	}

	covered := coverage.New(coverage.Snapshot, file.Name)
	r.states.Describe(&covered)
	if r.opaque > 0 {
		covered.Gapf("Encrypted or undecodable: %s. They are counted, with no writer and no path.",
			printers.Count(r.opaque, "write"))
	}
	covered.Notef("These are the writes since etcd's last compaction, usually 5 to 10 minutes' worth. " +
		"A snapshot has no times, so there are no rates. " +
		"Writers are the managers in managedFields. For what is stored, run `bundleguard usage` on the file.")
	answer := r.states.Answer(question, covered)
	answer.EtcdBytes = file.Bytes
	return answer, nil
}

var errCompacted = errors.New("reached the compacted revisions")

func (r *revisionReader) findKeys(revision etcdfile.Revision) error {
	if revision.Number <= r.compacted {
		return errCompacted
	}
	if r.keys[revision.Path] == nil && revision.Resource != "" {
		r.keys[revision.Path] = &keyRevisions{last: revision.Number}
	}
	return nil
}

func (r *revisionReader) read(revision etcdfile.Revision) error {
	k := r.keys[revision.Path]
	if k == nil {
		return nil
	}
	if revision.Delete || revision.Number == k.last {
		defer r.states.Forget(revision.Path)
	}
	if revision.Delete {
		kind := r.kindOf(revision.GroupResource())
		r.states.Deleted(fleet.Object{Kind: fleet.KindName(kind), Namespace: revision.Namespace, Name: revision.Name})
		return nil
	}
	if revision.Create {
		k.created = revision.Number
	}
	state, err := r.stateOf(revision, k)
	switch {
	case err != nil:
	case revision.Number <= r.compacted:
		_, _, err = r.states.Remember(state)
	default:
		_, err = r.states.Write(state)
		if state.Opaque {
			r.opaque++
		}
	}
	return err
}

// stateOf returns the object of a revision. If that cannot be read, it returns one that has only the names.
func (r *revisionReader) stateOf(revision etcdfile.Revision, k *keyRevisions) (State, error) {
	state := State{
		Key:      revision.Path,
		Resource: revision.Resource,
		Bytes:    int64(revision.Size + len(revision.Path)),
		Create:   revision.Create,
	}
	text, err := revision.JSON()
	if err == nil {
		_, err = rawjson.Skip(text)
	}
	kind := rawjson.Name(rawjson.Get(text, "kind"))
	if err == nil && kind != "" && rawjson.Get(text, "metadata", "name") != nil {
		state.JSON, state.Kind = text, schema.GroupKind{Group: revision.Group, Kind: kind}
		r.kinds[revision.GroupResource()] = state.Kind
		return state, nil
	}
	state.Kind, state.Opaque = r.kindOf(revision.GroupResource()), true
	state.JSON, err = json.Marshal(metav1.PartialObjectMetadata{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: revision.Namespace,
			Name:      revision.Name,
			UID:       types.UID(fmt.Sprint(k.created)),
		},
	})
	return state, err
}

// kindOf falls back on the resource's name, for a custom resource of which no object can be read.
func (r *revisionReader) kindOf(resource schema.GroupResource) schema.GroupKind {
	return cmp.Or(r.kinds[resource], builtInKinds()[resource],
		schema.GroupKind{Group: resource.Group, Kind: strings.ToLower(resource.Resource)})
}

var builtInKinds = sync.OnceValue(func() map[schema.GroupResource]schema.GroupKind {
	kinds := map[schema.GroupResource]schema.GroupKind{}
	for kind := range scheme.Scheme.AllKnownTypes() {
		resource, _ := meta.UnsafeGuessKindToResource(kind)
		kinds[resource.GroupResource()] = kind.GroupKind()
	}
	return kinds
})
