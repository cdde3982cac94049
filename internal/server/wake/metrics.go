package wake

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/bundleguard/bundleguard/internal/admission/config"
)

// Collector turns a Status into metrics at each scrape.
type Collector struct {
	Status func() Status
	Config func() *config.Config
}

// Describe implements prometheus.Collector.
func (c Collector) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, out) }

// Collect implements prometheus.Collector.
func (c Collector) Collect(out chan<- prometheus.Metric) {
	send := func(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("bundleguard_"+name, help, nil, labels), kind, value)
	}
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	works := func(problem string) float64 { return float64(1 - min(len(problem), 1)) }

	s := c.Status()
	for _, k := range s.Kinds {
		var age time.Duration
		if k.Behind > 0 {
			age = time.Since(k.Since)
		}
		byKind := prometheus.Labels{"kind": k.Kind}
		send(gauge, "behind_objects", "Objects whose latest status is deferred.", float64(k.Behind), byKind)
		send(gauge, "behind_seconds", "How long the object that fell behind first has been so.", age.Seconds(), byKind)
		send(gauge, "can_wake", "1 while the guard can wake the kind's controller, and so defer.", works(k.Problem), byKind)
	}
	for result, n := range map[string]int64{"ok": s.Wakes, "failed": s.Failures} {
		send(counter, "wakes_total", "Wakes sent.", float64(n), prometheus.Labels{"result": result})
	}
	for purpose, n := range map[string]int64{"wake": s.WakeBytes, "record": s.RecordBytes} {
		send(counter, "own_written_bytes_total", "Bytes that the guard's own writes added to etcd.", float64(n), prometheus.Labels{"purpose": purpose})
	}
	send(gauge, "behind_recorded", "1 unless the last write of the record of what is behind failed.", works(s.RecordProblem), nil)
	send(gauge, "max_delay_seconds", "budget.maxDelay, outside namespaces that have their own.", c.Config().Budget.MaxDelay.Seconds(), nil)
}
