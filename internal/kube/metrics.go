package kube

import (
	"context"
	"io"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Metrics are one scrape's samples, by the name of their family. The counters are those of one API server, and behind a
// load balancer the next scrape may reach another: compare Started before subtracting.
type Metrics map[string]model.Vector

// Metrics scrapes the API server.
func (c *Cluster) Metrics(ctx context.Context) (Metrics, error) {
	attempt := Attempt{To: "read the API server's /metrics", IfForbidden: "ask for get on the non-resource URL /metrics"}
	stream, err := c.Core.RESTClient().Get().AbsPath("/metrics").SetHeader("Accept", "text/plain").Stream(ctx)
	if err != nil {
		return nil, c.Explain(err, attempt)
	}
	defer stream.Close()
	metrics, err := ParseMetrics(stream)
	return metrics, c.Explain(err, attempt)
}

// ParseMetrics reads Prometheus's text format.
func ParseMetrics(text io.Reader) (Metrics, error) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(text)
	if err != nil {
		return nil, err
	}
	metrics := Metrics{}
	for name, family := range families {
		if metrics[name], err = expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family); err != nil {
			return nil, err
		}
	}
	return metrics, nil
}

// Max returns the largest sample of a family, or zero.
func (m Metrics) Max(name string) (largest float64) {
	for _, sample := range m[name] {
		largest = max(largest, float64(sample.Value))
	}
	return largest
}

// Started returns when the API server that answered was started, in seconds since 1970.
func (m Metrics) Started() float64 { return m.Max("process_start_time_seconds") }

// StorageBytes returns the size of etcd's file, or of the largest if Events have an etcd of their own. It is zero when
// etcd took over a second to answer, as one that is being filled may.
func (m Metrics) StorageBytes() int64 {
	// The second name is from before Kubernetes 1.28.
	return int64(max(m.Max("apiserver_storage_size_bytes"), m.Max("apiserver_storage_db_total_size_in_bytes")))
}
