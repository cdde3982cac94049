package check

import (
	"time"

	"github.com/bundleguard/bundleguard/internal/admission/budget"
	"github.com/bundleguard/bundleguard/internal/admission/policy"
	"github.com/bundleguard/bundleguard/internal/text/rawjson"
)

// The model is one recorded rollout of Fleet v0.16.1 to 100 healthy clusters, which stored 148 copies of the Bundle in 68
// seconds and wrote each BundleDeployment six times.
const (
	// stateChanges are the copies that no guard holds back: the create, the finalizer, and new overall states.
	stateChanges        = 5
	rewritesPerCluster  = 1.43
	rewriteEvery        = 470 * time.Millisecond
	writesPerDeployment = 6
	deploymentBaseBytes = 2400
	bundleStatusBytes   = 4 << 10
)

// Rollout estimates what deploying one commit to so many clusters writes to etcd.
type Rollout struct {
	Clusters int `json:"clusters"`
	// Rewrites counts copies of the Bundle. Bytes takes in the BundleDeployments too, and leaves out Fleet's Content.
	Rewrites        int   `json:"bundleRewrites"`
	Bytes           int64 `json:"bytes"`
	GuardedRewrites int   `json:"guardedBundleRewrites"`
	GuardedBytes    int64 `json:"guardedBytes"`
}

// estimateRollout puts the model's rewrites to a real budget, as enforce mode would.
func estimateRollout(d *policy.Decision, clusters int, limits budget.Limits) *Rollout {
	copyBytes := d.Bytes + bundleStatusBytes
	r := &Rollout{Clusters: clusters, Rewrites: stateChanges + int(rewritesPerCluster*float64(clusters)+0.5), GuardedRewrites: stateChanges}

	ledger := budget.NewLedger(1)
	for i := range r.Rewrites - stateChanges {
		write := budget.Write{UID: d.Object.UID, Time: d.Time.Add(time.Duration(i) * rewriteEvery), Bytes: copyBytes, StoredStatus: uint64(r.GuardedRewrites), State: uint64(i)}
		if allowed, _ := ledger.AllowRewrite(write, limits); allowed || d.Rule == policy.RuleExempt {
			r.GuardedRewrites++
		}
	}

	// A BundleDeployment holds the Bundle's options twice, as deployed and as staged.
	optionBytes := 0
	for key, value := range rawjson.All(d.Request.Incoming.Field("spec")) {
		if name := string(key); name != "resources" && name != "targets" && name != "targetRestrictions" {
			optionBytes += len(key) + len(value)
		}
	}
	deployments := int64(clusters) * writesPerDeployment * int64(deploymentBaseBytes+2*optionBytes)
	r.Bytes, r.GuardedBytes = int64(r.Rewrites)*copyBytes+deployments, int64(r.GuardedRewrites)*copyBytes+deployments
	return r
}
