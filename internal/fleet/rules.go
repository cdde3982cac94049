// Package fleet holds what the guard knows about Rancher Fleet: its status fields, its writers and its labels.
package fleet

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/text/rawjson"
)

// Fleet's API group, and the two kinds that are guarded.
const (
	Group            = "fleet.cattle.io"
	Bundle           = "Bundle"
	BundleDeployment = "BundleDeployment"
)

// Guarded reports whether the guard acts on a kind. Any other it only counts.
func Guarded(group, kind string) bool {
	return group == Group && (kind == Bundle || kind == BundleDeployment)
}

// valueFields hold Helm values, whose keys are as private as what they map to. The last two are how Rancher's and k3s's
// own kinds name them, which sampling can meet.
var valueFields = []string{"values", "templateValues", "chartValues", "set"}

const driftPath = "status.modifiedStatus"

// Rules are the field rules for every kind, with the user's noise paths added.
type Rules struct {
	bundle, other *dedupe.Rules
	deployment    map[variant]*dedupe.Rules
}

// variant is what a BundleDeployment itself reveals about how its status must be read.
type variant struct {
	// sorted: its agent sorts a list before cutting it off, so another ten entries are real news.
	sorted bool
	// overwrites: its agent uninstalls the release when the stored drift list shows certain objects as missing.
	overwrites bool
}

// NewRules compiles the table and the user's noise paths for each guarded kind.
func NewRules(bundleNoise, deploymentNoise []string) (*Rules, error) {
	r := &Rules{deployment: map[variant]*dedupe.Rules{}}
	var err error
	if r.other, err = compile("", nil, variant{}); err != nil {
		return nil, err
	}
	if r.bundle, err = compile(Bundle, bundleNoise, variant{}); err != nil {
		return nil, err
	}
	for _, v := range []variant{{false, false}, {false, true}, {true, false}, {true, true}} {
		if r.deployment[v], err = compile(BundleDeployment, deploymentNoise, v); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// For returns the rules for one write. In a kind that is not guarded, every difference is a change.
func (r *Rules) For(kind string, stored, incoming *dedupe.Document) *dedupe.Rules {
	switch kind {
	case Bundle:
		return r.bundle
	case BundleDeployment:
		return r.deployment[variant{
			sorted:     sortsLists(stored) || sortsLists(incoming),
			overwrites: !rawjson.IsEmpty(rawjson.Get(stored.Field("spec"), "options", "overwrites")),
		}]
	default:
		return r.other
	}
}

func sortsLists(deployment *dedupe.Document) bool {
	for key := range rawjson.All(deployment.Field("status")) {
		if string(key) == "incompleteState" || string(key) == "resourceCounts" {
			return true
		}
	}
	return false
}

// CheckNoisePath says why path cannot be noise in kind, or returns nil.
func CheckNoisePath(kind, path string) error {
	if _, err := dedupe.NewRules([]dedupe.Rule{{Path: path, Class: dedupe.Noise}}); err != nil {
		return err
	}
	for _, field := range fieldsOf(kind) {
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

func compile(kind string, noisePaths []string, v variant) (*dedupe.Rules, error) {
	var rules []dedupe.Rule
	for _, field := range fieldsOf(kind) {
		for _, path := range field.expand() {
			rule := field.Rule
			rule.Path = path
			if v.sorted {
				rule.SampleSize = 0
			}
			rules = append(rules, rule)
		}
	}
	for _, path := range noisePaths {
		if err := CheckNoisePath(kind, path); err != nil {
			return nil, err
		}
		rules = append(rules, dedupe.Rule{Path: path, Class: dedupe.Noise})
	}
	if v.overwrites {
		rules = slices.DeleteFunc(rules, func(rule dedupe.Rule) bool { return within(rule.Path, driftPath) })
	}
	return dedupe.NewRules(rules, valueFields...)
}

func fieldsOf(kind string) []Field {
	if !Guarded(Group, kind) {
		return nil
	}
	return slices.DeleteFunc(Fields(), func(field Field) bool { return field.Kind != "" && field.Kind != kind })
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
