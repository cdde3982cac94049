package fleet

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/bundleguard/bundleguard/dedupe"
)

// compiled is one set of rules, as they stand and with the kind's State fields as progress.
type compiled struct{ plain, flapping *dedupe.Rules }

// noRules are for a kind that is in no table: every difference is a change.
var noRules, _ = dedupe.NewRulesFunc(nil, holdsHelmValues) // Only a rule can be wrong.

// Rules returns the rules for one write.
func (k *Kind) Rules(stored, incoming *dedupe.Document) *dedupe.Rules {
	return k.pick(stored, incoming).plain
}

// OnlyStateChanges reports whether a status write would be no change, were it not for the kind's State fields.
func (k *Kind) OnlyStateChanges(stored, incoming *dedupe.Document) bool {
	return dedupe.Classify(stored, incoming, dedupe.Status, k.pick(stored, incoming).flapping).Class < dedupe.Change
}

func (k *Kind) pick(stored, incoming *dedupe.Document) compiled {
	if k.compiled == nil {
		return compiled{noRules, noRules}
	}
	variants := 0
	for i, variant := range k.Variants {
		if variant.Applies(stored, incoming) {
			variants |= 1 << i
		}
	}
	return k.compiled[variants]
}

var statusPath = regexp.MustCompile(`^status(\.[\w-]+(\[\])*)+$`)

// CheckNoisePath says why path cannot be noise in the kind, or returns nil.
func (k *Kind) CheckNoisePath(path string) error {
	if !statusPath.MatchString(path) {
		return fmt.Errorf("%q is not a path under status, such as status.conditions[].message", path)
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

// compile compiles the kind's rules once for each set of its variants.
func (k *Kind) compile(noisePaths []string) error {
	k.compiled = make([]compiled, 1<<len(k.Variants))
	for variants := range k.compiled {
		plain, err := k.compileOne(noisePaths, variants, false)
		if err != nil {
			return err
		}
		flapping, err := k.compileOne(noisePaths, variants, true)
		if err != nil {
			return err
		}
		k.compiled[variants] = compiled{plain, flapping}
	}
	return nil
}

func (k *Kind) compileOne(noisePaths []string, variants int, flapping bool) (*dedupe.Rules, error) {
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
	return dedupe.NewRulesFunc(rules, holdsHelmValues)
}

// expand returns the row's paths in full.
func (f Field) expand() []string {
	var paths []string
	for _, pattern := range f.Paths {
		if !f.FromTop {
			pattern = "status." + pattern
		}
		paths = append(paths, expandBraces(pattern)...)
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
