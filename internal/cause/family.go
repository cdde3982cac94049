package cause

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/bundleguard/bundleguard/internal/fleet"
)

// Family names objects that one writer makes in numbers: a Bundle's BundleDeployments, or those of one kind and
// namespace whose names differ only in a generated part.
type Family struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	// Names is what the names start with, followed by *. It is empty for a Bundle's BundleDeployments.
	Names  string `json:"names,omitempty"`
	Bundle string `json:"bundle,omitempty"`
}

// generated matches a part of a name that holds a hash, a number, or the random consonants of a generateName.
var generated = regexp.MustCompile(`^(?:[a-z]*\d[a-z\d]*|[b-df-hj-np-tv-xz]+)$`)

// FamilyOf returns false for an object whose name someone chose.
func FamilyOf(o fleet.Object) (Family, bool) {
	if o.Bundle != "" {
		return Family{Kind: o.Kind, Bundle: o.Bundle}, true
	}
	if fleet.IsOwn(o.Kind) {
		return Family{}, false // Each of Fleet's other objects is one that its operator wants to see by name.
	}
	const leastGenerated = 5
	stem, start := strings.TrimRight(o.Name, "0123456789"), 0
	for part := range strings.SplitSeq(strings.ReplaceAll(o.Name, ".", "-"), "-") {
		if len(part) >= leastGenerated && generated.MatchString(part) {
			stem = o.Name[:start]
			break
		}
		start += len(part) + 1
	}
	// A mutating hook sees an object before its generateName is completed.
	isGenerated := stem != o.Name || strings.HasSuffix(stem, "-")
	return Family{Kind: o.Kind, Namespace: o.Namespace, Names: stem + "*"}, isGenerated
}

// PileUp is the ID of the cause that only a family can have.
const PileUp = "pile-up"

var pileUp = knownCause{
	minWrites: 30,
	Cause: Cause{
		ID: PileUp, Name: "Objects made and never removed",
		Why: "The writer makes a new object on each attempt, and nothing deletes the old ones. " +
			"Compaction does not free them.",
		Remedy: "Fix what the writer keeps retrying, or give it a limit on history. Then delete the old objects; " +
			"`bundleguard usage` counts them.",
	},
	variants: []variant{{isHelmRelease, Cause{
		Remedy: "Find what upgrades the release so often, and limit its history with helm's --history-max.",
	}}, {isKind("ClusterRegistration"), Cause{
		Remedy: "An agent registers again and again: read its log on the downstream cluster. " +
			"Then run `fleet cleanup clusterregistration`.",
	}}, {isKind("Job.batch"), Cause{
		Remedy: "Set ttlSecondsAfterFinished on the Jobs, or history limits on their CronJob.",
	}}, {func(h *History) bool { return isEvent(h.Kind) }, Cause{
		Name: "Flood of Events", Why: "Something is reported over and over. " +
			"Events stay until the API server's --event-ttl, an hour by default.",
		Remedy: "Fix what they report, which `kubectl events` shows.",
	}}},
}

// Diagnose names the cause of a family's writes, given how many of its objects were created and deleted, and
// whether they have different owners.
func (f Family) Diagnose(created, deleted int, manyOwners bool) Cause {
	least := pileUp.minWrites
	// Scaling up makes many Pods at once, with several Events for each, and each new owner may bring an object of its
	// own.
	if manyOwners || f.Kind == "Pod" || isEvent(f.Kind) {
		least *= 10
	}
	// A Bundle's first rollout makes one BundleDeployment for each cluster.
	if f.Bundle != "" || created < least || 4*deleted >= created {
		return None
	}
	return pileUp.wordedFor(&History{Object: fleet.Object{Kind: f.Kind, Name: f.Names}}).counting(created, deleted)
}

func (c Cause) counting(created, deleted int) Cause {
	c.Evidence = fmt.Sprintf("%d were created, and %d seen to be deleted.", created, deleted)
	return c
}

func isEvent(kind string) bool { return kind == "Event" || kind == "Event.events.k8s.io" }
