package sample

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/internal/apimetrics"
	"github.com/bundleguard/bundleguard/internal/cmd/source"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// leastFailures keeps a single mistake from being reported.
const leastFailures = 3

// noteUnseen says what the API server counted since before, and no watch could show.
func (c *choice) noteUnseen(ctx context.Context, before apimetrics.Reading, span time.Duration) {
	activity, err := apimetrics.Since(ctx, c.cluster, before)
	if err != nil {
		c.covered.Notef("Writes that failed are not known, since %v.", err)
		return
	}
	c.noteFailures(activity, span)
	source.NoteIdenticalUpdates(c.covered, activity, span, c.concerns)
	var missed []string
	for _, resource := range c.unwatched(activity) {
		missed = append(missed, fmt.Sprintf("%s (%s)", resource, printers.Count(activity.Writes[resource], "request")))
	}
	if c.byCounters && len(missed) > 0 {
		c.covered.Notef("Written meanwhile, and not watched: %s. Name them with --resource.", printers.Some(missed))
	}
}

// concerns reports whether the user asked about a resource, or left the choice to the request counters.
func (c *choice) concerns(resource schema.GroupResource) bool {
	return c.byCounters || c.watches(resource.String())
}

// noteFailures names the resources whose writes mostly failed. A few conflicts among many writes are how controllers
// work.
func (c *choice) noteFailures(activity *apimetrics.Activity, span time.Duration) {
	failed, codes := map[schema.GroupResource]int64{}, map[schema.GroupResource][]string{}
	for failure, n := range activity.Failed {
		failed[failure.GroupResource] += n
		codes[failure.GroupResource] = append(codes[failure.GroupResource],
			fmt.Sprintf("%d with HTTP %v", n, failure.Code))
	}
	mostFirst := func(a, b schema.GroupResource) int { return cmp.Compare(failed[b], failed[a]) }
	for _, resource := range slices.SortedFunc(maps.Keys(failed), mostFirst) {
		if n := failed[resource]; n >= leastFailures && n > activity.Writes[resource] &&
			c.concerns(resource) {
			slices.Sort(codes[resource])
			c.covered.Gapf("Writes of %s are failing, which a watch cannot see: in %s one API server refused %s, "+
				"in any namespace. "+
				"An object that is too large for etcd gets 413 or 500. The writer's log has the reason.", resource,
				printers.Duration(span), printers.List(codes[resource]))
		}
	}
}
