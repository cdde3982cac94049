package wake

import (
	"slices"
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// These bound the cache of objectInfos to about 12 MB.
const (
	maxInfos        = 20_000
	deploymentsEach = 8
)

// objectInfo is what the waker has learned of an object from the writes that the hooks see, so the guard needs no right
// to read any. The cache evicts those written longest ago, but an entry holds on to its own.
type objectInfo struct {
	// deployments are a few of a Bundle's BundleDeployments, through any of which it can be woken.
	deployments []deployment
	// bytes is the size of the object that a wake touches.
	bytes int
	// summedAt is when Fleet last worked the status out, as far as this replica can tell.
	summedAt time.Time
	// copyBy is set on an owner that may have a Bundle's message to copy, and is when that copy must be stored.
	copyBy time.Time
	// sumExpectedBy is set on an owner, and is when Fleet should have summed it up again without a wake.
	sumExpectedBy time.Time
}

type deployment struct{ namespace, name unique.Handle[string] }

func deploymentOf(object Ref) deployment {
	return deployment{unique.Make(object.Namespace), unique.Make(object.Name)}
}

// peekInfo returns what is known of an object, which may be nothing.
func (w *Waker) peekInfo(ref Ref) *objectInfo {
	if e := w.entries[ref]; e != nil {
		return e.objectInfo
	}
	if info, found := w.infos.Peek(ref); found {
		return info
	}
	return &objectInfo{}
}

// ensureInfo is peekInfo for a caller that has something to add, which must then stay in the cache.
func (w *Waker) ensureInfo(ref Ref) *objectInfo {
	info := w.peekInfo(ref)
	w.infos.Add(ref, info)
	return info
}

// addDeployment puts a BundleDeployment first, since the one written last is the most likely to be there still.
func (o *objectInfo) addDeployment(d deployment) {
	o.removeDeployment(d)
	o.deployments = slices.Insert(o.deployments[:min(len(o.deployments), deploymentsEach-1)], 0, d)
}

// moveDeploymentLast keeps a BundleDeployment that cannot be touched from standing in the way of the others.
func (o *objectInfo) moveDeploymentLast(d deployment) {
	if slices.Contains(o.deployments, d) {
		o.removeDeployment(d)
		o.deployments = append(o.deployments, d)
	}
}

func (o *objectInfo) removeDeployment(d deployment) {
	o.deployments = slices.DeleteFunc(o.deployments, func(other deployment) bool { return other == d })
}

// targets returns the objects of a kind that wake ref when they are touched.
func (o *objectInfo) targets(ref Ref, through schema.GroupKind) []Ref {
	if through == ref.Kind {
		return []Ref{ref}
	}
	refs := make([]Ref, len(o.deployments))
	for i, d := range o.deployments {
		refs[i] = Ref{through, d.namespace.Value(), d.name.Value()}
	}
	return refs
}
