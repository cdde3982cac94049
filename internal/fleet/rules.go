package fleet

import (
	"fmt"
	"strings"

	"github.com/bundleguard/bundleguard/dedupe"
)

// valueFields hold Helm values, whose keys are as private as what they map to. The last two are how Rancher's and k3s's
// own kinds name them, which sampling can meet.
var valueFields = []string{"values", "templateValues", "chartValues", "set"}

// Rules are the field rules for every kind, with the user's noise paths added.
type Rules struct {
	Kinds Kinds
	// compiled has a kind's rules for each set of its variants, at the index that has those variants' bits set.
	compiled map[*Kind][]compiled
	other    compiled
}

// compiled is one set of rules, as they stand and with the kind's State fields as progress.
type compiled struct{ plain, flapping *dedupe.Rules }

// NewRules compiles the kinds' fields, and the user's noise paths, which are given by the kinds' NoiseKey.
func NewRules(kinds Kinds, noise map[string][]string) (*Rules, error) {
	other, err := dedupe.NewRules(nil, valueFields...)
	if err != nil {
		return nil, err
	}
	r := &Rules{Kinds: kinds, compiled: map[*Kind][]compiled{}, other: compiled{other, other}}
	for _, kind := range kinds {
		for variants := range 1 << len(kind.Variants) {
			plain, err := kind.compile(noise[kind.NoiseKey], variants, false)
			if err != nil {
				return nil, err
			}
			flapping, err := kind.compile(noise[kind.NoiseKey], variants, true)
			if err != nil {
				return nil, err
			}
			r.compiled[kind] = append(r.compiled[kind], compiled{plain, flapping})
		}
	}
	return r, nil
}

// For returns the rules for one write. In a kind that is not in the table, every difference is a change.
func (r *Rules) For(kind *Kind, stored, incoming *dedupe.Document) *dedupe.Rules {
	return r.pick(kind, stored, incoming).plain
}

// OnlyStateChanges reports whether a status write would be no change, were it not for the kind's State fields.
func (r *Rules) OnlyStateChanges(kind *Kind, stored, incoming *dedupe.Document) bool {
	return dedupe.Classify(stored, incoming, dedupe.Status, r.pick(kind, stored, incoming).flapping).Class < dedupe.Change
}

func (r *Rules) pick(kind *Kind, stored, incoming *dedupe.Document) compiled {
	sets, known := r.compiled[kind]
	if !known {
		return r.other
	}
	variants := 0
	for i, variant := range kind.Variants {
		if variant.Applies(stored, incoming) {
			variants |= 1 << i
		}
	}
	return sets[variants]
}

// CheckNoisePath says why path cannot be noise in the kind, or returns nil.
func (k *Kind) CheckNoisePath(path string) error {
	if _, err := dedupe.NewRules([]dedupe.Rule{{Path: path, Class: dedupe.Noise}}); err != nil {
		return err
	}
	for _, field := range k.Fields {
		for _, known := range field.expand() {
			if field.ActedOn && (within(known, path) || within(path, known)) {
				return fmt.Errorf("%s cannot be noise, because Fleet acts on %s", path, known)
			}
			if withoutLists(path) == withoutLists(known) && !within(path, known) && !within(known, path) {
				return fmt.Errorf("%s can never match: the field is written %s", path, known)
			}
		}
	}
	return nil
}

func (k *Kind) compile(noisePaths []string, variants int, flapping bool) (*dedupe.Rules, error) {
	var rules []dedupe.Rule
	for _, field := range k.Fields {
		for _, path := range field.expand() {
			rule := field.Rule
			if flapping && field.State {
				rule = progress
			}
			rule.Path = path
			rules = append(rules, rule)
		}
	}
	for _, path := range noisePaths {
		if err := k.CheckNoisePath(path); err != nil {
			return nil, err
		}
		rules = append(rules, dedupe.Rule{Path: path, Class: dedupe.Noise})
	}
	for i, variant := range k.Variants {
		if variants&(1<<i) != 0 {
			rules = variant.Amend(rules)
		}
	}
	return dedupe.NewRules(rules, valueFields...)
}

// expand returns the row's paths in full.
func (f Field) expand() []string {
	var paths []string
	for _, pattern := range f.Paths {
		paths = append(paths, expandBraces("status."+pattern)...)
	}
	return paths
}

func expandBraces(pattern string) []string {
	before, rest, found := strings.Cut(pattern, "{")
	if !found {
		return []string{pattern}
	}
	choices, after, _ := strings.Cut(rest, "}")
	var paths []string
	for choice := range strings.SplitSeq(choices, ",") {
		paths = append(paths, expandBraces(before+choice+after)...)
	}
	return paths
}

// within reports whether path is ancestor, or lies below it.
func within(path, ancestor string) bool {
	rest, ok := strings.CutPrefix(path, ancestor)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

func withoutLists(path string) string {
	return strings.ReplaceAll(path, "[]", "")
}
