// Package fleet holds what the guard knows about Rancher Fleet, as data: its kinds, their fields, and their writers.
package fleet

import (
	"slices"
	"strings"

	"github.com/bundleguard/bundleguard/dedupe"
)

// Kind is all that the guard knows about one kind of object. The zero value of each field is the harmless one, so a kind
// that has only a name is counted and never touched.
type Kind struct {
	Group, Name string
	// Resource is the plural by which the API serves the kind, and ShortName what commands also take for it.
	Resource, ShortName string
	// StatusSubresource means that a write changes either status or the rest, and never both.
	StatusSubresource bool

	// Fields say what a difference in status means. A field with no row is a change.
	Fields []Field
	// Variants amend Fields for the objects to which they apply.
	Variants []Variant
	// NoiseKey is the key under noise in the config that adds to Fields, if there is one.
	NoiseKey string

	// Absorb lets the guard keep noise, and resamples beyond their budget, out of etcd.
	Absorb bool
	// RejectNoops lets noop.action turn absorbing into refusing.
	RejectNoops bool
	// Budget lets the guard hold back detail and progress that one of StatusWriters sends. Those are the ServiceAccounts
	// of the controller that a wake reaches.
	Budget        bool
	StatusWriters []string
	// WakeThrough names the kind whose status a wake touches: this one, or one that links to it.
	WakeThrough string
	// IgnoresWakes, if set, tells from a status that its writer is one that a wake does not reach.
	IgnoresWakes func(*dedupe.Document) bool
	// Retried means that its controller soon retries a refused status, so a 429 can stand in for a wake.
	Retried bool
	// Repeats names a list under status whose duplicates may be dropped when the object would not fit in etcd.
	Repeats string
	// OnceWatched means that a registration from before deferring may send its status writes to /validate alone.
	OnceWatched bool
	// SizeLimit lets the guard refuse an object for its size, and WaysOut says what its author can do about that
	// when its contents are not known.
	SizeLimit bool
	WaysOut   []string
	// ProtectUpdates forbids refusing an update of spec or metadata, for any reason and whoever sends it.
	ProtectUpdates bool

	Links Links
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

// Guarded reports whether the guard may act on the kind. Any other it only counts.
func (k *Kind) Guarded() bool { return k.Patched() || k.SizeLimit }

// Patched reports whether the guard may answer a write of the kind's status with a patch.
func (k *Kind) Patched() bool { return k.Absorb || k.Budget }

// String is the kind's name in every output. Outside Fleet's group and the core group it includes the group, since
// Rancher has three kinds called Cluster, and trust-manager has a Bundle.
func (k *Kind) String() string {
	if k.Group == Group || k.Group == "" {
		return k.Name
	}
	return k.Name + "." + k.Group
}

// Scope returns the part of an object that a write to a subresource, or with none to the object itself, can change.
func (k *Kind) Scope(subresource string) dedupe.Scope {
	switch {
	case subresource == "status":
		return dedupe.Status
	case k.StatusSubresource:
		return dedupe.Main
	default:
		return dedupe.Whole
	}
}

// Kinds is a table of kinds.
type Kinds []*Kind

// Get returns the kind of that group and name. For one that is not in the table, it has nothing but its name.
func (kinds Kinds) Get(group, name string) *Kind {
	if i := slices.IndexFunc(kinds, func(k *Kind) bool { return k.Group == group && k.Name == name }); i >= 0 {
		return kinds[i]
	}
	return &Kind{Group: group, Name: name}
}

// Find returns the kind that a person or an output calls name: by kind, resource or short name, in any case, with or
// without its group.
func (kinds Kinds) Find(name string) (kind *Kind, found bool) {
	for _, k := range kinds {
		bare := strings.TrimSuffix(strings.ToLower(name), "."+k.Group)
		if bare != "" && slices.Contains([]string{strings.ToLower(k.Name), k.Resource, k.ShortName}, bare) {
			return k, true
		}
	}
	return nil, false
}

// Where returns the kinds for which keep holds.
func (kinds Kinds) Where(keep func(*Kind) bool) Kinds {
	return slices.DeleteFunc(slices.Clone(kinds), func(k *Kind) bool { return !keep(k) })
}
