package check

import (
	"time"

	"github.com/bundleguard/bundleguard/internal/config"
)

// The model of a healthy rollout. Its counts are those of Fleet v0.16.1's code, and its times are from a recorded
// rollout to 100 clusters.
const (
	// rolloutTime is how long the slowest cluster takes. Clusters deploy side by side, so their number hardly matters.
	rolloutTime = 70 * time.Second
	// states are WaitApplied, NotReady and Ready. No guard holds them back.
	states = 3
	// bundleChanges are the commit and the states.
	bundleChanges = 1 + states
	// Each cluster reports twice: that it has applied the Bundle, and that it is ready.
	reportsPerCluster = 2
	// passTime is how long the controller takes over a Bundle. The reports that come meanwhile share the next write,
	// so 200 of them make 95 writes. A controller that is short of CPU takes longer, and so stores less.
	passTime = 385 * time.Millisecond

	// A BundleDeployment is written for its spec, and for each report by the agent and then by the controller.
	writesPerDeployment = 1 + 2*reportsPerCluster
	// The guard stores a Content's create, and its count's move from zero.
	guardedContentWrites = 2
)

// Rollout estimates what deploying one commit to so many clusters writes to etcd.
type Rollout struct {
	Clusters int `json:"clusters"`
	// Rewrites counts copies of the Bundle. Bytes takes in its Content, BundleDeployments and Clusters too.
	Rewrites        int   `json:"bundleRewrites"`
	Bytes           int64 `json:"bytes"`
	GuardedRewrites int   `json:"guardedBundleRewrites"`
	GuardedBytes    int64 `json:"guardedBytes"`
}

// rollout models the rollout of one commit, which may change several Bundles at once.
type rollout struct {
	clusters, bundles int
	// guarded is false if the guard lets every write pass. exempt covers the Bundle, and not its Content, which has no
	// namespace or labels.
	guarded, exempt bool
	settings        config.Settings
	// stalls is how often Fleet's writes stop for long enough that the guard stores the counts.
	stalls int
}

// of estimates one Bundle's share. From Fleet v0.14.1 each BundleDeployment moves a count on the Content that it
// leaves, and on the one that it takes up. Either size is zero if there is no such Content.
func (r rollout) of(f footprint, oldContent, newContent int64) *Rollout {
	reports := float64(reportsPerCluster * r.clusters)
	progress := int(reports/(1+reports*float64(passTime)/float64(rolloutTime)) + 0.5)
	// A Cluster sums up its BundleDeployments, and so is written for each state.
	deployments := int64(r.clusters) * (writesPerDeployment*f.deployment + states*clusterBytes)

	e := &Rollout{Clusters: r.clusters, Rewrites: bundleChanges + progress}
	e.Bytes = int64(e.Rewrites)*f.bundle + newContent + int64(r.clusters)*(oldContent+newContent) + deployments
	e.GuardedRewrites, e.GuardedBytes = e.Rewrites, e.Bytes
	if r.guarded {
		if !r.exempt {
			e.GuardedRewrites = bundleChanges + r.storedProgress(progress, f.bundle)
		}
		e.GuardedBytes = int64(e.GuardedRewrites)*f.bundle + guardedContentWrites*newContent + deployments
	}
	return e
}

// storedProgress is how many of one object's progress writes the budgets let through. The states spend the object's
// own budget too, and the Bundles share totalBudget evenly.
func (r rollout) storedProgress(writes int, copyBytes int64) int {
	limits, sharing := r.settings.Budget, int64(max(1, r.bundles))
	affords := func(bytes, perSecond int64) int {
		return int((float64(bytes) + float64(perSecond)*rolloutTime.Seconds()) / float64(copyBytes))
	}
	budgeted := min(affords(limits.Bytes, limits.BytesPerSecond)-states,
		affords(limits.TotalBytes/sharing, limits.TotalBytesPerSecond/sharing))
	forced := int(rolloutTime / limits.Hold())
	if r.settings.OverBudget == config.Reject {
		forced = writes / (limits.RefusalsEach(1) + 1)
	}
	return min(writes, max(budgeted, forced)+r.stalls)
}
