package check

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"time"

	"github.com/bundleguard/bundleguard/internal/admission/config"
	"github.com/bundleguard/bundleguard/internal/admission/policy"
	"github.com/bundleguard/bundleguard/internal/text/rawjson"
)

// The model is one measured rollout of Fleet v0.16.1 to 100 healthy clusters. In 72 seconds it stored 84 copies of the
// Bundle, 201 of its Content, and 5.8 MB of BundleDeployments and Clusters.
const (
	// stateChanges are the copies that no guard holds back: the commit, and the rollout's first and last state.
	stateChanges       = 3
	rewritesPerCluster = 0.81
	timePerCluster     = 720 * time.Millisecond
	bundleStatusBytes  = 4 << 10

	// From Fleet v0.14.1 each BundleDeployment moves a count on the old Content and on the new. The guard stores the
	// create, and each count's move from or to zero.
	contentWritesPerCluster = 2
	guardedContentWrites    = 3

	bytesPerCluster     = 58_000
	writesPerDeployment = 6
)

// Rollout estimates what deploying one commit to so many clusters writes to etcd.
type Rollout struct {
	Clusters int `json:"clusters"`
	// Rewrites counts copies of the Bundle. Bytes takes in its Content and BundleDeployments too.
	Rewrites        int   `json:"bundleRewrites"`
	Bytes           int64 `json:"bytes"`
	GuardedRewrites int   `json:"guardedBundleRewrites"`
	GuardedBytes    int64 `json:"guardedBytes"`
}

// estimateRollout scales the model to a Bundle, without the guard and in enforce mode.
func estimateRollout(d *policy.Decision, clusters int, settings config.Settings) *Rollout {
	spec := d.Request.Incoming.Field("spec")
	copyBytes, contentBytes := d.Bytes+bundleStatusBytes, packedSize(rawjson.Get(spec, "resources"))
	progress := int(rewritesPerCluster*float64(clusters) + 0.5)
	contentWrites := int64(1 + contentWritesPerCluster*clusters)

	// A BundleDeployment holds the Bundle's options twice, as deployed and as staged.
	optionBytes := 0
	for key, value := range rawjson.All(spec) {
		if name := string(key); name != "resources" && name != "targets" && name != "targetRestrictions" {
			optionBytes += len(key) + len(value)
		}
	}
	deployments := int64(clusters) * int64(bytesPerCluster+writesPerDeployment*2*optionBytes)

	r := &Rollout{Clusters: clusters, Rewrites: stateChanges + progress}
	r.Bytes = int64(r.Rewrites)*copyBytes + contentWrites*contentBytes + deployments
	r.GuardedRewrites = r.Rewrites
	if d.Rule != policy.RuleExempt {
		r.GuardedRewrites = stateChanges + storedProgress(progress, copyBytes, time.Duration(clusters)*timePerCluster, settings)
	}
	r.GuardedBytes = int64(r.GuardedRewrites)*copyBytes + guardedContentWrites*contentBytes + deployments
	return r
}

// storedProgress is how many of one Bundle's progress writes are stored, if it has the cluster's budget to itself.
func storedProgress(writes int, copyBytes int64, lasting time.Duration, settings config.Settings) int {
	limits := settings.Budget
	affords := func(bytes, perSecond int64) int {
		// The first write is stored even if it is larger than the whole budget.
		return 1 + int((float64(max(0, bytes-copyBytes))+float64(perSecond)*lasting.Seconds())/float64(copyBytes))
	}
	budgeted := min(affords(limits.Bytes, limits.BytesPerSecond), affords(limits.TotalBytes, limits.TotalBytesPerSecond))
	forced := int(lasting / limits.Hold())
	if settings.OverBudget == config.Reject {
		forced = writes / (limits.RefusalsEach(1) + 1)
	}
	return min(writes, max(budgeted, forced))
}

// packedSize is about the size of a Content, which holds a Bundle's files as one gzip in base64.
func packedSize(resources []byte) int64 {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(resources) // A buffer takes everything.
	_ = w.Close()
	return int64(base64.StdEncoding.EncodedLen(packed.Len()))
}
