// Package metrics turns decisions into Prometheus series, every label of which is bounded.
package metrics

import (
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

const prefix = "bundleguard_"

// Writes are the series that each review adds to.
type Writes struct {
	writes, stored, avoided *prometheus.CounterVec
	rejections, warnings    *prometheus.CounterVec
	failures, unwakeable    *prometheus.CounterVec
	dryRuns                 prometheus.Counter
	sizes, durations        *prometheus.HistogramVec
	// started holds the names of the kinds whose series exist.
	started sync.Map
}

// NewWrites registers the series.
func NewWrites(registry prometheus.Registerer, kinds fleet.Kinds) *Writes {
	factory := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
	}
	histogram := func(name, help, label string, buckets ...float64) *prometheus.HistogramVec {
		return factory.NewHistogramVec(prometheus.HistogramOpts{Name: prefix + name, Help: help, Buckets: buckets},
			[]string{label})
	}
	byWrite := []string{"kind", "subresource", "class", "action"}

	w := &Writes{
		writes: counter("writes_total",
			"Writes seen, each counted by one of the two hooks. Retries and identical writes count too.", byWrite...),
		stored: counter("stored_bytes_total", "Estimated bytes that writes added to etcd.", byWrite...),
		avoided: counter("avoided_bytes_total", "Estimated bytes that the guard avoided storing in etcd.",
			byWrite...),
		rejections: counter("rejections_total", "Writes refused.", "kind", "rule"),
		warnings: counter("size_warnings_total", "Writes that passed, of an object near or over a size limit.",
			"kind", "rule"),
		unwakeable: counter("unwakeable_writes_total",
			"Budgeted writes that could not have been deferred, for want of a way to wake.", "kind"),
		failures: counter("errors_total", "Reviews let through with no decision.", "reason"),
		dryRuns: counter("dry_runs_total",
			"Dry runs answered, which the other counters leave out.").WithLabelValues(),
		sizes: histogram("object_size_bytes", "Size of written objects, without status and managedFields.", "kind",
			4<<10, 16<<10, 64<<10, 256<<10, 512<<10, 768<<10, 1<<20, 1280<<10, 1440<<10, 1536<<10),
		durations: histogram("decision_seconds", "Time from a review's last byte to its answer.", "hook",
			prometheus.ExponentialBuckets(0.0001, 2.5, 11)...),
	}
	w.startAtZero(kinds)
	return w
}

// startAtZero creates the series that alerts rely on, since rate() cannot see the step that creates one.
func (w *Writes) startAtZero(kinds fleet.Kinds) {
	for _, failure := range admission.Failures {
		w.failures.WithLabelValues(string(failure))
	}
	for _, hook := range []admission.Hook{admission.Mutate, admission.Validate} {
		w.durations.WithLabelValues(string(hook))
	}
	for _, kind := range kinds.Where((*fleet.Kind).Guarded) {
		w.startKind(kind)
	}
}

// startKind is also for a kind that a later config declares.
func (w *Writes) startKind(guarded *fleet.Kind) {
	kind := kindLabel(guarded)
	_, started := w.started.LoadOrStore(kind, true)
	if started {
		return
	}
	if guarded.Deferred() {
		w.unwakeable.WithLabelValues(kind)
	}
	rules := []admission.Rule{admission.RuleNoop, admission.RuleChurnBudget, admission.RuleSizeLimit}
	if guarded.Declared {
		rules = []admission.Rule{admission.RuleCreateBudget, admission.RuleUpdateBudget, admission.RuleSizeLimit}
	}
	for _, rule := range rules {
		w.rejections.WithLabelValues(kind, string(rule))
	}
	for _, rule := range admission.WarningRules {
		w.warnings.WithLabelValues(kind, string(rule))
	}
	w.add([]string{kind, "", dedupe.Change.String(), string(admission.Pass)}, 0, 0, 0)
	w.startAvoided(kind, "", guarded.Create)
	w.startAvoided(kind, "", guarded.Update)
	w.startAvoided(kind, "status", guarded.Status)
	if guarded.Update.Allows(dedupe.Relabel, fleet.Absorb) {
		for _, outcome := range admission.Outcomes(admission.Absorb) {
			w.add([]string{kind, "", dedupe.Relabel.String(), outcome.String()}, 0, 0, 0)
		}
	}
}

// startAvoided creates each series in which a policy can avoid bytes. Otherwise increase() would miss all that came
// before the first scrape, which can be a whole rollout, and the dashboard would show less than the commands.
func (w *Writes) startAvoided(kind, subresource string, policy fleet.Policy) {
	for class, treatments := range policy {
		for treatment, action := range actionOf {
			if treatments&treatment != 0 {
				w.avoided.WithLabelValues(kind, subresource, class.String(), string(action))
			}
		}
	}
}

var actionOf = map[fleet.Treatment]admission.Action{
	fleet.Absorb: admission.Absorb, fleet.Defer: admission.Defer,
	fleet.Throttle: admission.Reject, fleet.Refuse: admission.Reject,
}

// Decided counts one review.
func (w *Writes) Decided(d *admission.Decision, took time.Duration) {
	w.durations.WithLabelValues(string(d.Hook)).Observe(took.Seconds())
	if !d.Counted() {
		if d.Judged {
			w.dryRuns.Inc()
		}
		return
	}

	if d.Kind.Declared {
		w.startKind(d.Kind)
	}
	kind, action := kindLabel(d.Kind), d.Outcome
	var avoided int64
	if d.Enforced {
		avoided = d.AvoidedBytes
	}
	w.add([]string{kind, d.Request.Subresource, d.Class.String(), action.String()}, 1, d.StoredBytes, avoided)
	if d.Unwakeable {
		w.unwakeable.WithLabelValues(kind).Inc()
	}
	w.sizes.WithLabelValues(kind).Observe(float64(d.Size))

	switch {
	case d.Refused():
		w.rejections.WithLabelValues(kind, string(d.Rule)).Inc()
	case slices.Contains(admission.WarningRules, d.Rule):
		w.warnings.WithLabelValues(kind, string(d.Rule)).Inc()
	}
}

// Failed counts a review that was let through with no decision.
func (w *Writes) Failed(failure admission.Failure) {
	w.failures.WithLabelValues(string(failure)).Inc()
}

func (w *Writes) add(labels []string, writes, stored, avoided int64) {
	w.writes.WithLabelValues(labels...).Add(float64(writes))
	w.stored.WithLabelValues(labels...).Add(float64(stored))
	w.avoided.WithLabelValues(labels...).Add(float64(avoided))
}

// kindLabel is bounded by the table of kinds, since any other kind has no resource.
func kindLabel(kind *fleet.Kind) string {
	if kind.Resource == "" {
		return "other"
	}
	return kind.String()
}
