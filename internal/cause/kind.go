package cause

import (
	"fmt"

	"github.com/bundleguard/bundleguard/internal/fleet"
)

// The causes that show only in a whole kind, since no single object is written often.

// HarmlessRate is the rate of a kind's updates, in bytes a second, below which they are no threat to etcd: it then
// holds at most 10 MB of them between two compactions.
const HarmlessRate = 16 << 10

// ManyTimestamps is the ID of the cause that Timestamps names.
const ManyTimestamps = "timestamp-in-many-objects"

var manyTimestamps = Cause{
	ID: ManyTimestamps, Name: "Only a timestamp changes, in many objects",
	Why: "The writer stamps each object when it checks it. That is seldom for any one of them, " +
		"but each stamp stores the whole object again.",
	Remedy: "Lengthen the interval at which the writer checks every object, such as Argo CD's " +
		"timeout.reconciliation, or make the objects smaller.",
}

// Timestamps names the cause of a kind's writes, given how many of the objects that were looked at changed mostly a
// time, the field in which most did, and their bytes a second.
func Timestamps(kind string, stamped, lookedAt int, path string, rate float64) Cause {
	const minObjects = 30
	if stamped < minObjects || rate < HarmlessRate || fleet.IsOwn(kind) {
		return None
	}
	c := manyTimestamps
	c.Evidence = fmt.Sprintf("In %d of the %d busiest objects, the writes changed nothing but a time, "+
		"most often in %s.",
		stamped, lookedAt, path)
	return c
}

var comeAndGo = Cause{
	ID: "come-and-go", Name: "Objects made and deleted again",
	Why: "The writer keeps making objects under new names, which are soon deleted. " +
		"Each stays in etcd's history until compaction.",
	Remedy: "Fix what the writer keeps retrying, or have it update one object, " +
		"or keep short-lived data outside the cluster.",
}

// Flood names the cause of a whole kind's new objects, whatever their names and namespaces, given their number and
// bytes, and how many were deleted.
func Flood(kind string, created int, bytes int64, deleted int) Cause {
	// Installing something makes many small objects at once, and a large rollout many Pods and Events.
	const manyBytes = 1 << 20
	few := created < pileUp.minWrites ||
		created < 10*pileUp.minWrites && (bytes < manyBytes || kind == "Pod" || isEvent(kind))
	if few || fleet.IsOwn(kind) {
		return None
	}
	c := comeAndGo
	if 4*deleted < created {
		c = pileUp.wordedFor(&History{Object: fleet.Object{Kind: kind}})
	}
	return c.counting(created, deleted)
}
