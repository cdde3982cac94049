package apimetrics

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Activity is what was written between two readings.
type Activity struct {
	// Latest is the second reading.
	Latest Reading
	// Writes counts the requests that succeeded, of which some stored nothing, or the changes in etcd if those were
	// more.
	Writes map[schema.GroupResource]int64
	// Bytes is a rough estimate of what the writes came to.
	Bytes map[schema.GroupResource]int64
	// MoreObjects is the rise in the number of objects. The API server counts them about once a minute.
	MoreObjects map[schema.GroupResource]int64
	// Unchanged counts the updates that succeeded and stored nothing. It is empty before Kubernetes 1.28.
	Unchanged map[schema.GroupResource]int64
	// Failed counts the write requests that were refused.
	Failed map[Failure]int64
	// Growth is that of etcd's file, or zero if that is not known.
	Growth int64
}

// Since compares with an earlier reading. If another API server gave that, the counters are unrelated and it knows of
// no write.
func (r Reading) Since(before Reading) *Activity {
	// usualSize stands for an object of which nothing more is known.
	const usualSize = 1 << 10
	a := &Activity{Latest: r, Bytes: map[schema.GroupResource]int64{}, MoreObjects: map[schema.GroupResource]int64{}}
	if before.StorageBytes > 0 {
		a.Growth = max(0, r.StorageBytes-before.StorageBytes)
	}
	if r.Started != before.Started {
		return a
	}
	a.Writes, a.Failed = risen(r.requests, before.requests), risen(r.failures, before.failures)
	if r.EtcdWrites > 0 {
		a.Unchanged = risen(risen(r.updates, before.updates), risen(r.etcdUpdates, before.etcdUpdates))
	}
	attempts := maps.Clone(a.Writes)
	for failure, n := range a.Failed {
		attempts[failure.GroupResource] += n
	}
	changes := risen(r.changes, before.changes)
	for resource, n := range changes {
		a.Writes[resource] = max(a.Writes[resource], n)
	}
	for resource, writes := range a.Writes {
		// The average object misses one large one among many small, and the average request misses a small patch of a
		// large one.
		held, sent := r.Holdings[resource], r.sent[resource]-before.sent[resource]
		size := max(held.Bytes/max(1, held.Objects), sent/max(1, attempts[resource]))
		if held.Bytes == 0 {
			size = max(size, usualSize)
		}
		a.Bytes[resource] = max(writes-a.Unchanged[resource], changes[resource]) * size
		if earlier, known := before.Holdings[resource]; known {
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
func (a *Activity) Busiest() []schema.GroupResource {
	return slices.SortedFunc(maps.Keys(a.Writes), func(x, y schema.GroupResource) int {
		return cmp.Or(cmp.Compare(a.Bytes[y], a.Bytes[x]), strings.Compare(x.String(), y.String()))
	})
}
