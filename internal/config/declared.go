package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

// DefaultRefresh is how old the stored noise of a declared kind may get, unless its entry says otherwise.
const DefaultRefresh = 5 * time.Minute

// DefaultCreates fills in what an entry's creates leaves out.
var DefaultCreates = budget.CreateLimits{Bytes: 8 << 20, BytesPerSecond: 16 << 10}

// Declaration is an entry of kinds, with each value as the config spells it.
type Declaration struct {
	Group     string   `json:"group" yaml:"group"`
	Kind      string   `json:"kind" yaml:"kind"`
	Resource  string   `json:"resource" yaml:"resource"`
	Mode      Mode     `json:"mode,omitempty" yaml:"mode,omitempty"`
	Noise     []string `json:"noise,omitempty" yaml:"noise,omitempty"`
	Unordered []string `json:"unordered,omitempty" yaml:"unordered,omitempty"`
	Refresh   string   `json:"refresh,omitempty" yaml:"refresh,omitempty"`
	Size      struct {
		Limit string `json:"limit" yaml:"limit"`
	} `json:"size,omitzero" yaml:"size,omitempty,flow"`
	Creates struct {
		Bytes          string `json:"bytes,omitempty" yaml:"bytes,omitempty"`
		BytesPerSecond string `json:"bytesPerSecond,omitempty" yaml:"bytesPerSecond,omitempty"`
	} `json:"creates,omitzero" yaml:"creates,omitempty,flow"`

	// limits has the values of Refresh, Size and Creates.
	limits Settings
}

// Name is the kind's name in every output.
func (d *Declaration) Name() string {
	return fleet.KindName(schema.GroupKind{Group: d.Group, Kind: d.Kind})
}

var declarationKeys = entryKeys[Declaration]{
	"group":    func(d *Declaration, text string) error { return setName(&d.Group, text) },
	"kind":     func(d *Declaration, text string) error { return setName(&d.Kind, text) },
	"resource": func(d *Declaration, text string) error { return setName(&d.Resource, text) },
	"mode":     func(d *Declaration, text string) error { return setChoice(&d.Mode, text, Modes...) },
	"noise[]":  func(d *Declaration, text string) error { d.Noise = append(d.Noise, text); return CheckPath(text) },
	"unordered[]": func(d *Declaration, text string) error {
		d.Unordered = append(d.Unordered, text)
		return CheckPath(text)
	},
	"refresh": func(d *Declaration, text string) error {
		if d.Refresh = text; text == "0" || text == "0s" {
			return nil
		}
		return setPeriod(&d.limits.Refresh, text)
	},
	"size.limit": func(d *Declaration, text string) error {
		d.Size.Limit = text
		return setLimit(&d.limits.SizeLimit, text)
	},
	"creates.bytes": func(d *Declaration, text string) error {
		d.Creates.Bytes = text
		return setBytes(&d.limits.Creates.Bytes, text)
	},
	"creates.bytesPerSecond": func(d *Declaration, text string) error {
		d.Creates.BytesPerSecond = text
		return setBytes(&d.limits.Creates.BytesPerSecond, text)
	},
}

// A fault is a reason to refuse a text: that it matches If and does not match Unless. The chart gets a copy of each.
type fault struct {
	If     string `json:"if"`
	Unless string `json:"unless,omitempty"`
	Reason string `json:"reason"`
}

const onlyCustom = "only custom resources and ConfigMaps can be declared"

// kindFaults are tried on "GROUP KIND RESOURCE".
var kindFaults = []fault{
	{If: `^fleet\.cattle\.io `,
		Reason: "Fleet's kinds are built in; to absorb more of their fields, list those under the top-level key noise"},
	{If: `(?i)^ (secret |.* secrets$)`, Reason: "Secrets are never sent to the guard; " + onlyCustom},
	{If: `^[^. ]* `, Unless: `^ ConfigMap (configmaps)?$`,
		Reason: "Kubernetes itself runs on the kinds of that group; " + onlyCustom},
	{
		If: `^(admissionregistration|apiextensions|apiregistration|authentication|authorization|certificates|coordination|discovery|events|` +
			`flowcontrol\.apiserver|internal\.apiserver|networking|node|rbac\.authorization|resource|scheduling|storage|storagemigration)\.k8s\.io `,
		Reason: "Kubernetes itself runs on the kinds of that group; " + onlyCustom,
	},
	{Unless: `^[-.a-z0-9]* `, Reason: "group must be an API group with no version, such as management.cattle.io"},
	{Unless: `^\S* [A-Z][A-Za-z0-9]* `, Reason: "kind must be written as in the object, such as Cluster"},
	{Unless: `^\S* \S* [a-z][-a-z0-9]*$`,
		Reason: "resource must be the plural that `kubectl api-resources` lists, such as clusters"},
}

