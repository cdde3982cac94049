package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// validator turns a file into a Config, and collects what is wrong with it.
type validator struct{ errs field.ErrorList }

// check notes err, if there is one. The message of each err quotes the value itself.
func (v *validator) check(path *field.Path, err error) {
	if err != nil {
		v.errs = append(v.errs, field.Invalid(path, field.OmitValueType{}, err.Error()))
	}
}

func (v *validator) checkEach(path *field.Path, texts []string, check func(string) error) {
	for i, text := range texts {
		v.check(path.Index(i), check(text))
	}
}

// read parses the text of a key into a value. If the key is not set, the value keeps its default.
func read[T any](v *validator, path *field.Path, text string, parse func(string) (T, error), into *T) {
	if text == "" {
		return
	}
	value, err := parse(text)
	v.check(path, err)
	*into = value
}

// config returns the config that a file describes, with the command line's flags on top.
func (v *validator) config(f *file, flags settingsSection) *Config {
	c := &Config{Settings: defaultSettings(), Namespaces: map[string]Settings{}, ownMode: map[string]bool{}}
	v.settings(nil, f.topSettings(), &c.Settings)
	v.settings(nil, flags, &c.Settings)
	v.clusterSettings(f, c)

	for _, name := range slices.Sorted(maps.Keys(f.Namespaces)) {
		path, section := field.NewPath("namespaces"), f.Namespaces[name]
		if len(validation.IsDNS1123Label(name)) > 0 {
			v.check(path, fmt.Errorf("%q is not the name of a namespace", name))
		}
		if section == (settingsSection{}) {
			continue
		}
		own := c.Settings
		v.settings(path.Child(name), section, &own)
		v.settings(nil, flags, &own)
		c.Namespaces[name], c.ownMode[name] = own, section.Mode != ""
	}

	c.Exempt = v.exemptions(field.NewPath("exempt"), f.Exempt)
	for i, entry := range f.Size.Exceptions {
		path := field.NewPath("size", "exceptions").Index(i)
		c.Exceptions = append(c.Exceptions, v.exception(path, entry, c.EtcdLimit))
	}
	for i, entry := range f.Kinds {
		v.declaration(field.NewPath("kinds").Index(i), &entry, c)
		entry.Mode = cmp.Or(Mode(flags.Mode), entry.Mode)
		c.Declared = append(c.Declared, entry)
	}
	c.Kinds = v.kinds(f, c.Declared)
	return c
}

// settings lays the keys that a section sets over s.
func (v *validator) settings(path *field.Path, section settingsSection, s *Settings) {
	read(v, path.Child("mode"), section.Mode, oneOf(Modes...), &s.Mode)
	read(v, path.Child("noop", "action"), section.Noop.Action, oneOf(Absorb, Reject), &s.Noop)
	read(v, path.Child("noop", "commits"), section.Noop.Commits, oneOf(Pass, Absorb), &s.Commits)
	read(v, path.Child("size", "limit"), section.Size.Limit, parseLimit, &s.SizeLimit)
	read(v, path.Child("size", "warn"), section.Size.Warn, parseBytes, &s.SizeWarn)

	path, budget := path.Child("budget"), section.Budget
	v.byteBudget(path, budget.ByteBudget, &s.Budget.Bytes, &s.Budget.BytesPerSecond)
	read(v, path.Child("action"), budget.Action, oneOf(Defer, Reject), &s.OverBudget)
	read(v, path.Child("flaps"), budget.Flaps, countUpTo(100), &s.Budget.Flaps)
	read(v, path.Child("maxDelay"), budget.MaxDelay, parsePeriod, &s.Budget.MaxDelay)
	read(v, path.Child("maxRefusals"), budget.MaxRefusals, countUpTo(MaxRefusals), &s.Budget.MaxRefusals)
	read(v, path.Child("samples"), budget.Samples, countUpTo(10000), &s.Budget.Samples)
	read(v, path.Child("sampleEvery"), budget.SampleEvery, parsePeriod, &s.Budget.SampleEvery)
}

