package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/bundleguard/bundleguard/internal/admission/budget"
	"github.com/bundleguard/bundleguard/internal/admission/config"
	"github.com/bundleguard/bundleguard/internal/record/churn"
)

// topObjects is how many objects get series of their own.
const topObjects = 10

// table is a bounded table of objects.
type table interface {
	Len() int
	Evictions() uint64
}

// State is a collector for what is read at each scrape rather than counted. A pause, for one, ends with no event.
type State struct {
	Version string
	Config  func() *config.Config
	// ConfigProblem returns why the last reload failed, or nil.
	ConfigProblem func() error
	// Mode returns the mode in force, which a pause overrides.
	Mode   func() config.Mode
	Paused func() bool
	// CertificateExpiry returns zero while there is no certificate.
	CertificateExpiry func() time.Time
	Budgets           *budget.Ledger
	Churn             *churn.Tracker
	Dropped           map[string]func() uint64
	// Closed counts each listener's connections that were closed to make room.
	Closed map[string]func() uint64
	// Registered says, by hook, whether the API server is told to call it.
	Registered func() map[string]bool
}

// OwnWrites adds a purpose to the series that counts the waker's writes.
func OwnWrites(purpose string, bytes func() float64) prometheus.Collector {
	return prometheus.NewCounterFunc(prometheus.CounterOpts{
		Name: prefix + "own_written_bytes_total", Help: "Bytes that the guard's own writes added to etcd.", ConstLabels: prometheus.Labels{"purpose": purpose},
	}, bytes)
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(prefix+name, help, labels, nil)
}

// Prometheus attaches its own namespace label to a pod's series, so an object's labels have other names.
var byObject = []string{"kind", "object_namespace", "object_name"}

var (
	buildInfo    = describe("build_info", "Always 1, labelled with the version.", "version")
	mode         = describe("mode", "1 for the mode in force, outside namespaces that have their own.", "mode")
	paused       = describe("paused", "1 while the guard is paused.")
	expiry       = describe("certificate_expiry_timestamp_seconds", "When the serving certificate expires. Absent until there is one.")
	configStale  = describe("config_stale", "1 while the config file is bad and the last good config is in force.")
	sizeLimit    = describe("size_limit_bytes", "size.limit, outside namespaces that have their own.")
	tracked      = describe("tracked_objects", "Objects in one of the bounded tables.", "table")
	evictions    = describe("evictions_total", "Objects forgotten to make room for others.", "table")
	dropped      = describe("dropped_lines_total", "Audit or log lines lost to a full disk or a stuck reader.", "stream")
	closed       = describe("closed_connections_total", "Connections closed to make room for new ones.", "listener")
	registered   = describe("webhook_registered", "1 while the hook's configuration exists and names the guard's Service.", "hook")
	topStored    = describe("top_object_stored_bytes_per_second", "Recent bytes stored, for the ten busiest objects.", byObject...)
	topAvoided   = describe("top_object_avoided_bytes_per_second", "Recent bytes avoided, for the ten busiest objects.", byObject...)
	topAvoidable = describe("top_object_avoidable_bytes_per_second", "The part of the recent bytes stored that enforce mode would have avoided.", byObject...)
	topSize      = describe("top_object_size_bytes", "Size of each of the ten busiest objects.", byObject...)
)

// Describe implements prometheus.Collector.
func (s *State) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		buildInfo, mode, paused, expiry, configStale, sizeLimit, tracked, evictions, dropped, closed, registered,
		topStored, topAvoided, topAvoidable, topSize,
	} {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (s *State) Collect(out chan<- prometheus.Metric) {
	send := func(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) {
		// A name that is not UTF-8 makes no label. Leaving that one series out keeps the scrape whole.
		if metric, err := prometheus.NewConstMetric(desc, kind, value, labels...); err == nil {
			out <- metric
		}
	}
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue

	send(buildInfo, gauge, 1, s.Version)
	for _, m := range config.Modes {
		send(mode, gauge, oneIf(m == s.Mode()), string(m))
	}
	send(paused, gauge, oneIf(s.Paused()))
	if at := s.CertificateExpiry(); !at.IsZero() {
		send(expiry, gauge, float64(at.Unix()))
	}
	send(configStale, gauge, oneIf(s.ConfigProblem() != nil))
	send(sizeLimit, gauge, float64(s.Config().SizeLimit))
	for name, table := range map[string]table{"budget": s.Budgets, "churn": s.Churn} {
		send(tracked, gauge, float64(table.Len()), name)
		send(evictions, counter, float64(table.Evictions()), name)
	}
	for stream, count := range s.Dropped {
		send(dropped, counter, float64(count()), stream)
	}
	for listener, count := range s.Closed {
		send(closed, counter, float64(count()), listener)
	}
	for hook, is := range s.Registered() {
		send(registered, gauge, oneIf(is), hook)
	}
	for _, object := range s.Churn.Busiest(topObjects) {
		labels := []string{object.Kind, object.Namespace, object.Name}
		send(topStored, gauge, object.StoredRate, labels...)
		send(topAvoided, gauge, object.AvoidedRate, labels...)
		send(topAvoidable, gauge, object.AvoidableRate, labels...)
		send(topSize, gauge, float64(object.Size), labels...)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
