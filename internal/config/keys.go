package config

import (
	"slices"

	"github.com/bundleguard/bundleguard/internal/fleet"
)

const namespacesKey = "namespaces"

// clusterKeys are the keys of settingKeys that a namespace cannot have of its own.
var clusterKeys = []string{"etcd.quota", "size.etcdLimit", "totalBudget.bytes", "totalBudget.bytesPerSecond"}

// settingKeys are the keys that hold one value, at the top or under a namespace.
var settingKeys = map[string]func(s *Settings, text string) error{
	"mode":           func(s *Settings, text string) error { return setChoice(&s.Mode, text, Modes...) },
	"noop.action":    func(s *Settings, text string) error { return setChoice(&s.Noop, text, Absorb, Reject) },
	"noop.commits":   func(s *Settings, text string) error { return setChoice(&s.Commits, text, Pass, Absorb) },
	"size.limit":     func(s *Settings, text string) error { return setLimit(&s.SizeLimit, text) },
	"size.etcdLimit": func(s *Settings, text string) error { return setLimit(&s.EtcdLimit, text) },
	"size.warn":      func(s *Settings, text string) error { return setBytes(&s.SizeWarn, text) },

	"budget.samples":        func(s *Settings, text string) error { return setCount(&s.Budget.Samples, text, 10000) },
	"budget.sampleEvery":    func(s *Settings, text string) error { return setPeriod(&s.Budget.SampleEvery, text) },
	"budget.bytes":          func(s *Settings, text string) error { return setBytes(&s.Budget.Bytes, text) },
	"budget.bytesPerSecond": func(s *Settings, text string) error { return setBytes(&s.Budget.BytesPerSecond, text) },
	"budget.maxRefusals":    func(s *Settings, text string) error { return setCount(&s.Budget.MaxRefusals, text, MaxRefusals) },
	"budget.action":         func(s *Settings, text string) error { return setChoice(&s.OverBudget, text, Defer, Reject) },
	"budget.maxDelay":       func(s *Settings, text string) error { return setPeriod(&s.Budget.MaxDelay, text) },
	"budget.flaps":          func(s *Settings, text string) error { return setCount(&s.Budget.Flaps, text, 100) },

	"etcd.quota":                 func(s *Settings, text string) error { return setQuota(&s.EtcdQuota, text) },
	"totalBudget.bytes":          func(s *Settings, text string) error { return setBytes(&s.Budget.TotalBytes, text) },
	"totalBudget.bytesPerSecond": func(s *Settings, text string) error { return setBytes(&s.Budget.TotalBytesPerSecond, text) },
}

// listKeys are the keys that hold a list, at the top only. Each is called for one item.
var listKeys = withNoiseKeys(map[string]listKey{
	"exempt.users":      func(d *draft, text string) error { return addPattern(&d.exempt.Users, text) },
	"exempt.groups":     func(d *draft, text string) error { return addPattern(&d.exempt.Groups, text) },
	"exempt.namespaces": func(d *draft, text string) error { return addPattern(&d.exempt.Namespaces, text) },
	"exempt.selectors": func(d *draft, text string) error {
		selector, err := parseSelector(text)
		d.exempt.Selectors = append(d.exempt.Selectors, selector)
		return err
	},
})

type listKey = func(d *draft, text string) error

// withNoiseKeys adds the key of each kind that takes noise paths.
func withNoiseKeys(keys map[string]listKey) map[string]listKey {
	for _, kind := range slices.DeleteFunc(fleet.BuiltIn(), func(k *fleet.Kind) bool { return k.NoiseKey == "" }) {
		keys["noise."+kind.NoiseKey] = func(d *draft, text string) error {
			d.noise[kind.NoiseKey] = append(d.noise[kind.NoiseKey], text)
			return kind.CheckNoisePath(text)
		}
	}
	return keys
}