func (v *validator) byteBudget(path *field.Path, written ByteBudget, bytes, bytesPerSecond *int64) {
	read(v, path.Child("bytes"), written.Bytes, parseBytes, bytes)
	read(v, path.Child("bytesPerSecond"), written.BytesPerSecond, parseBytes, bytesPerSecond)
}

// clusterSettings reads the settings that a namespace cannot have of its own.
func (v *validator) clusterSettings(f *file, c *Config) {
	v.byteBudget(field.NewPath("totalBudget"), f.TotalBudget, &c.Budget.TotalBytes, &c.Budget.TotalBytesPerSecond)
	read(v, field.NewPath("etcd", "quota"), f.Etcd.Quota, parseQuota, &c.EtcdQuota)
	read(v, field.NewPath("size", "etcdLimit"), f.Size.EtcdLimit, parseLimit, &c.EtcdLimit)
	if c.EtcdLimit > APIServerLimit {
		c.warnings = append(c.warnings, fmt.Sprintf(
			"size.etcdLimit is %s, but the API server sends etcd no more than %s, so that holds",
			printers.Bytes(c.EtcdLimit), printers.Bytes(APIServerLimit)))
		c.EtcdLimit = APIServerLimit
	}
}

func (v *validator) exemptions(path *field.Path, section exemptSection) Exemptions {
	v.checkEach(path.Child("users"), section.Users, checkPattern)
	v.checkEach(path.Child("groups"), section.Groups, checkPattern)
	v.checkEach(path.Child("namespaces"), section.Namespaces, checkPattern)
	exempt := Exemptions{Users: section.Users, Groups: section.Groups, Namespaces: section.Namespaces}
	for i, text := range section.Selectors {
		selector, err := parseSelector(text)
		if errors.Is(err, errEmptySelector) {
			err = errors.New("an empty selector would exempt everything; use mode: observe for that")
		}
		v.check(path.Child("selectors").Index(i), err)
		exempt.Selectors = append(exempt.Selectors, selector)
	}
	return exempt
}

func (v *validator) exception(path *field.Path, entry exceptionEntry, etcdLimit int64) Exception {
	e := Exception{Selector: entry.Selector, Limit: etcdLimit, Reason: strings.TrimSpace(entry.Reason)}
	read(v, path.Child("namespace"), entry.Namespace, parsePattern, &e.Namespace)
	read(v, path.Child("name"), entry.Name, parsePattern, &e.Name)
	read(v, path.Child("selector"), entry.Selector, parseSelector, &e.selector)
	read(v, path.Child("limit"), entry.Limit, parseLimit, &e.Limit)
	read(v, path.Child("until"), entry.Until, parseEnd, &e.Until)
	switch {
	case e.String() == "":
		v.check(path, errors.New("an exception needs a namespace, a name or a selector"))
	case e.Until.IsZero():
		v.check(path, errors.New("an exception needs an end date, such as until: 2030-01-31"))
	case e.Reason == "":
		v.check(path, errors.New("an exception needs a reason"))
	}
	return e
}

// kinds returns the table of Fleet's kinds, with the file's noise paths, and of the declared kinds.
func (v *validator) kinds(f *file, declared []Declaration) fleet.Kinds {
	all := fleet.BuiltIn()
	noise := map[string][]string{"bundle": f.Noise.Bundle, "bundleDeployment": f.Noise.BundleDeployment}
	for _, kind := range all {
		v.checkEach(field.NewPath("noise", kind.NoiseKey), noise[kind.NoiseKey], kind.CheckNoisePath)
	}
	for i := range declared {
		all = append(all, declared[i].kind())
	}
	table, err := fleet.NewKinds(all, noise)
	v.check(field.NewPath("kinds"), err)
	return table
}
