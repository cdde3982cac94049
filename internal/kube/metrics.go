package kube

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Metrics are one scrape's samples, by the name of their family. The counters are those of one API server, and behind a
// load balancer the next scrape may reach another: compare Started before subtracting.
type Metrics map[string]model.Vector

// Metrics scrapes the API server.
func (c *Cluster) Metrics(ctx context.Context) (Metrics, error) { return scrape(ctx, c, ParseMetrics) }

// Counters scrapes the API server, in little memory.
func (c *Cluster) Counters(ctx context.Context) (Counters, error) {
	return scrape(ctx, c, readCounters)
}

func scrape[Result any](
	ctx context.Context,
	c *Cluster,
	read func(io.Reader) (Result, error),
) (result Result, err error) {
	stream, err := c.Core.RESTClient().Get().AbsPath("/metrics").SetHeader("Accept", "text/plain").Stream(ctx)
	if err == nil {
		defer stream.Close()
		result, err = read(stream)
	}
	return result, c.Explain(err,
		Attempt{To: "read the API server's /metrics", IfForbidden: "ask for get on the non-resource URL /metrics"})
}

// readCounters parses only the lines that count. With Rancher's CRDs a scrape has many megabytes, nearly all of them
// histograms.
func readCounters(text io.Reader) (Counters, error) {
	const maxKept = 4 << 20
	wanted := map[string]bool{
		startFamily: true, storageFamily: true, oldStorageFamily: true, requestsFamily: true,
		bodiesFamily + "_sum": true,
		changesFamily:         true, oldObjectsFamily: true, objectsFamily: true, sizesFamily: true, kineFamily: true,
	}
	var kept bytes.Buffer
	lines := bufio.NewScanner(text)
	for lines.Scan() {
		if line := lines.Bytes(); wanted[string(line[:max(0, bytes.IndexAny(line, "{ "))])] {
			kept.Write(line)
			kept.WriteByte('\n')
		}
		if kept.Len() > maxKept {
			return Counters{}, errors.New("its counters of requests and objects take over 4 MiB")
		}
	}
	if err := lines.Err(); err != nil {
		return Counters{}, err
	}
	metrics, err := ParseMetrics(&kept)
	return metrics.Counters(), err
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
func (m Metrics) Started() float64 { return m.Max(startFamily) }

// StorageBytes returns the size of etcd's file, or of the largest if Events have an etcd of their own. It is zero when
// etcd took over a second to answer, as one that is being filled may.
func (m Metrics) StorageBytes() int64 {
	return int64(max(m.Max(storageFamily), m.Max(oldStorageFamily)))
}
