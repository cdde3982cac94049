package kube

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// EventsGroup serves the core group's Events a second time.
const EventsGroup = "events.k8s.io"

const (
	startFamily   = "process_start_time_seconds"
	storageFamily = "apiserver_storage_size_bytes"
	// This is the same before Kubernetes 1.28.
	oldStorageFamily = "apiserver_storage_db_total_size_in_bytes"
	kineFamily       = "kine_sql_total"

	requestsFamily = "apiserver_request_total"
	bodiesFamily   = "apiserver_request_body_size_bytes"
	changesFamily  = "apiserver_storage_events_received_total"
	// The first of these is hidden from Kubernetes 1.37, and the other two came with 1.34.
	oldObjectsFamily = "apiserver_storage_objects"
	objectsFamily    = "apiserver_resource_objects"
	sizesFamily      = "apiserver_resource_size_estimate_bytes"
)

// ResourceOf reads a sample's resource. Older families have RESOURCE.GROUP in one label.
func ResourceOf(sample *model.Sample) schema.GroupResource {
	resource := schema.ParseGroupResource(string(sample.Metric["resource"]))
	if resource.Group = cmp.Or(string(sample.Metric["group"]), resource.Group); resource.Group == EventsGroup {
		resource.Group = ""
	}
	return resource
}

// Holding is what etcd holds of one resource, as the API server last counted it. Zero also stands for unknown.
type Holding struct {
	Objects int64
	// Bytes is the size of all the objects together. It is known from Kubernetes 1.34.
	Bytes int64
}

// Holdings reads each resource's count and size. The API server gives -1 for what it does not know.
func (m Metrics) Holdings() map[schema.GroupResource]Holding {
	holdings := map[schema.GroupResource]Holding{}
	for _, family := range []string{oldObjectsFamily, objectsFamily, sizesFamily} {
		for _, sample := range m[family] {
			resource := ResourceOf(sample)
			holding := holdings[resource]
			if family == sizesFamily {
				holding.Bytes = max(holding.Bytes, int64(sample.Value))
			} else {
				holding.Objects = max(holding.Objects, int64(sample.Value))
			}
			holdings[resource] = holding
		}
	}
	return holdings
}

// Counters are the little of a scrape that tells what was written since an earlier one.
type Counters struct {
	// Started and StorageBytes are as in Metrics.
	Started      float64
	StorageBytes int64
	// KineMetrics means that k3s reported on its SQL statements.
	KineMetrics bool

	// requests and sent count what this API server was asked to store. changes counts what its watches of etcd saw,
	// through whichever API server it came, with deletes and without Events.
	requests, sent, changes map[schema.GroupResource]int64
	failures                map[Failure]int64
	holdings                map[schema.GroupResource]Holding
}

// Failure is a resource, and the HTTP code with which writes of it were refused.
type Failure struct {
	schema.GroupResource
	Code string
}

// Counters reduces a scrape.
func (m Metrics) Counters() Counters {
	c := Counters{
		Started: m.Started(), StorageBytes: m.StorageBytes(), holdings: m.Holdings(), failures: map[Failure]int64{},
		requests: map[schema.GroupResource]int64{}, sent: map[schema.GroupResource]int64{},
		changes:     map[schema.GroupResource]int64{},
		KineMetrics: len(m[kineFamily]) > 0,
	}
	for _, sample := range m[requestsFamily] {
		labels, resource := sample.Metric, ResourceOf(sample)
		// Reviews and tokens are worked out, and not stored.
		stored := resource.Resource != "" && !strings.HasSuffix(resource.Resource,
			"reviews") && labels["subresource"] != "token" && labels["dry_run"] == ""
		switch code := string(labels["code"]); {
		case !stored || !slices.Contains([]model.LabelValue{"POST", "PUT", "PATCH", "APPLY"}, labels["verb"]):
		case strings.HasPrefix(code, "2"):
			c.requests[resource] += int64(sample.Value)
		default:
			c.failures[Failure{resource, code}] += int64(sample.Value)
		}
	}
	for _, sample := range slices.Concat(m[bodiesFamily], m[bodiesFamily+"_sum"]) {
		if sample.Metric[model.MetricNameLabel] == bodiesFamily+"_sum" {
			c.sent[ResourceOf(sample)] += int64(sample.Value)
		}
	}
	for _, sample := range m[changesFamily] {
		c.changes[ResourceOf(sample)] += int64(sample.Value)
	}
	return c
}

// Activity is what was written between two scrapes.
type Activity struct {
	// Writes counts the requests that succeeded, of which some stored nothing, or the changes in etcd if those were
	// more.
	Writes map[schema.GroupResource]int64
	// Bytes is a rough estimate of what the writes came to.
	Bytes map[schema.GroupResource]int64
	// MoreObjects is the rise in the number of objects. The API server counts them about once a minute.
	MoreObjects map[schema.GroupResource]int64
	// Failed counts the write requests that were refused.
	Failed map[Failure]int64
	// Growth is that of etcd's file, or zero if that is not known.
	Growth int64
}

// Since compares with an earlier scrape. If another API server gave that, the counters are unrelated and it knows of no
// write.
func (c Counters) Since(before Counters) Activity {
	// usualSize stands for an object of which nothing more is known.
	const usualSize = 1 << 10
	a := Activity{Bytes: map[schema.GroupResource]int64{}, MoreObjects: map[schema.GroupResource]int64{}}
	if before.StorageBytes > 0 {
		a.Growth = max(0, c.StorageBytes-before.StorageBytes)
	}
	if c.Started != before.Started {
		return a
	}
	a.Writes, a.Failed = risen(c.requests, before.requests), risen(c.failures, before.failures)
	attempts := maps.Clone(a.Writes)
	for failure, n := range a.Failed {
		attempts[failure.GroupResource] += n
	}
	for resource, n := range risen(c.changes, before.changes) {
		a.Writes[resource] = max(a.Writes[resource], n)
	}
	for resource, writes := range a.Writes {
		// The average object misses one large one among many small, and the average request misses a small patch of a
		// large one.
		held, sent := c.holdings[resource], c.sent[resource]-before.sent[resource]
		size := max(held.Bytes/max(1, held.Objects), sent/max(1, attempts[resource]))
		if held.Bytes == 0 {
			size = max(size, usualSize)
		}
		a.Bytes[resource] = writes * size
		if earlier, known := before.holdings[resource]; known {
			a.MoreObjects[resource] = max(0, held.Objects-earlier.Objects)
		}
	}
	return a
}

// risen returns the counters that rose, and by how much.
func risen[Key comparable](now, before map[Key]int64) map[Key]int64 {
	rises := map[Key]int64{}
	for key, n := range now {
		if n > before[key] {
			rises[key] = n - before[key]
		}
	}
	return rises
}

// Busiest returns the resources that were written, by their bytes.
func (a Activity) Busiest() []schema.GroupResource {
	return slices.SortedFunc(maps.Keys(a.Writes), func(x, y schema.GroupResource) int {
		return cmp.Or(cmp.Compare(a.Bytes[y], a.Bytes[x]), strings.Compare(x.String(), y.String()))
	})
}
