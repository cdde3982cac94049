package source

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/internal/diagnose"
	"github.com/bundleguard/bundleguard/internal/kube"
)

// Activity is what one API server did between two scrapes of its metrics.
type Activity struct {
	// Writes counts successful write requests. Some of them stored nothing.
	Writes map[schema.GroupResource]int64
	// Growth is that of etcd's file, or zero if that is not known.
	Growth int64
	// Latest is the second scrape.
	Latest kube.Metrics
}

// WatchActivity scrapes the API server twice, that far apart.
func WatchActivity(ctx context.Context, cluster *kube.Cluster, span time.Duration) (*Activity, error) {
	before, err := cluster.Metrics(ctx)
	if err != nil {
		return nil, err
	}
	diagnose.Sleep(ctx, span)
	return ActivitySince(ctx, cluster, before)
}

// ActivitySince scrapes until it meets the API server that gave the earlier scrape. Behind a load balancer it may not, and
// then it knows of no write.
func ActivitySince(ctx context.Context, cluster *kube.Cluster, before kube.Metrics) (*Activity, error) {
	const attempts = 4
	activity := &Activity{}
	for range attempts {
		var err error
		if activity.Latest, err = cluster.Metrics(ctx); err != nil {
			return nil, err
		}
		if activity.Latest.Started() == before.Started() {
			activity.Writes = writeRequests(activity.Latest)
			for resource, earlier := range writeRequests(before) {
				activity.Writes[resource] -= earlier
			}
			maps.DeleteFunc(activity.Writes, func(_ schema.GroupResource, n int64) bool { return n <= 0 })
			break
		}
	}
	if before.StorageBytes() > 0 {
		activity.Growth = max(0, activity.Latest.StorageBytes()-before.StorageBytes())
	}
	return activity, nil
}

func writeRequests(metrics kube.Metrics) map[schema.GroupResource]int64 {
	writes := map[schema.GroupResource]int64{}
	for _, sample := range metrics["apiserver_request_total"] {
		labels, resource := sample.Metric, resourceOf(sample)
		// Reviews and tokens are worked out, and not stored.
		stored := resource.Resource != "" && !strings.HasSuffix(resource.Resource, "reviews") && labels["subresource"] != "token" && labels["dry_run"] == ""
		if stored && strings.HasPrefix(string(labels["code"]), "2") && slices.Contains([]model.LabelValue{"POST", "PUT", "PATCH", "APPLY"}, labels["verb"]) {
			writes[resource] += int64(sample.Value)
		}
	}
	return writes
}

// EventsGroup serves the core group's Events a second time.
const EventsGroup = "events.k8s.io"

func resourceOf(sample *model.Sample) schema.GroupResource {
	resource := schema.GroupResource{Group: string(sample.Metric["group"]), Resource: string(sample.Metric["resource"])}
	if resource.Group == EventsGroup {
		resource.Group = ""
	}
	return resource
}

// Bytes estimates what each resource's writes came to. Before Kubernetes 1.34, which gives average sizes, that is zero.
func (a *Activity) Bytes() map[schema.GroupResource]int64 {
	bytes := map[schema.GroupResource]int64{}
	for _, sample := range a.Latest["apiserver_resource_size_estimate_bytes"] {
		bytes[resourceOf(sample)] = a.Writes[resourceOf(sample)] * int64(max(0, sample.Value))
	}
	return bytes
}

// Busiest returns the resources that were written, by their bytes and then their requests.
func (a *Activity) Busiest() []schema.GroupResource {
	const usualSize = 2 << 10
	bytes := a.Bytes()
	weight := func(r schema.GroupResource) int64 { return cmp.Or(bytes[r], a.Writes[r]*usualSize) }
	return slices.SortedFunc(maps.Keys(a.Writes), func(x, y schema.GroupResource) int {
		return cmp.Or(cmp.Compare(weight(y), weight(x)), strings.Compare(x.String(), y.String()))
	})
}
