// Package config reads and checks the guard's settings.
package config

import (
	"path"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/bundleguard/bundleguard/internal/admission/budget"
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

// AssumedQuota is etcd's own default, which RKE2 and k3s keep.
const AssumedQuota = 2 << 30

// Settings are what a namespace may have of its own.
type Settings struct {
	Mode Mode
	// Noop is for a write that changes nothing, and OverBudget for one beyond its budget.
	Noop, OverBudget Action
	// SizeLimit and SizeWarn are in bytes, without status and managedFields.
	SizeLimit, SizeWarn int64
	// EtcdLimit is the largest request that etcd takes, and that the API server will send it.
	EtcdLimit int64
	// EtcdQuota is the size at which etcd stops taking writes, or zero if the config does not say.
	EtcdQuota int64
	Budget    budget.Limits
}

func defaultSettings() Settings {
	return Settings{
		Mode:       Enforce,
		Noop:       Absorb,
		OverBudget: Defer,
		SizeLimit:  1440 << 10, // Takes kube-prometheus-stack, and leaves 96 KiB for status below etcd's limit.
		SizeWarn:   768 << 10,
		EtcdLimit:  1536 << 10,
		Budget: budget.Limits{
			Samples: 3, SampleEvery: time.Minute,
			Bytes: 256 << 10, BytesPerSecond: 4 << 10,
			MaxRefusals: MaxRefusals, MaxDelay: 2 * time.Minute, Flaps: 3,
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

	// warnings are those that the settings no longer show.
	warnings []string
}

// For returns the settings for an object: its namespace's, or else those of its Bundle's namespace.
func (c *Config) For(object fleet.Object) Settings {
	for _, namespace := range [...]string{object.Namespace, object.Workspace} {
		if settings, ok := c.Namespaces[namespace]; ok {
			return settings
		}
	}
	return c.Settings
}

// Exemptions name the writes that the guard only counts. Names may hold *.
type Exemptions struct {
	Users, Groups, Namespaces []string
	Selectors                 []labels.Selector
}

// Cover reports whether any exemption matches. It calls objectLabels only if there is a selector.
func (e *Exemptions) Cover(user string, groups []string, object fleet.Object, objectLabels func() labels.Set) bool {
	if matchesAny(e.Users, user) || matchesAny(e.Groups, groups...) || matchesAny(e.Namespaces, object.Namespace, object.Workspace) {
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
			if matched, _ := path.Match(pattern, name); matched || pattern == name {
				return true
			}
		}
	}
	return false
}
