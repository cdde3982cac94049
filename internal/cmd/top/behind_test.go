package top_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/internal/adminapi"
	"github.com/bundleguard/bundleguard/internal/cmd/cmdtest"
)

// second returns a time in the minute before the replicas answer.
func second(n int) time.Time { return time.Date(2026, 3, 1, 12, 0, n, 0, time.UTC) }

func deferred(kind, name string, since, last int) adminapi.ObjectStatus {
	o := adminapi.ObjectStatus{
		Kind: kind, Namespace: "ws", Name: name,
		BehindSince: second(since), DeferredAt: second(last), WakeBy: second(since + 110),
	}
	if kind == "Bundle" {
		o.Owner = "GitRepo ws/apps"
	}
	return o
}

// replica serves a guard that has seen a write to the Bundle shop, and returns the flag that names it.
func replica(t *testing.T, objects ...adminapi.ObjectStatus) string {
	behind, err := json.Marshal(adminapi.Behind{Now: second(60), Objects: objects})
	require.NoError(t, err)
	return " --url " + cmdtest.ServeJSON(t, map[string]string{"/v1/behind": string(behind), "/v1/churn": seenShop})
}

const seenShop = `{"writes": 1, "matchedObjects": 1,
	"objects": [{"kind": "Bundle", "namespace": "ws", "name": "shop", "gitRepo": "ws/apps", "writes": 1}]}`

func TestAnObjectIsBehindUnlessAnotherReplicaHasSeenItCatchUp(t *testing.T) {
	caughtUp := func(at int) adminapi.ObjectStatus {
		return adminapi.ObjectStatus{Kind: "Bundle", Namespace: "ws", Name: "shop", CaughtUpAt: second(at)}
	}
	holding := replica(t, deferred("Bundle", "shop", 20, 30))
	older := " --url " + cmdtest.ServeJSON(t, map[string]string{"/v1/churn": seenShop})
	for flags, want := range map[string]string{
		replica(t) + holding: "Behind: Bundle ws/shop, since 2026-03-01T12:00:20Z (40s). " +
			"The guard will wake Fleet by 2026-03-01T12:02:10Z (in 1m10s)",
		holding + replica(t, deferred("Bundle", "shop", 10, 15)): "since 2026-03-01T12:00:10Z (50s). " +
			"The guard will wake Fleet by 2026-03-01T12:02:00Z",
		holding + replica(t, caughtUp(25)): "Behind: Bundle ws/shop, since 2026-03-01T12:00:25Z",
		holding + replica(t, caughtUp(35)): "Not behind: The guard is holding back no status of bundle/shop, " +
			"nor of its GitRepo ws/apps.",
		replica(t) + replica(t,
			deferred("GitRepo", "apps", 5, 5)): "Behind: GitRepo ws/apps, since",
		replica(t, deferred("GitRepo", "other", 5, 5), deferred("Bundle", "blog", 5, 5)): "Not behind",
		holding + " -n elsewhere": "Not behind",
		replica(t) + older:        "as far as this partial answer shows",
	} {
		cmdtest.Run(t, "", "bundleguard top bundle/shop"+flags).Expect(t, 0, want)
	}
	got := cmdtest.Run(t, "", "bundleguard top bundle/shop"+older).Expect(t, 0, "did not say which objects are behind")
	assert.NotContains(t, got.Out, "Not behind")
}

func TestAGitRepoListsItsBundlesThatAreBehind(t *testing.T) {
	var bundles []adminapi.ObjectStatus
	for i := range 12 {
		bundles = append(bundles, deferred("Bundle", fmt.Sprint("app-", i), i, i))
	}
	cmdtest.Run(t, "", "bundleguard top gitrepo/apps"+replica(t, bundles...)).
		Expect(t, 0, "Behind: Bundle ws/app-0,", "Behind: Bundle ws/app-9,", "and 2 more")
}
