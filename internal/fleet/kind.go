// Package fleet holds what the guard knows about Rancher Fleet, as data: its kinds, their fields, and their writers.
package fleet

import (
	"bytes"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/dedupe"
)

// Kind is all that the guard knows about one kind of object. The zero value of each field is the harmless one, so a
// kind that has only a name is counted and never touched.
type Kind struct {
	Group, Name string
	// Resource is the plural by which the API serves the kind, and ShortName what commands also take for it.
	Resource, ShortName string
	// StatusSubresource means that a write changes either status or the rest, and never both.
	StatusSubresource bool
	// Declared means that the kind comes from the config. Nothing can wake its writers, and its size takes in its
	// status.
	Declared bool

	// Fields say what a difference means. A field with no row is a change.
	Fields []Field
	// Variants amend Fields for the objects to which they apply.
	Variants []Variant
	// NoiseKey is the key under noise in the config that adds to Fields, if there is one.
	NoiseKey string

	// Create, Update and Status say what may become of a new object, a write to the object, and one to its status
	// subresource. The chart sends the guard no request whose policy is nil, and an empty policy only counts.
	Create, Update, Status Policy

	// StatusWriters are the ServiceAccounts of the controller that a wake reaches. Nobody else's write is deferred.
	StatusWriters []string
	// WakeThrough names the kind whose status a wake touches: this one, or one that links to it.
	WakeThrough string
	// IgnoresWakes, if set, shows that an object's controller is one that a wake does not reach.
	IgnoresWakes Trait
	// Repeats names a list under status whose duplicates may be dropped when the object would not fit in etcd.
	Repeats string
	// WaysOut says what an author can do about an object that is too large, when its contents are not known.
	WaysOut []string

	Links Links

	// compiled has the rules for each set of Variants, at the index that has those variants' bits set.
	compiled []compiled
}

// Links are the labels by which an object names its owners. An empty one means that the kind has no such owner.
type Links struct {
	// Workspace holds the namespace of the Bundle, GitRepo and HelmOp. Without it they share the object's.
	Workspace                 string
	GitRepo, HelmOp, Bundle   string
	Cluster, ClusterNamespace string
}

// Variant is a way to read status that only some objects of a kind call for.
type Variant struct {
	Applies func(stored, incoming *dedupe.Document) bool
	// Amend is given the kind's rules, with the user's noise paths, and may change them in place.
	Amend func([]dedupe.Rule) []dedupe.Rule
}

// GroupKind is the kind's key. Each config has a table of its own, so two pointers to one kind may differ.
func (k *Kind) GroupKind() schema.GroupKind { return schema.GroupKind{Group: k.Group, Kind: k.Name} }

// Guarded reports whether the guard may act on the kind. Any other it only counts.
func (k *Kind) Guarded() bool { return len(k.Create)+len(k.Update)+len(k.Status) > 0 }

// Deferred reports whether the kind's status may be held back until a wake.
func (k *Kind) Deferred() bool { return k.Status.Allows(dedupe.Progress, Defer) }

// WakesItself reports whether a wake stores the object itself, and not another one that its controller watches.
func (k *Kind) WakesItself() bool { return k.WakeThrough == k.Name }

// SizeLimited reports whether an object of the kind may be refused for its size.
func (k *Kind) SizeLimited() bool { return k.Create.Allows(dedupe.Change, Refuse) }

func (k *Kind) String() string { return KindName(k.GroupKind()) }

// KindName is a kind's name in every output. Outside Fleet's group and the core group it includes the group, since
// Rancher has three kinds called Cluster, and trust-manager has a Bundle.
func KindName(kind schema.GroupKind) string {
	if kind.Group == Group {
		return kind.Kind
	}
	return kind.String()
}

// Scope returns the part of an object that a write to a subresource, or with none to the object itself, can change.
func (k *Kind) Scope(subresource string, stored *dedupe.Document) dedupe.Scope {
	switch {
	case subresource == "status":
		return dedupe.Status
	case k.StatusSubresource:
		return dedupe.Main
	case bytes.Contains(stored.Metadata("managedFields"), []byte(`"subresource":"status"`)):
		return dedupe.Main // The config does not say whether a kind has that subresource, but its objects may show it.
	default:
		return dedupe.Whole
	}
}
