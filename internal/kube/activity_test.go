package kube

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

// since reads a scrape both as the commands and as the guard do, and compares it with one in which all was zero.
func since(t *testing.T, scrape string) Activity {
	t.Helper()
	all, err := ParseMetrics(strings.NewReader(scrape))
	require.NoError(t, err)
	few, err := readCounters(strings.NewReader(scrape))
	require.NoError(t, err)
	require.Equal(t, all.Counters(), few)
	return few.Since(Counters{})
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
