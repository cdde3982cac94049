package usage

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/internal/printers"
)

// Deleted objects are pointed out if a resource has more than usualTerminating, or one has waited for
// stuckAfter.
const usualTerminating, stuckAfter = 10, time.Hour

// objectSet sums some objects, and what they have in common.
type objectSet struct {
	Totals
	lifecycleSummary
}

// with adds an object to a set, which may be nil. at is the time from which the object's age counts.
func (h *objectSet) with(i item, at time.Time) *objectSet {
	if h == nil {
		h = &objectSet{}
	}
	h.Totals.add(Totals{Objects: 1, Bytes: i.bytes})
	h.lifecycleSummary.add(i.lifecycle, at)
	return h
}

// terminating sums, by resource, the objects that have been deleted and stay for their finalizers. Their age counts
// from the delete.
type terminating map[schema.GroupResource]*objectSet

// findings takes the names of the terminating Contents that nothing refers to.
func (h terminating) findings(namespace string, now time.Time, unusedContents []string) (found []Finding) {
	for resource, all := range h {
		waited := now.Sub(all.oldest)
		if all.Objects <= usualTerminating && waited < stuckAfter {
			continue
		}
		where := "-A"
		if namespace != "" {
			where = "-n " + printers.ShellWord(namespace)
		}
		f := Finding{
			Type: "held-by-finalizers", Resource: resource.String(), Namespace: namespace, Objects: all.Objects,
			Bytes: all.Bytes,
			Summary: fmt.Sprintf("Finalizers hold %d deleted %s, the first for %s", all.Objects, resource,
				printers.Duration(waited)),
			Remedy: fmt.Sprintf("Deleting them again does nothing: each stays until a controller removes %s. "+
				"Check that this controller runs, and read its log. "+
				"Remove finalizers by hand only if it is gone for good, since that skips its cleanup, "+
				"and a finalizer may be all that protects data in use, as on a PersistentVolumeClaim.",
				all.finalizerName(all.Objects)),
			Command: fmt.Sprintf("kubectl get %s %s -o "+
				"custom-columns=NAMESPACE:.metadata.namespace,NAME:.metadata.name,"+
				"DELETED:.metadata.deletionTimestamp,FINALIZERS:.metadata.finalizers",
				printers.ShellWord(resource.String()), where),
		}
		if resource == contentResource && len(unusedContents) > 0 {
			f.Names = unusedContents
			f.Remedy = fmt.Sprintf("Deleting them again does nothing. Before v0.14.1, "+
				"Fleet gives a Content a finalizer for each Bundle that uses it, and can fail to remove that. "+
				"Nothing refers to %d of these, so remove their finalizers, and they go at once.", len(unusedContents))
			f.offer("kubectl patch " + f.Resource + ` --type merge -p '{"metadata":{"finalizers":null}}' --`)
		}
		found = append(found, f)
	}
	return found
}
