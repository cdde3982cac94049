package usage

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/internal/printers"
)

// Deleted objects are pointed out if there are more than usualHeld of one resource, or one has waited for stuckAfter.
const usualHeld, stuckAfter = 10, time.Hour

// heap is some objects, with what they have in common.
type heap struct {
	Totals
	traits
}

// with adds an object to a heap, which may be nil, with the moment by which the heap's age goes.
func (h *heap) with(i item, at time.Time) *heap {
	if h == nil {
		h = &heap{}
	}
	h.Totals.add(Totals{Objects: 1, Bytes: i.bytes})
	h.traits.add(i.lifecycle, at)
	return h
}

// held sums, by resource, the objects that have been deleted and stay for their finalizers. Their age is that of the
// delete.
type held map[schema.GroupResource]*heap

// findings takes the names of the held Contents that nothing refers to.
func (h held) findings(namespace string, now time.Time, unusedContents []string) (found []Finding) {
	for resource, all := range h {
		waited := now.Sub(all.oldest)
		if all.Objects <= usualHeld && waited < stuckAfter {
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
				"Remove finalizers by hand only if it is gone for good, since that skips its cleanup.",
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