var pathFaults = []fault{
	{
		Unless: `^[\w/-]+(\[\])*(\.[\w/-]+(\[\])*)*$`,
		Reason: "write a path as top prints it, such as status.conditions[].lastUpdateTime or " +
			"metadata.annotations.example.com/seen",
	},
	{
		If: `^(apiVersion|kind|metadata)($|[.\[])`, Unless: `^metadata\.(labels|annotations)($|\.)`,
		Reason: "an object's identity, finalizers, owners and deletion must always be stored; of metadata, " +
			"only labels and annotations can be named",
	},
	{If: `^(spec|status)$`, Reason: "that would hide real changes; name a field inside it"},
}

func firstFault(faults []fault, text string) error {
	for _, f := range faults {
		if regexp.MustCompile(f.If).MatchString(text) &&
			(f.Unless == "" || !regexp.MustCompile(f.Unless).MatchString(text)) {
			return errors.New(f.Reason)
		}
	}
	return nil
}

// CheckPath says why a declared kind cannot name a path, or returns nil.
func CheckPath(path string) error {
	if err := firstFault(pathFaults, path); err != nil {
		return fmt.Errorf("%.200q: %w", path, err)
	}
	return nil
}

// CheckName says why the kind cannot be declared, or returns nil.
func (d *Declaration) CheckName() error {
	if err := firstFault(kindFaults, d.Group+" "+d.Kind+" "+d.Resource); err != nil {
		return fmt.Errorf("%.200q: %w", d.Kind, err)
	}
	return nil
}

// complete checks an entry that has been read against those before it, and fills in its defaults.
func (d *Declaration) complete(earlier []Declaration) error {
	switch err := d.CheckName(); {
	case err != nil:
		return err
	case slices.ContainsFunc(earlier, func(e Declaration) bool { return e.Group == d.Group && (e.Kind == d.Kind || e.Resource == d.Resource) }):
		return fmt.Errorf("%q: it is declared twice; merge the two entries", d.Kind)
	case len(d.Noise)+len(d.Unordered) == 0 && d.limits.SizeLimit == 0 && d.limits.Creates == budget.CreateLimits{}:
		return fmt.Errorf("%q: an entry needs noise, unordered, size or creates", d.Kind)
	}
	if d.Refresh == "" {
		d.limits.Refresh = DefaultRefresh
	}
	if c := &d.limits.Creates; *c != (budget.CreateLimits{}) {
		c.Bytes, c.BytesPerSecond = cmp.Or(c.Bytes, DefaultCreates.Bytes),
			cmp.Or(c.BytesPerSecond, DefaultCreates.BytesPerSecond)
	}
	return nil
}

// kind turns the entry into a row of the table. It gets a policy only for the requests that the entry has a use for.
func (d *Declaration) kind() *fleet.Kind {
	k := &fleet.Kind{Group: d.Group, Name: d.Kind, Resource: d.Resource, Declared: true, Fields: []fleet.Field{
		{Paths: d.Unordered, FromTop: true, Rule: dedupe.Rule{Class: dedupe.Change, Unordered: true}},
		{Paths: d.Noise, FromTop: true, Rule: dedupe.Rule{Class: dedupe.Noise}},
	}}
	allow := func(class dedupe.Class, treatment fleet.Treatment, policies ...*fleet.Policy) {
		for _, policy := range policies {
			if *policy == nil {
				*policy = fleet.Policy{}
			}
			(*policy)[class] |= treatment
		}
	}
	// Whether the kind has a status subresource is not known, so a path in status takes both ways of writing it.
	for _, path := range slices.Concat(d.Noise, d.Unordered) {
		allow(dedupe.Noise, fleet.Absorb, &k.Update)
		if strings.HasPrefix(path, "status.") {
			allow(dedupe.Noise, fleet.Absorb, &k.Status)
		}
	}
	if d.limits.SizeLimit > 0 {
		allow(dedupe.Change, fleet.Refuse, &k.Create, &k.Update, &k.Status)
	}
	if d.limits.Creates.Bytes > 0 {
		allow(dedupe.Change, fleet.Throttle, &k.Create)
	}
	if d.Group == "" {
		k.Status = nil // A ConfigMap has none.
	}
	return k
}
