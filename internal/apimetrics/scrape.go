// Package apimetrics reads the API server's /metrics, which say how large etcd is and which resources are being
// written.
package apimetrics

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/bundleguard/bundleguard/internal/kube"
)

// Read scrapes the API server once.
func Read(ctx context.Context, cluster *kube.Cluster) (reading Reading, err error) {
	stream, err := cluster.Core.RESTClient().Get().AbsPath("/metrics").SetHeader("Accept", "text/plain").Stream(ctx)
	if err == nil {
		defer stream.Close()
		reading, err = Parse(stream)
	}
	reading.At = time.Now()
	return reading, cluster.Explain(err, kube.Attempt{
		To: "read the API server's /metrics", IfForbidden: "ask for get on the non-resource URL /metrics",
	})
}

// ReadSize scrapes again if etcd's size is missing, as it is when etcd is slow to answer. It may give up without it.
func ReadSize(ctx context.Context, cluster *kube.Cluster) (Reading, error) {
	return readUntil(ctx, cluster, func(r Reading) bool { return r.StorageBytes > 0 })
}

// Since returns what was written since an earlier reading. Behind a load balancer it scrapes again to meet the API
// server that gave that reading. If it does not, it knows of no write.
func Since(ctx context.Context, cluster *kube.Cluster, before Reading) (*Activity, error) {
	latest, err := readUntil(ctx, cluster, func(r Reading) bool { return r.Started == before.Started })
	if err != nil {
		return nil, err
	}
	return latest.Since(before), nil
}

// Watch returns what is written during the next span.
func Watch(ctx context.Context, cluster *kube.Cluster, span time.Duration) (*Activity, error) {
	before, err := Read(ctx, cluster)
	if err != nil {
		return nil, err
	}
	select {
	case <-ctx.Done():
	case <-time.After(span):
	}
	return Since(ctx, cluster, before)
}

func readUntil(ctx context.Context, cluster *kube.Cluster, suits func(Reading) bool) (Reading, error) {
	for attempts := 4; ; attempts-- {
		reading, err := Read(ctx, cluster)
		if err != nil || suits(reading) || attempts == 1 {
			return reading, err
		}
	}
}

// Parse reads Prometheus's text format. It parses only the lines that a Reading needs: with Rancher's CRDs a scrape has
// many megabytes, nearly all of them histograms.
func Parse(text io.Reader) (Reading, error) {
	const maxWanted = 4 << 20
	var wanted bytes.Buffer
	lines := bufio.NewScanner(text)
	for lines.Scan() {
		line := lines.Bytes()
		if slices.Contains(allSeries, string(line[:max(0, bytes.IndexAny(line, "{ "))])) {
			wanted.Write(line)
			wanted.WriteByte('\n')
		}
		if wanted.Len() > maxWanted {
			return Reading{}, errors.New("its counters of requests and objects take over 4 MiB")
		}
	}
	if err := lines.Err(); err != nil {
		return Reading{}, err
	}

	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&wanted)
	if err != nil {
		return Reading{}, err
	}
	all := samples{}
	for name, family := range families {
		all[name], err = expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family)
		if err != nil {
			return Reading{}, err
		}
	}
	return all.reading(), nil
}
