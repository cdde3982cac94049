package config

import (
	"cmp"
	"maps"

	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// Quota is the size in bytes at which etcd stops taking writes. Zero means that nobody has said.
type Quota int64

const (
	// NoQuota is that of a datastore which grows until its disk is full.
	NoQuota Quota = -1
	// AssumedQuota is etcd's own default, which RKE2 and k3s keep.
	AssumedQuota = 2 << 30
)

// QuotaOf is the reverse of Fields.
func QuotaOf(bytes int64, none bool) Quota {
	if none {
		return NoQuota
	}
	return Quota(bytes)
}

// Fields gives the quota as JSON holds it. A release that predates NoQuota reads only bytes, and takes zero for unset.
func (q Quota) Fields() (bytes int64, none bool) { return max(0, int64(q)), q == NoQuota }

// Assumed reports whether Bytes is etcd's default for want of a setting.
func (q Quota) Assumed() bool { return q == 0 }

// Bytes returns the quota to go by, or zero if there is none.
func (q Quota) Bytes() int64 { return max(0, cmp.Or(int64(q), AssumedQuota)) }

// String reads "a quota of 8.00 GiB", "an assumed quota of 2.00 GiB" or "no quota".
func (q Quota) String() string {
	switch {
	case q == NoQuota:
		return "no quota"
	case q.Assumed():
		return "an assumed quota of " + printers.Bytes(q.Bytes())
	}
	return "a quota of " + printers.Bytes(q.Bytes())
}

// OnKine returns the config as it holds where k3s keeps its objects in SQLite or SQL. kine has no quota, and takes
// whatever request the API server sends it. A size.etcdLimit other than the default still holds.
func (c *Config) OnKine() *Config {
	adapt := func(s Settings) Settings {
		s.EtcdQuota = NoQuota
		if s.EtcdLimit == fleet.DefaultEtcdLimit {
			s.EtcdLimit = APIServerLimit
		}
		return s
	}
	adapted := *c
	adapted.Settings, adapted.Namespaces = adapt(c.Settings), maps.Clone(c.Namespaces)
	for namespace, settings := range c.Namespaces {
		adapted.Namespaces[namespace] = adapt(settings)
	}
	return &adapted
}
