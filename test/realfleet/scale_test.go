//go:build realfleet && linux

package realfleet

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/test/fleetsim"
)

// A longer rollout may store one more copy for each hold that it lasts, and either may stall once.
func TestTenTimesTheClustersStoreNoMoreCopies(t *testing.T) {
	var costs []cost
	for _, clusters := range []int{50, 500} {
		t.Run(fmt.Sprint(clusters, " clusters"), func(t *testing.T) {
			s := newSite(t, twentyBundles()[:1], clusters)
			s.guards(t, 1, absorbCommits)
			s.scripted.SetPace(fleetsim.Pace{}, 0)
			s.firstRollout(t)
			s.awaitRest(t)
			s.scripted.SetPace(s.agents.Pace, 0)
			costs = append(costs, s.measure(t, func() {
				t.Logf("the last cluster was ready after %.0f s", s.changeChart(t).Seconds())
				s.awaitRest(t)
			}))
		})
	}
	if len(costs) < 2 {
		t.Fatal("both sizes must run")
	}
	few, many := costs[0], costs[1]
	holds := int64(max(0, many.took-few.took)/config.Defaults().Budget.Hold()) + 1
	// A GitRepo is also stored for each wake, and for a poll in each hold.
	for resource, more := range map[string]int64{"contents": 0, "bundles": holds + 1, "gitrepos": 3 * (holds + 1)} {
		assert.LessOrEqual(t, many.byResource[resource].Writes, few.byResource[resource].Writes+more, resource)
	}
}
