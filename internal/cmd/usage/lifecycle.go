package usage

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bundleguard/bundleguard/internal/printers"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// lifecycle is the part of an object's metadata that decides how it can be removed. It is zero if that cannot be read.
type lifecycle struct {
	created, deleted time.Time
	finalizers       []string
	owner            metav1.OwnerReference
}

func lifecycleOf(object metav1.Object) lifecycle {
	l := lifecycle{
		created:    object.GetCreationTimestamp().Time,
		finalizers: object.GetFinalizers(),
		owner:      mainOwner(object.GetOwnerReferences()),
	}
	if deleted := object.GetDeletionTimestamp(); deleted != nil {
		l.deleted = deleted.Time
	}
	return l
}

// lifecycleIn decodes only the four fields, since annotations and managedFields can be most of an object. A field that
// does not decode stays empty.
func lifecycleIn(metadata []byte) (l lifecycle) {
	for key, value := range rawjson.All(metadata) {
		switch string(key) {
		case "creationTimestamp":
			l.created, _ = time.Parse(time.RFC3339, rawjson.String(value))
		case "deletionTimestamp":
			l.deleted, _ = time.Parse(time.RFC3339, rawjson.String(value))
		case "finalizers":
			l.finalizers = listIn[string](value)
		case "ownerReferences":
			l.owner = mainOwner(listIn[metav1.OwnerReference](value))
		}
	}
	return l
}

func listIn[T any](document []byte) (list []T) {
	_ = json.Unmarshal(document, &list)
	return list
}

// mainOwner returns the controller, or else the first owner.
func mainOwner(owners []metav1.OwnerReference) metav1.OwnerReference {
	if len(owners) == 0 {
		return metav1.OwnerReference{}
	}
	isController := func(owner metav1.OwnerReference) bool { return owner.Controller != nil && *owner.Controller }
	return owners[max(0, slices.IndexFunc(owners, isController))]
}

// isTerminating reports that the object has been deleted, and stays only for its finalizers.
func (l lifecycle) isTerminating() bool { return !l.deleted.IsZero() && len(l.finalizers) > 0 }

// nameCounts counts names in bounded memory. Any name that more than one object in maxNames has is among those that are
// left, and its count is then a lower bound (Misra and Gries).
type nameCounts map[string]int64

const maxNames = 8

func (c *nameCounts) add(name string, n int64) {
	if *c == nil {
		*c = nameCounts{}
	}
	(*c)[name] += n
	if len(*c) > maxNames {
		least := slices.Min(slices.Collect(maps.Values(*c)))
		for other := range *c {
			(*c)[other] -= least
			if (*c)[other] == 0 {
				delete(*c, other)
			}
		}
	}
}

func (c *nameCounts) merge(other nameCounts) {
	for name, n := range other {
		c.add(name, n)
	}
}

// majority returns the name that more than half of so many objects have, or nothing.
func (c nameCounts) majority(objects int64) string {
	for _, name := range slices.Sorted(maps.Keys(c)) {
		if 2*c[name] > objects {
			return name
		}
	}
	return ""
}

// lifecycleSummary sums up the lifecycles of a set of objects.
type lifecycleSummary struct {
	// objects counts those whose metadata could be read. No other field includes the terminating ones.
	objects, owned, finalized, terminating int64
	oldest, newest                         time.Time
	owners, ownerKinds, finalizers         nameCounts
}

// add counts an object. at is the time from which its age counts.
func (t *lifecycleSummary) add(l lifecycle, at time.Time) {
	if at.IsZero() {
		return
	}
	t.objects++
	t.span(at, at)
	if l.owner.Kind != "" {
		t.owned++
		t.owners.add(l.owner.Kind+" "+l.owner.Name, 1)
		t.ownerKinds.add(l.owner.Kind, 1)
	}
	if len(l.finalizers) > 0 {
		t.finalized++
	}
	for _, finalizer := range l.finalizers {
		t.finalizers.add(finalizer, 1)
	}
}

func (t *lifecycleSummary) span(oldest, newest time.Time) {
	if t.oldest.IsZero() || oldest.Before(t.oldest) {
		t.oldest = oldest
	}
	if newest.After(t.newest) {
		t.newest = newest
	}
}

func (t *lifecycleSummary) merge(other *lifecycleSummary) {
	t.terminating += other.terminating
	if other.objects == 0 {
		return
	}
	t.objects, t.owned, t.finalized = t.objects+other.objects, t.owned+other.owned, t.finalized+other.finalized
	t.span(other.oldest, other.newest)
	t.owners.merge(other.owners)
	t.ownerKinds.merge(other.ownerKinds)
	t.finalizers.merge(other.finalizers)
}

// quietAfter is how old a set's newest object must be for its writer to count as gone. A daily job has missed a run by
// then.
const quietAfter = 36 * time.Hour

// growing is also true if the ages are unknown.
func (t *lifecycleSummary) growing(now time.Time) bool {
	return t.objects == 0 || now.Sub(t.newest) < quietAfter
}

func (t *lifecycleSummary) stoppedGrowing(now time.Time) string {
	return fmt.Sprintf("None has been made for %s, so their number has stopped growing.",
		printers.Duration(now.Sub(t.newest)))
}

// remedy says how to be rid of the objects, by their age, owners and finalizers.
func (t *lifecycleSummary) remedy(now time.Time) string {
	if t.objects == 0 {
		return "If that is more than you expect, stop whatever makes them, or have it expire them, " +
			"before you delete the old ones."
	}
	newest, oldest := printers.Duration(now.Sub(t.newest)), printers.Duration(now.Sub(t.oldest))
	age := fmt.Sprintf("The newest is %s old and the oldest %s, so whatever makes them may still be at work: "+
		"stop it, or have it expire them, before you delete any.", newest, oldest)
	if !t.growing(now) {
		age = t.stoppedGrowing(now)
	}

	owners := "Most have no owner, so Kubernetes will never remove them: delete those that you do not need."
	if owner := t.owners.majority(t.objects); owner != "" {
		owners = fmt.Sprintf("Most belong to the %s: have it keep fewer. Deleting that owner deletes them too.", owner)
	} else if 2*t.owned > t.objects {
		owners = fmt.Sprintf("Most belong to one %s or another, and go when it does. "+
			"Their controller may make a deleted one again, "+
			"so remove the owners that you do not need, or turn that controller's feature off.",
			cmp.Or(t.ownerKinds.majority(t.objects), "owner"))
	}
	return strings.TrimSpace(age + " " + owners + " " + t.finalizerWarning())
}

// finalizerWarning is for a remedy that deletes the objects.
func (t *lifecycleSummary) finalizerWarning() string {
	if t.finalized == 0 {
		return ""
	}
	return fmt.Sprintf("%d of them have %s, so a delete frees nothing until a controller removes that.", t.finalized,
		t.finalizerName(t.finalized))
}

func (t *lifecycleSummary) finalizerName(objects int64) string {
	if name := t.finalizers.majority(objects); name != "" {
		return "the finalizer " + name
	}
	return "a finalizer"
}
