// Package config reads and checks the guard's settings.
package config

import (
	"path"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

// Mode says how far the guard goes.
type Mode string

// The modes.
const (
	// Observe records what the guard would do.
	Observe Mode = "observe"
	// Warn also tells the writer.
	Warn Mode = "warn"
	// Enforce does it.
	Enforce Mode = "enforce"
)

// Modes lists every mode.
var Modes = []Mode{Observe, Warn, Enforce}

// Action says how a write is kept out of etcd.
type Action string

// The actions.
const (
	// Pass stores the write after all.
	Pass Action = "pass"
	// Absorb tells the writer that it succeeded, and stores nothing.
	Absorb Action = "absorb"
	// Defer does the same, and wakes the writer later.
	Defer Action = "defer"
	// Reject refuses the write.
	Reject Action = "reject"
)

// MaxRefusals is the most refusals in a row that still keep the promise of two minutes. Fleet's backoff doubles from
// 5 ms, so the waits after 14 failures add up to 82 s, and after 15 to 164 s.
const MaxRefusals = 14

// APIServerLimit is the largest request that the API server's etcd client sends. No flag raises it.
const APIServerLimit = 2 << 20

// Settings are what a namespace may have of its own.
type Settings struct {
	Mode Mode
	// Noop is for a write that changes nothing, Commits for one that changes only the commit label, and OverBudget for
	// one beyond its budget.
	Noop, Commits, OverBudget Action
	// SizeLimit and SizeWarn are in bytes, without status and managedFields.
	SizeLimit, SizeWarn int64
	// EtcdLimit is the largest request that etcd takes, and that the API server will send it.
	EtcdLimit int64
	EtcdQuota Quota
	Budget    budget.Limits
	// KindLimits are set only for an object of a declared kind. Its SizeLimit then comes from that entry too.
	KindLimits
}

// KindLimits are the settings that only an entry of kinds has.
type KindLimits struct {
	// Refresh is how old the stored noise may get while it is being written. Zero means any age.
	Refresh time.Duration
	// Updates is the budget for the kind's updates, and Creates that for its new objects. Zero means none.
	Updates, Creates budget.KindBudget
	// CreateSelector picks the new objects that Creates is for. Nil means all.
	CreateSelector labels.Selector
	// Above is the share of its quota, from 0 to 1, that etcd must reach before a write is refused. Zero means always.
	Above float64
}

func defaultSettings() Settings {
	return Settings{
		Mode:       Enforce,
		Noop:       Absorb,
		Commits:    Pass,
		OverBudget: Defer,
		SizeLimit:  1440 << 10, // Takes kube-prometheus-stack, and leaves 96 KiB for status below etcd's limit.
		SizeWarn:   768 << 10,
		EtcdLimit:  fleet.DefaultEtcdLimit,
		Budget: budget.Limits{
			Samples: 3, SampleEvery: time.Minute,
			Bytes: 16 << 10, BytesPerSecond: 512,
			MaxRefusals: MaxRefusals, MaxDelay: 2 * time.Minute, Flaps: 1,
			// Ten minutes of this, the longest that etcd keeps history, are 166 MiB of its 2 GiB.
			TotalBytes: 16 << 20, TotalBytesPerSecond: 256 << 10,
		},
	}
}

// Config is a checked configuration. It does not change once it is read.
type Config struct {
	// Settings hold wherever Namespaces has no entry.
	Settings
	Namespaces map[string]Settings
	Exempt     Exemptions
	Exceptions Exceptions
	// Kinds is the table of all kinds that the guard knows, with the noise paths added.
	Kinds fleet.Kinds
	// Declared are the entries of kinds, from which the table has all that are not Fleet's.
	Declared []Declaration

	// ownMode holds the namespaces that name a mode.
	ownMode map[string]bool

	// warnings are about values that were corrected while reading, and so cannot be found in the settings.
	warnings []string
}

// For returns the settings for an object: its namespace's, or else those of its Bundle's namespace, with its kind's
// entry on top.
func (c *Config) For(object fleet.Object) Settings {
	settings, ownMode := c.Settings, false
	for _, namespace := range [...]string{object.Workspace, object.Namespace} {
		if own, ok := c.Namespaces[namespace]; ok {
			settings, ownMode = own, c.ownMode[namespace]
		}
	}
	entry := c.Declaration(object.Kind)
	if entry == nil {
		return settings
	}
	settings.SizeLimit, settings.KindLimits = entry.sizeLimit, entry.limits
	// Where both the kind and the namespace name a mode, the one that does less holds.
	if entry.Mode != "" && (!ownMode || slices.Index(Modes, entry.Mode) < slices.Index(Modes, settings.Mode)) {
		settings.Mode = entry.Mode
	}
	return settings
}

// Declaration returns the entry for a kind, given its name as outputs spell it, or nil.
func (c *Config) Declaration(kind string) *Declaration {
	if fleet.IsOwn(kind) {
		return nil
	}
	for i := range c.Declared {
		if c.Declared[i].Name() == kind {
			return &c.Declared[i]
		}
	}
	return nil
}

// Exemptions name the writes that the guard only counts. Names may hold *.
type Exemptions struct {
	Users, Groups, Namespaces []string
	Selectors                 []labels.Selector
}

// Cover reports whether any exemption matches. It calls objectLabels only if there is a selector.
func (e *Exemptions) Cover(user string, groups []string, object fleet.Object, objectLabels func() labels.Set) bool {
	if matchesAny(e.Users, user) || matchesAny(e.Groups, groups...) ||
		matchesAny(e.Namespaces, object.Namespace, object.Workspace) {
		return true
	}
	if len(e.Selectors) == 0 {
		return false
	}
	set := objectLabels()
	return slices.ContainsFunc(e.Selectors, func(selector labels.Selector) bool { return selector.Matches(set) })
}

func matchesAny(patterns []string, names ...string) bool {
	for _, pattern := range patterns {
		for _, name := range names {
			matched, _ := path.Match(pattern, name) // The pattern has been checked.
			if matched || pattern == name {
				return true
			}
		}
	}
	return false
}
