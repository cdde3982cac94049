package apimetrics

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/internal/kube"
)

// EventsGroup serves the core group's Events a second time.
const EventsGroup = "events.k8s.io"

const (
	startSeries   = "process_start_time_seconds"
	storageSeries = "apiserver_storage_size_bytes"
	// This is the same before Kubernetes 1.28.
	oldStorageSeries = "apiserver_storage_db_total_size_in_bytes"
	kineSeries       = "kine_sql_total"

	requestsSeries = "apiserver_request_total"
	bodiesSeries   = "apiserver_request_body_size_bytes_sum"
	changesSeries  = "apiserver_storage_events_received_total"
	// The first of these is hidden from Kubernetes 1.37, and the other two came with 1.34.
	oldObjectsSeries = "apiserver_storage_objects"
	objectsSeries    = "apiserver_resource_objects"
	sizesSeries      = "apiserver_resource_size_estimate_bytes"

	failOpenSeries = "apiserver_admission_webhook_fail_open_count"
	// These came with Kubernetes 1.28.
	etcdRequestsSeries = "etcd_requests_total"
	etcdErrorsSeries   = "etcd_request_errors_total"
)

var allSeries = []string{
	startSeries, storageSeries, oldStorageSeries, kineSeries, requestsSeries, bodiesSeries, changesSeries,
	oldObjectsSeries, objectsSeries, sizesSeries, failOpenSeries, etcdRequestsSeries, etcdErrorsSeries,
}

// Reading is what one scrape of one API server said.
type Reading struct {
	At time.Time
	// Started is when that API server started, in seconds since 1970. Behind a load balancer the next scrape may reach
	// another, so counters can be compared only if Started is the same.
	Started float64
	// StorageBytes is the size of etcd's file, or of the largest if Events have an etcd of their own. It is zero when
	// etcd took over a second to answer, as one that is being filled may.
	StorageBytes int64
	// KineMetrics means that k3s reported on its SQL statements.
	KineMetrics bool
	Holdings    map[schema.GroupResource]Holding
	// FailedOpen counts the calls of the guard that the API server has given up on.
	FailedOpen int64
	// EtcdWrites counts the API server's creates and updates in etcd, and FailedEtcdWrites those that etcd refused.
	EtcdWrites, FailedEtcdWrites int64

	// requests and sent count what this API server was asked to store. changes counts what its watches of etcd saw,
	// through whichever API server it came, with deletes and without Events.
	requests, sent, changes map[schema.GroupResource]int64
	failures                map[Failure]int64
	// updates counts the requests that updated an object, and etcdUpdates what this API server sent etcd for them. An
	// update that removes an object's last finalizer reaches etcd as a delete.
	updates, etcdUpdates map[schema.GroupResource]int64
}

// Holding is what etcd holds of one resource, as the API server last counted it. Zero also stands for unknown.
type Holding struct {
	Objects int64
	// Bytes is the size of all the objects together. It is known from Kubernetes 1.34.
	Bytes int64
}

// Failure is a resource, and the HTTP code with which writes of it were refused.
type Failure struct {
	schema.GroupResource
	Code string
}

// samples are those of one scrape, by the name of their series.
type samples map[string]model.Vector

func (s samples) reading() Reading {
	r := Reading{
		Started:      s.largest(startSeries),
		StorageBytes: int64(max(s.largest(storageSeries), s.largest(oldStorageSeries))),
		KineMetrics:  len(s[kineSeries]) > 0, Holdings: s.holdings(),
		EtcdWrites: s.etcdWrites(etcdRequestsSeries), FailedEtcdWrites: s.etcdWrites(etcdErrorsSeries),
		sent: s.byResource(bodiesSeries), changes: s.byResource(changesSeries),
		requests: map[schema.GroupResource]int64{}, failures: map[Failure]int64{},
		updates: map[schema.GroupResource]int64{}, etcdUpdates: map[schema.GroupResource]int64{},
	}
	for _, sample := range s[requestsSeries] {
		resource, code := resourceOf(sample), string(sample.Metric["code"])
		switch {
		case !isStorableWrite(sample):
		case strings.HasPrefix(code, "2"):
			r.requests[resource] += int64(sample.Value)
			if code == "200" && sample.Metric["verb"] != "POST" {
				r.updates[resource] += int64(sample.Value)
			}
		default:
			r.failures[Failure{resource, code}] += int64(sample.Value)
		}
	}
	for _, sample := range s[etcdRequestsSeries] {
		if operation := sample.Metric["operation"]; operation == "update" || operation == "delete" {
			r.etcdUpdates[resourceOf(sample)] += int64(sample.Value)
		}
	}
	for _, sample := range s[failOpenSeries] {
		if strings.Contains(string(sample.Metric["name"]), kube.GuardName) {
			r.FailedOpen += int64(sample.Value)
		}
	}
	return r
}

// isStorableWrite leaves out dry runs, and the reviews and tokens that the API server works out and does not store.
func isStorableWrite(requests *model.Sample) bool {
	labels, resource := requests.Metric, resourceOf(requests).Resource
	return slices.Contains([]model.LabelValue{"POST", "PUT", "PATCH", "APPLY"}, labels["verb"]) &&
		resource != "" && !strings.HasSuffix(resource, "reviews") &&
		labels["subresource"] != "token" && labels["dry_run"] == ""
}

// resourceOf reads a sample's resource. Older series have RESOURCE.GROUP in one label, which for etcd's is type.
func resourceOf(sample *model.Sample) schema.GroupResource {
	resource := schema.ParseGroupResource(string(cmp.Or(sample.Metric["resource"], sample.Metric["type"])))
	resource.Group = cmp.Or(string(sample.Metric["group"]), resource.Group)
	if resource.Group == EventsGroup {
		resource.Group = ""
	}
	return resource
}

func (s samples) largest(series string) (value float64) {
	for _, sample := range s[series] {
		value = max(value, float64(sample.Value))
	}
	return value
}

func (s samples) byResource(series string) map[schema.GroupResource]int64 {
	sums := map[schema.GroupResource]int64{}
	for _, sample := range s[series] {
		sums[resourceOf(sample)] += int64(sample.Value)
	}
	return sums
}

// etcdWrites sums the operations that a NOSPACE alarm refuses.
func (s samples) etcdWrites(series string) (sum int64) {
	for _, sample := range s[series] {
		operation := sample.Metric["operation"]
		if operation == "create" || operation == "update" {
			sum += int64(sample.Value)
		}
	}
	return sum
}

// holdings reads each resource's count and size. The API server gives -1 for what it does not know.
func (s samples) holdings() map[schema.GroupResource]Holding {
	holdings := map[schema.GroupResource]Holding{}
	for _, series := range []string{oldObjectsSeries, objectsSeries, sizesSeries} {
		for _, sample := range s[series] {
			resource := resourceOf(sample)
			holding := holdings[resource]
			if series == sizesSeries {
				holding.Bytes = max(holding.Bytes, int64(sample.Value))
			} else {
				holding.Objects = max(holding.Objects, int64(sample.Value))
			}
			holdings[resource] = holding
		}
	}
	return holdings
}
