package apimetrics

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	secrets = schema.GroupResource{Resource: "secrets"}
	bundles = schema.GroupResource{Group: "fleet.cattle.io", Resource: "bundles"}
)

// since compares a scrape with one in which all was zero.
func since(t *testing.T, scrape string) *Activity {
	t.Helper()
	reading, err := Parse(strings.NewReader(scrape))
	require.NoError(t, err)
	return reading.Since(Reading{})
}

func TestTheSizeEstimateIsATotal(t *testing.T) {
	activity := since(t, `apiserver_request_total{code="200",group="",resource="secrets",verb="PUT"} 100
apiserver_resource_objects{group="",resource="secrets"} 5000
apiserver_resource_size_estimate_bytes{group="",resource="secrets"} 1e+07
apiserver_request_total{code="200",group="fleet.cattle.io",resource="bundles",verb="PATCH"} 2
apiserver_resource_objects{group="fleet.cattle.io",resource="bundles"} 1
apiserver_resource_size_estimate_bytes{group="fleet.cattle.io",resource="bundles"} 600000
`)
	require.Equal(t, map[schema.GroupResource]int64{secrets: 200_000, bundles: 1_200_000}, activity.Bytes)
	require.Equal(t, []schema.GroupResource{bundles, secrets}, activity.Busiest())
}

func TestOnlyWritesThatCanBeStoredCount(t *testing.T) {
	activity := since(t, `apiserver_request_total{code="200",group="",resource="secrets",verb="PUT"} 100
apiserver_request_total{code="409",group="",resource="secrets",verb="PUT"} 900
apiserver_request_total{code="200",group="",resource="pods",verb="LIST"} 900
apiserver_request_total{code="200",dry_run="All",group="",resource="pods",verb="PUT"} 900
apiserver_request_total{code="201",group="authorization.k8s.io",resource="subjectaccessreviews",verb="POST"} 900
apiserver_request_total{code="201",group="events.k8s.io",resource="events",verb="POST"} 5
# TYPE apiserver_request_body_size_bytes histogram
apiserver_request_body_size_bytes_bucket{resource="secrets",verb="update",le="+Inf"} 1000
apiserver_request_body_size_bytes_sum{resource="secrets",verb="update"} 5e+07
apiserver_request_body_size_bytes_count{resource="secrets",verb="update"} 1000
`)
	require.Equal(t, map[schema.GroupResource]int64{secrets: 100, {Resource: "events"}: 5}, activity.Writes)
	require.Equal(t, map[Failure]int64{{secrets, "409"}: 900}, activity.Failed)
	require.EqualValues(t, 5e6, activity.Bytes[secrets])
}

func TestWritesThroughAnotherAPIServerAreCounted(t *testing.T) {
	activity := since(t, `apiserver_storage_events_received_total{resource="bundles.fleet.cattle.io"} 40
apiserver_request_total{code="200",group="fleet.cattle.io",resource="bundles",verb="PUT"} 3
`)
	require.Equal(t, map[schema.GroupResource]int64{bundles: 40}, activity.Writes)
	require.Empty(t, since(t, "process_start_time_seconds "+
		"17\napiserver_storage_events_received_total{resource=\"secrets\"} 40\n").Writes,
		"the counters of two servers cannot be compared")
}

func TestHoldingsComeFromOldAndNewMetrics(t *testing.T) {
	reading := since(t, `apiserver_storage_objects{resource="bundles.fleet.cattle.io"} 3
apiserver_storage_objects{resource="pods"} -1
apiserver_resource_objects{group="",resource="secrets"} 5
apiserver_resource_size_estimate_bytes{group="",resource="secrets"} 5000
`).Latest
	want := map[schema.GroupResource]Holding{bundles: {Objects: 3}, {Resource: "pods"}: {}, secrets: {5, 5000}}
	require.Equal(t, want, reading.Holdings)
}

func TestAReadingHasTheLargestStoreAndOnlyOurHooks(t *testing.T) {
	got := since(t, `# HELP apiserver_storage_size_bytes in 1
apiserver_storage_size_bytes{storage_cluster_id="etcd-0"} 1.2e+07
apiserver_storage_size_bytes{storage_cluster_id="etcd-1"} 4096
apiserver_admission_webhook_fail_open_count{name="bundles.mutate.bundleguard.internal",type="admit"} 3
apiserver_admission_webhook_fail_open_count{name="other.example",type="admit"} 50
process_start_time_seconds 17
etcd_requests_total{operation="update",resource="leases"} 7
etcd_requests_total{operation="get",resource="leases"} 70
etcd_request_errors_total{operation="create",resource="pods"} 2
kine_sql_total{error_code=""} 38
`).Latest
	require.Equal(t, []int64{12e6, 3, 17, 7, 2},
		[]int64{got.StorageBytes, got.FailedOpen, int64(got.Started), got.EtcdWrites, got.FailedEtcdWrites})
	require.True(t, got.KineMetrics)
}
