package incluster

import "github.com/prometheus/client_golang/prometheus"

var (
	expiryDesc = prometheus.NewDesc("bundleguard_certificate_expiry_timestamp_seconds", "When the serving certificate expires. Absent until there is one.", nil, nil)
	pausedDesc = prometheus.NewDesc("bundleguard_paused", "1 while the guard is paused.", nil, nil)
)

// collector reads the runtime at each scrape, since a pause ends by the clock and with no event.
type collector struct{ runtime *Runtime }

func (collector) Describe(out chan<- *prometheus.Desc) {
	out <- expiryDesc
	out <- pausedDesc
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	if expiry := c.runtime.CertificateExpiry(); !expiry.IsZero() {
		out <- prometheus.MustNewConstMetric(expiryDesc, prometheus.GaugeValue, float64(expiry.Unix()))
	}
	value := 0.0
	if paused, _ := c.runtime.Pause(); paused {
		value = 1
	}
	out <- prometheus.MustNewConstMetric(pausedDesc, prometheus.GaugeValue, value)
}
