package source

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/internal/kube"
	"github.com/bundleguard/bundleguard/internal/record/churn"
)

func TestOtherWritersAreNotedOnlyWhenFleetExplainsLittle(t *testing.T) {
	metrics, err := kube.ParseMetrics(strings.NewReader(`apiserver_request_total{code="200",group="",resource="secrets",verb="PUT"} 100
apiserver_request_total{code="409",group="",resource="secrets",verb="PUT"} 900
apiserver_request_total{code="200",group="",resource="pods",verb="LIST"} 900
apiserver_request_total{code="200",dry_run="All",group="",resource="pods",verb="PUT"} 900
apiserver_request_total{code="201",group="authorization.k8s.io",resource="subjectaccessreviews",verb="POST"} 900
apiserver_request_total{code="201",group="events.k8s.io",resource="events",verb="POST"} 5
apiserver_resource_size_estimate_bytes{group="",resource="secrets"} 10000
`))
	require.NoError(t, err)
	activity := &Activity{Writes: writeRequests(metrics), Latest: metrics}
	require.Equal(t, map[schema.GroupResource]int64{{Resource: "secrets"}: 100, {Resource: "events"}: 5}, activity.Writes)

	now := time.Now()
	notes := func(stored, secondsAgo int64) string {
		point := churn.Point{Unix: now.Unix() - secondsAgo, Totals: churn.Totals{StoredBytes: stored}}
		answer := Answer{Churn: churn.Snapshot{Until: now, Timeline: churn.Timeline{StepSeconds: 1, Points: []churn.Point{point}}}}
		answer.noteOtherWriters(activity, now)
		return strings.Join(answer.Coverage.Notes, " ")
	}
	require.Contains(t, notes(1000, 0), "The busiest other resources are secrets and events")
	require.Contains(t, notes(5_000_000, 3600), "of which the guard saw 0 B")
	require.Empty(t, notes(5_000_000, 0))
}
