package kube

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestHoldingsComeFromOldAndNewMetrics(t *testing.T) {
	metrics, err := ParseMetrics(strings.NewReader(`apiserver_storage_objects{resource="bundles.fleet.cattle.io"} 3
apiserver_storage_objects{resource="pods"} -1
apiserver_resource_objects{group="batch",resource="jobs"} 5
apiserver_resource_size_estimate_bytes{group="batch",resource="jobs"} 5000
`))
	require.NoError(t, err)
	assert.Equal(t, map[schema.GroupResource]Holding{
		{Group: "fleet.cattle.io", Resource: "bundles"}: {Objects: 3},
		{Resource: "pods"}:                 {},
		{Group: "batch", Resource: "jobs"}: {Objects: 5, Bytes: 5000},
	}, metrics.Holdings())
}
