package server

import (
	"cmp"
	"math"
	"time"

	"github.com/bundleguard/bundleguard/internal/adminapi"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/metrics"
	"github.com/bundleguard/bundleguard/internal/version"
)

// topObjects is how many objects get series of their own.
const topObjects = 10

// status is the guard's account of itself, for the status command and for a scrape alike.
func (g *guard) status() adminapi.Status {
	current, now := g.config.Current(), time.Now().UTC()
	_, kept := g.kept.Records()
	s := adminapi.Status{
		Version: version.String(), Now: now, Mode: current.Mode, NamespaceModes: map[string]config.Mode{},
		CertificateExpiry: g.certificateExpiry().UTC(), Seen: g.tracker.Summary(), Wakes: new(g.waker.Status()),
		Kept:    &kept,
		Commits: current.Commits, BudgetAction: current.OverBudget, EndingExceptions: current.Exceptions.Ending(now),
		Warnings: append(current.Warnings(now), current.Budget.Warnings(g.options.Replicas)...),
	}
	s.EtcdQuota, s.NoEtcdQuota = current.EtcdQuota.Fields()
	s.MaxDelay.Duration = current.Budget.MaxDelay
	s.NamespaceCommits = map[string]config.Action{}
	for namespace, settings := range current.Namespaces {
		s.MaxDelay.Duration = max(s.MaxDelay.Duration, settings.Budget.MaxDelay)
		if settings.Mode != current.Mode {
			s.NamespaceModes[namespace] = settings.Mode
		}
		if settings.Commits != current.Commits {
			s.NamespaceCommits[namespace] = settings.Commits
		}
	}
	for _, entry := range current.Declared {
		settings := current.For(fleet.Object{Kind: entry.Name()})
		kind := adminapi.DeclaredKind{Entry: entry, Mode: settings.Mode}
		if settings.Above > 0 {
			kind.Armed = new(g.engine.IsArmed(settings))
		}
		s.Kinds = append(s.Kinds, kind)
	}
	if err := g.config.Problem(); err != nil {
		s.ConfigProblem = err.Error()
	}
	s.Paused, s.PausedUntil = g.pause.State()
	return s
}

func (g *guard) scrape(out metrics.Scrape) {
	s, current := g.status(), g.config.Current()
	out.Flag("build_info", "Always 1, labelled with the version.", true, "version", s.Version)
	for _, mode := range config.Modes {
		out.Flag("mode", "1 for the mode in force, outside namespaces that have their own.", mode == g.mode(), "mode",
			string(mode))
	}
	for _, kind := range s.Kinds {
		if kind.Armed != nil {
			out.Flag("kind_armed", "1 while etcd is as full as the above of a declared kind.", *kind.Armed,
				"kind", kind.Entry.Name())
		}
	}
	out.Flag("paused", "1 while the guard is paused.", s.Paused)
	out.Flag("config_stale", "1 while the config file is bad and the last good config is in force.",
		s.ConfigProblem != "")
	out.Gauge("size_limit_bytes", "size.limit, outside namespaces that have their own.", float64(current.SizeLimit))
	out.Gauge("max_delay_seconds", "budget.maxDelay, outside namespaces that have their own.",
		current.Budget.MaxDelay.Seconds())
	if quota, known := g.config.knownQuota(); known {
		bytes := cmp.Or(float64(quota.Bytes()), math.Inf(1))
		out.Gauge("etcd_quota_bytes", "etcd's quota, or +Inf if there is none.", bytes)
	}
	if !s.CertificateExpiry.IsZero() {
		out.Gauge("certificate_expiry_timestamp_seconds",
			"When the serving certificate expires. Absent until there is one.", float64(s.CertificateExpiry.Unix()))
	}
	for hook, is := range g.registration.Registered() {
		out.Flag("webhook_registered", "1 while the hook's configuration exists and names the guard's Service.", is,
			"hook", hook)
	}

	for table, size := range map[string]func() (int, uint64){"budget": g.ledger.Size, "churn": g.tracker.Size} {
		objects, evictions := size()
		out.Gauge("tracked_objects", "Objects in one of the bounded tables.", float64(objects), "table", table)
		out.Counter("evictions_total", "Objects forgotten to make room for others.", float64(evictions), "table", table)
	}
	for stream, lines := range map[string]*asyncWriter{"audit": g.auditLines, "log": g.logLines} {
		out.Counter("dropped_lines_total", "Audit or log lines lost to a full disk or a stuck reader.",
			float64(lines.Dropped()), "stream", stream)
	}
	for listener, open := range g.connections {
		out.Counter("closed_connections_total", "Connections closed to make room for new ones.", float64(open.Closed()),
			"listener", listener)
	}

	scrapeWakes(out, s.Wakes, s.Now)
	for purpose, n := range map[string]int64{
		"wake": s.Wakes.WakeBytes, "record": s.Wakes.CheckpointBytes, "audit": g.forKept.Spent(),
		"event": g.forEvents.Spent(), "history": g.history.Allowance.Spent(),
	} {
		out.Counter("own_written_bytes_total", "Bytes that the guard's own writes added to etcd.", float64(n),
			"purpose", purpose)
	}

	for _, o := range g.tracker.Busiest(topObjects) {
		// Prometheus attaches its own namespace label to a pod's series, so an object's labels have other names.
		labels := []string{"kind", o.Kind, "object_namespace", o.Namespace, "object_name", o.Name}
		out.Gauge("top_object_stored_bytes_per_second", "Recent bytes stored, for the ten busiest objects.",
			o.StoredRate, labels...)
		out.Gauge("top_object_avoided_bytes_per_second", "Recent bytes avoided, for the ten busiest objects.",
			o.AvoidedRate, labels...)
		out.Gauge("top_object_avoidable_bytes_per_second",
			"The part of the recent bytes stored that enforce mode would have avoided.", o.AvoidableRate, labels...)
		out.Gauge("top_object_size_bytes", "Size of each of the ten busiest objects.", float64(o.Size), labels...)
	}
}
