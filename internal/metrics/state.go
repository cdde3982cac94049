package metrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
)

// Collector sends what is read at each scrape rather than counted. A pause, for one, ends with no event.
type Collector func(Scrape)

// Describe implements prometheus.Collector. It names no series, since some come and go.
func (Collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (c Collector) Collect(out chan<- prometheus.Metric) { c(out) }

// Scrape takes series. Their labels are names and values by turns.
type Scrape chan<- prometheus.Metric

// Gauge sends a value that can fall.
func (s Scrape) Gauge(name, help string, value float64, labels ...string) {
	s.send(prometheus.GaugeValue, name, help, value, labels)
}

// Counter sends one that cannot.
func (s Scrape) Counter(name, help string, value float64, labels ...string) {
	s.send(prometheus.CounterValue, name, help, value, labels)
}

// Flag sends a gauge of 1 or 0.
func (s Scrape) Flag(name, help string, holds bool, labels ...string) {
	s.Gauge(name, help, map[bool]float64{true: 1}[holds], labels...)
}

func (s Scrape) send(kind prometheus.ValueType, name, help string, value float64, labels []string) {
	pairs := prometheus.Labels{}
	for pair := range slices.Chunk(labels, 2) {
		pairs[pair[0]] = pair[1]
	}
	// A name that is not UTF-8 makes no label. Leaving that one series out keeps the scrape whole.
	metric, err := prometheus.NewConstMetric(prometheus.NewDesc(prefix+name, help, nil, pairs), kind, value)
	if err == nil {
		s <- metric
	}
}
