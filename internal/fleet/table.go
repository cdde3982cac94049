package fleet

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kinds is a table of kinds. The config owns it, and it does not change once it is made.
type Kinds map[schema.GroupKind]*Kind

// NewKinds compiles the fields of some kinds, with the user's noise paths, which are given by the kinds' NoiseKey.
func NewKinds(kinds []*Kind, noise map[string][]string) (Kinds, error) {
	table := Kinds{}
	for _, kind := range kinds {
		if err := kind.compile(noise[kind.NoiseKey]); err != nil {
			return nil, err
		}
		table[kind.GroupKind()] = kind
	}
	return table, nil
}

// Get returns the kind of that group and name. One that is not in the table has nothing but its name.
func (kinds Kinds) Get(group, name string) *Kind {
	if kind, known := kinds[schema.GroupKind{Group: group, Kind: name}]; known {
		return kind
	}
	return &Kind{Group: group, Name: name}
}

// Find returns the kind that a person or an output calls name: by kind, resource or short name, in any case, with or
// without its group. Where several answer to it, Fleet's comes first.
func (kinds Kinds) Find(name string) (kind *Kind, found bool) {
	called := kinds.Where(func(k *Kind) bool {
		bare := strings.TrimSuffix(strings.ToLower(name), "."+k.Group)
		return bare != "" && slices.Contains([]string{strings.ToLower(k.Name), k.Resource, k.ShortName}, bare)
	})
	if len(called) == 0 {
		return nil, false
	}
	return called[0], true
}

// Where returns the kinds that match, sorted by the names that outputs give them.
func (kinds Kinds) Where(matches func(*Kind) bool) []*Kind {
	kept := slices.DeleteFunc(slices.Collect(maps.Values(kinds)), func(k *Kind) bool { return !matches(k) })
	slices.SortFunc(kept, func(a, b *Kind) int { return strings.Compare(a.String(), b.String()) })
	return kept
}
