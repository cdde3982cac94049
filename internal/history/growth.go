package history

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/internal/aggregate"
	"github.com/bundleguard/bundleguard/internal/apimetrics"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/printers"
)

const (
	maxGrowth = 40
	// maxBusiest is how many resources a Growth names.
	maxBusiest = 3
)

// Growth is a time in which etcd's file grew, and what was written meanwhile.
type Growth struct {
	Span
	FromBytes int64 `json:"fromBytes"`
	ToBytes   int64 `json:"toBytes"`
	// SeenBytes is the least that the guard saw stored meanwhile.
	SeenBytes int64 `json:"seenBytes"`
	// Busiest come largest first.
	Busiest []Resource `json:"busiest,omitempty"`
}

// Resource is what the API server's metrics say of one resource during a Growth.
type Resource struct {
	// Name reads RESOURCE or RESOURCE.GROUP.
	Name   string `json:"name"`
	Writes int64  `json:"writes"`
	// Bytes is a rough estimate, which serves to rank the resources.
	Bytes int64 `json:"bytes"`
	// MoreObjects is how much the number of objects rose.
	MoreObjects int64 `json:"moreObjects,omitempty"`
}

// Reading is one reading of the API server's metrics, and the bytes that the guard had seen stored by then.
type Reading struct {
	apimetrics.Reading
	SeenBytes int64
}

// GrowthBetween describes how etcd grew from one reading to a later one.
func GrowthBetween(from, to Reading) Growth {
	g := Growth{
		Span: At(from.At), FromBytes: from.StorageBytes, ToBytes: to.StorageBytes,
		SeenBytes: max(0, to.SeenBytes-from.SeenBytes),
	}
	g.Widen(At(to.At))
	activity := to.Since(from.Reading)
	ranked := activity.Busiest()
	for _, r := range ranked[:min(len(ranked), maxBusiest)] {
		// Without this floor, Leases would be named beside every culprit, since they are written all the time.
		if activity.Bytes[r] >= activity.Bytes[ranked[0]]/100 {
			g.Busiest = append(g.Busiest, Resource{
				Name: r.String(), Writes: activity.Writes[r], Bytes: activity.Bytes[r],
				MoreObjects: activity.MoreObjects[r],
			})
		}
	}
	return g
}

// Bytes is how much the file grew.
func (g Growth) Bytes() int64 { return g.ToBytes - g.FromBytes }

// joinGrowth merges the growths that overlap. Each describes the whole of etcd, so their figures do not add up.
func joinGrowth(now time.Time, all []Growth) (joined []Growth) {
	for _, g := range within(now.Add(-Reach), all) {
		if len(joined) == 0 || !joined[len(joined)-1].Overlaps(g.Span) {
			joined = append(joined, g)
			continue
		}
		last := &joined[len(joined)-1]
		// Members of etcd differ in size, so both ends come from the replica that saw most growth.
		if g.Bytes() > last.Bytes() {
			last.FromBytes, last.ToBytes = g.FromBytes, g.ToBytes
		}
		last.Widen(g.Span)
		last.SeenBytes, last.Busiest = max(last.SeenBytes, g.SeenBytes), busiest(slices.Concat(last.Busiest, g.Busiest))
	}
	return largest(joined, maxGrowth, Growth.Bytes)
}

// busiest takes the highest count of each resource, since each replica has counted all of its writes.
func busiest(all []Resource) []Resource {
	if len(all) == 0 {
		return nil
	}
	compare := func(a, b Resource) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(b.Writes, a.Writes)) }
	highest := aggregate.Sum(all, func(r Resource) string { return r.Name }, func(kept *Resource, r Resource) {
		if compare(r, *kept) < 0 {
			*kept = r
		}
	})
	return aggregate.Highest(highest, maxBusiest, compare)
}

// String gives the time, the growth and who wrote, in a few sentences.
func (g Growth) String() string {
	return fmt.Sprintf("From %s to %s, etcd grew by %s to %s. %s.", printers.Time(g.Since), printers.Time(g.Until),
		printers.Bytes(g.Bytes()), printers.Bytes(g.ToBytes), g.Cause())
}

// Resources reads "configmaps (365 writes) and jobs.batch (40 writes, 38 more objects)".
func (g Growth) Resources() string {
	var all []string
	for _, r := range g.Busiest {
		counts := printers.Count(r.Writes, "write")
		if r.MoreObjects > 0 {
			counts += ", " + printers.Count(r.MoreObjects, "more object")
		}
		all = append(all, fmt.Sprintf("%s (%s)", r.Name, counts))
	}
	return printers.List(all)
}

// Guarded reports whether the growth came from writes that the guard is sent.
func (g Growth) Guarded() bool {
	return 4*g.SeenBytes >= g.Bytes() || len(g.Busiest) > 0 && strings.HasSuffix(g.Busiest[0].Name, "."+fleet.Group)
}

// Cause says whose writes they were, and which command finds the writer. It has no full stop.
func (g Growth) Cause() string {
	if len(g.Busiest) == 0 {
		return "The API server that was asked counted no write. " +
			"`bundleguard top --sample 60s --resource all` finds a writer that is still at it"
	}
	if g.Guarded() {
		return "Busiest: " + g.Resources() + ". `bundleguard top` says who is writing"
	}
	var names []string
	for _, r := range g.Busiest {
		names = append(names, r.Name)
	}
	return fmt.Sprintf("The cause is not Fleet. Busiest: %s. "+
		"`bundleguard top --sample 60s --resource %s` finds a writer that is still at it",
		g.Resources(), printers.ShellWord(strings.Join(names, ",")))
}
