package wake

import (
	"slices"
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/internal/budget"
)

const (
	// maxKnown and deploymentsEach bound the table of known objects to about 12 MB.
	maxKnown        = 20_000
	deploymentsEach = 8
)

// known is what the waker has learned of an object from the writes that the hooks see, so the guard needs no right to
// read any. The table forgets those written longest ago, but an entry holds on to its own.
type known struct {
	// deployments are a few of a Bundle's BundleDeployments, through any of which it can be woken.
	deployments []deployment
	// bytes is the size of what a wake touches.
	bytes int
	// summedAt is when Fleet last worked the status out, as far as this replica can tell.
	summedAt time.Time
	// copyBy is set on an owner that may have a Bundle's message to copy, and is when that must be stored.
	copyBy time.Time
	// stalls counts the wakes of an owner on behalf of its Bundles.
	stalls budget.Stalls
}

type deployment struct{ namespace, name unique.Handle[string] }

func deploymentOf(object Ref) deployment {
	return deployment{unique.Make(object.Namespace), unique.Make(object.Name)}
}

// recall returns what is known of an object, which may be nothing.
func (w *Waker) recall(ref Ref) *known {
	if e := w.entries[ref]; e != nil {
		return e.known
	}
	if k, found := w.seen.Peek(ref); found {
		return k
	}
	return &known{}
}

// know is recall for a caller that has something to add.
func (w *Waker) know(ref Ref) *known {
	k := w.recall(ref)
	w.seen.Add(ref, k)
	return k
}

// prefer puts a BundleDeployment first, since the one written last is the most likely to be there still.
func (k *known) prefer(d deployment) {
	k.forget(d)
	k.deployments = slices.Insert(k.deployments[:min(len(k.deployments), deploymentsEach-1)], 0, d)
}

// tryLast puts a BundleDeployment last, so that one which cannot be touched does not stand in the way of the others.
func (k *known) tryLast(d deployment) {
	if k.forget(d) {
		k.deployments = append(k.deployments, d)
	}
}

func (k *known) forget(d deployment) (found bool) {
	i := slices.Index(k.deployments, d)
	if i >= 0 {
		k.deployments = slices.Delete(k.deployments, i, i+1)
	}
	return i >= 0
}

// targets returns the objects of a kind that wake ref when they are touched.
func (k *known) targets(ref Ref, through schema.GroupKind) []Ref {
	if through == ref.Kind {
		return []Ref{ref}
	}
	refs := make([]Ref, len(k.deployments))
	for i, d := range k.deployments {
		refs[i] = Ref{through, d.namespace.Value(), d.name.Value()}
	}
	return refs
}
