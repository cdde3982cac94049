package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

// DefaultRefresh is how old the stored noise of a declared kind may get, unless its entry says otherwise.
const DefaultRefresh = 30 * time.Second

// DefaultKindBudget fills in what an entry's updates or creates leaves out.
var DefaultKindBudget = budget.KindBudget{Bytes: 8 << 20, BytesPerSecond: 16 << 10}

// Declaration is an entry of kinds, with each value as the config spells it.
type Declaration struct {
	Group     string   `json:"group" yaml:"group"`
	Kind      string   `json:"kind" yaml:"kind"`
	Resource  string   `json:"resource" yaml:"resource"`
	Mode      Mode     `json:"mode,omitempty" yaml:"mode,omitempty"`
	Above     string   `json:"above,omitempty" yaml:"above,omitempty"`
	Noise     []string `json:"noise,omitempty" yaml:"noise,omitempty"`
	Unordered []string `json:"unordered,omitempty" yaml:"unordered,omitempty"`
	Refresh   string   `json:"refresh,omitempty" yaml:"refresh,omitempty"`
	Size      struct {
		Limit string `json:"limit" yaml:"limit"`
	} `json:"size,omitzero" yaml:"size,omitempty,flow"`
	Updates ByteBudget   `json:"updates,omitzero" yaml:"updates,omitempty,flow"`
	Creates CreateBudget `json:"creates,omitzero" yaml:"creates,omitempty,flow"`

	// limits has the values that the entry's text stands for.
	limits KindLimits
	// sizeLimit takes the place of Settings.SizeLimit. Zero means no limit.
	sizeLimit int64
}

// CreateBudget is an entry's creates, as it is written.
type CreateBudget struct {
	ByteBudget `yaml:",inline"`
	Selector   string `json:"selector,omitempty" yaml:"selector,omitempty"`
}

// Name is the kind's name in every output.
func (d *Declaration) Name() string {
	return fleet.KindName(schema.GroupKind{Group: d.Group, Kind: d.Kind})
}

// declaration checks an entry against the config so far, and fills in its limits.
func (v *validator) declaration(path *field.Path, d *Declaration, c *Config) {
	d.limits.Refresh = DefaultRefresh
	read(v, path.Child("mode"), string(d.Mode), oneOf(Modes...), &d.Mode)
	v.checkEach(path.Child("noise"), d.Noise, CheckPath)
	v.checkEach(path.Child("unordered"), d.Unordered, CheckPath)
	read(v, path.Child("refresh"), d.Refresh, parsePeriodOrZero, &d.limits.Refresh)
	read(v, path.Child("size", "limit"), d.Size.Limit, parseLimit, &d.sizeLimit)
	read(v, path.Child("above"), d.Above, parsePercentage, &d.limits.Above)
	if d.Updates != (ByteBudget{}) {
		d.limits.Updates = v.kindBudget(path.Child("updates"), d.Updates)
	}
	if d.Creates != (CreateBudget{}) {
		d.limits.Creates = v.kindBudget(path.Child("creates"), d.Creates.ByteBudget)
		read(v, path.Child("creates", "selector"), d.Creates.Selector, parseSelector, &d.limits.CreateSelector)
	}

	if d.Updates != (ByteBudget{}) && d.limits.Refresh == 0 {
		v.check(path.Child("refresh"), errors.New("cannot be 0 with updates, since it is how long an update may be "+
			"held back; leave it out, or give a duration such as 30s"))
	}
	if d.Above != "" && c.EtcdQuota == NoQuota {
		v.check(path.Child("above"), errors.New("is a share of etcd's quota, but etcd.quota is none; "+
			"leave it out, or set etcd.quota to the size that the datastore may reach"))
	}

	path = path.Child("kind")
	v.check(path, d.CheckName())
	isSameKind := func(e Declaration) bool {
		return e.Group == d.Group && (e.Kind == d.Kind || e.Resource == d.Resource)
	}
	if slices.ContainsFunc(c.Declared, isSameKind) {
		v.check(path, fmt.Errorf("%q: it is declared twice; merge the two entries", d.Kind))
	}
	if !d.kind().Guarded() {
		v.check(path, fmt.Errorf("%q: an entry needs noise, unordered, size, updates or creates", d.Kind))
	}
}

// kindBudget reads updates or creates, with the defaults for what the entry leaves out.
func (v *validator) kindBudget(path *field.Path, written ByteBudget) budget.KindBudget {
	limits := DefaultKindBudget
	v.byteBudget(path, written, &limits.Bytes, &limits.BytesPerSecond)
	return limits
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
	if d.sizeLimit > 0 {
		allow(dedupe.Change, fleet.Refuse, &k.Create, &k.Update, &k.Status)
	}
	if d.limits.Updates.Bytes > 0 {
		for class := dedupe.Identical; class <= max(dedupe.Change, dedupe.Relabel); class++ {
			allow(class, fleet.Throttle, &k.Update, &k.Status)
		}
	}
	if d.limits.Creates.Bytes > 0 {
		allow(dedupe.Change, fleet.Throttle, &k.Create)
	}
	if d.Group == "" {
		k.Status = nil // A ConfigMap has none.
	}
	return k
}
