package source

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/internal/adminapi"
	"github.com/bundleguard/bundleguard/internal/apimetrics"
	"github.com/bundleguard/bundleguard/internal/cmd/coverage"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// noteUnseen says what the guard cannot see. activity is what the API server counted from start on, or nil.
func (a *Answer) noteUnseen(activity *apimetrics.Activity, start time.Time) {
	if activity == nil && a.Churn.Writes > 0 {
		return
	}
	status := cmp.Or(a.Guard, &adminapi.Status{})
	if a.Guard == nil {
		a.Coverage.Notef("The guard is sent only Fleet's kinds and the declared ones, which it did not list.")
	}
	sent := map[schema.GroupResource]bool{}
	var kinds []string
	for _, kind := range config.Defaults().Kinds.Where((*fleet.Kind).Guarded) {
		sent[schema.GroupResource{Group: kind.Group, Resource: kind.Resource}] = true
		kinds = append(kinds, kind.String())
	}
	for _, kind := range status.Kinds {
		sent[schema.GroupResource{Group: kind.Entry.Group, Resource: kind.Entry.Resource}] = true
		kinds = append(kinds, kind.Entry.Name())
	}

	var busy string
	if activity != nil {
		a.noteOtherWriters(activity, start)
		// The guard counts the identical updates of its own kinds.
		isUnseen := func(resource schema.GroupResource) bool { return !sent[resource] }
		NoteIdenticalUpdates(&a.Coverage, activity, time.Since(start), isUnseen)
		busy = busiest(activity, isUnseen, time.Since(start))
	}
	if a.Churn.Writes == 0 && a.Guard != nil {
		a.Coverage.Notef("The guard is sent only the kinds %s.%s To see the writes of any kind, "+
			"run `bundleguard top --sample 60s`.", printers.List(kinds), busy)
	}
}

// busiest returns a sentence that starts with a space, or nothing if none of the resources was written.
func busiest(activity *apimetrics.Activity, include func(schema.GroupResource) bool, span time.Duration) string {
	var written []string
	for _, resource := range activity.Busiest() {
		if include(resource) {
			written = append(written,
				fmt.Sprintf("%s (%s)", resource, printers.Count(activity.Writes[resource], "write")))
		}
	}
	if len(written) == 0 {
		return ""
	}
	return fmt.Sprintf(" In the last %s the API server was busiest with %s.", printers.Duration(span),
		printers.List(written[:min(3, len(written))]))
}

// NoteIdenticalUpdates names the resources that get many updates which store nothing. Neither a watch nor etcd sees
// those, but the API server counts them.
func NoteIdenticalUpdates(
	covered *coverage.Coverage,
	activity *apimetrics.Activity,
	span time.Duration,
	include func(schema.GroupResource) bool,
) {
	// Healthy controllers send a few whenever they resync.
	const leastUpdates, leastPerSecond = 10, 2
	for _, resource := range activity.Busiest() {
		n := activity.Unchanged[resource]
		if !include(resource) || n < leastUpdates || float64(n) < leastPerSecond*span.Seconds() {
			continue
		}
		covered.Notef("In %s one API server took %d updates of %s that changed nothing, about %.0f a second. "+
			"They add nothing to etcd, but keep the API server busy. Its audit log names the client.",
			printers.Duration(span), n, resource, float64(n)/span.Seconds())
	}
}
