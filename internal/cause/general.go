package cause

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// The causes that any kind can have, told from what the writes change.

// large is the size from which storing an object again is worth a word.
const large = 32 << 10

var tooLarge = knownCause{
	detector:  detector{"tooLargeForEtcd", func(w *Write) bool { return w.TooLarge }},
	minWrites: 1,
	oneIn:     8,
	evidence:  "would have made it larger than etcd takes",
	about:     ending(".resourceKey"),
	Cause: Cause{
		ID: "too-large", Name: "Too large for etcd",
		Why:    "etcd refuses these writes, so their writer retries them and the stored object is out of date.",
		Remedy: "Make the object smaller, or split it.",
	},
	variants: []variant{{
		func(h *History) bool {
			listsResources := len(h.Paths) == 0 || slices.ContainsFunc(h.Paths, ending("status.resourceKey"))
			return h.Kind == fleet.Bundle && listsResources
		},
		Cause{
			ID: "resource-list-too-large", Name: "Resource list too large for etcd", Upstream: issues + "3482",
			Why: resourceListWhy + " With that list the Bundle is more than etcd takes, " +
				"so its status is out of date unless the guard can drop the duplicates.", Remedy: resourceListRemedy,
		},
	}},
}

var recreateLoop = knownCause{
	detector:  detector{recreated, func(w *Write) bool { return w.recreated }},
	minWrites: 3,
	oneIn:     20,
	evidence:  "brought the same name back under a new UID",
	Cause: Cause{
		ID: "recreate-loop", Name: "Create and delete loop",
		Why: "The object is deleted and made again, over and over.",
		Remedy: "Find what deletes it in the API server's audit log. Look for two owners of that name, " +
			"and for an ownerReference to something that is gone.",
	},
	variants: []variant{{isHelmRelease, Cause{
		ID: reinstallID, Name: reinstallName, Why: reinstallWhy,
		Remedy: "Read the log of what installs it. A failing install may be retried that way, " +
			"as by a HelmChart with failurePolicy: reinstall, or two owners share the release's name.",
	}}, {isAgentBundle, Cause{
		Upstream: issues + "1245",
		Remedy:   "Look for clusters whose names share a long prefix, and so give the same Bundle name.",
	}}, {isKind(fleet.Bundle, fleet.BundleDeployment), Cause{
		Upstream: issues + "1245",
		Remedy:   "Look for two owners of that name, such as two GitRepos or paths that give the same Bundle name.",
	}}},
}

var growingMessage = knownCause{
	detector:  detector{"messageGrew", func(w *Write) bool { return w.isRepeat() && w.messageGrowth() > 0 }},
	unless:    detector{"messageShrank", func(w *Write) bool { return w.messageGrowth() < 0 }},
	minWrites: 4,
	oneIn:     2,
	evidence:  "made a status message longer",
	about:     aboutMessages,
	Cause: Cause{
		ID: "growing-message", Name: "Message that keeps growing",
		Why:    "The writer adds to a message on every pass, and does not replace it.",
		Remedy: "Fix the error that the message repeats, and upgrade its writer or report this to its makers.",
	},
	variants: []variant{{isKind(fleet.Bundle, fleet.BundleDeployment, fleet.GitRepo), Cause{
		Upstream: issues + "2859", Why: "Before v0.11.2, Fleet can add to a status message on every pass.",
		Remedy: "Upgrade Fleet to v0.11.2 or later.",
	}}},
}

func aboutMessages(p Path) bool { return isMessage(p.Path) }
func aboutReturns(p Path) bool  { return p.Returns >= loopReturns }

var twoWriters = knownCause{
	detector:  detector{"undone", (*Write).undoes},
	minWrites: 2,
	oneIn:     20,
	evidence:  "undid another writer's change of PATH, between WRITERS",
	fallback:  true,
	about:     func(p Path) bool { return aboutReturns(p) && len(p.Writers) > 1 },
	Cause: Cause{
		ID: "two-writers", Name: "Two writers undo each other",
		Why:    "Two writers want different values in one field, and each puts its own back.",
		Remedy: "Leave the field to one of them: take it out of the other's manifest, or have that one ignore it.",
	},
	variants: []variant{{isKind(fleet.Bundle), Cause{
		Name: "Two owners overwrite one Bundle", Upstream: issues + "3762",
		Why:    "Two GitRepos, HelmOps or other owners give a Bundle the same name, and each replaces the other's.",
		Remedy: "Rename one of the owners, or give its Bundle another name.",
	}}, {func(h *History) bool { return h.mainPath(aboutReturns).Writers[UnknownWriter] > 1 }, Cause{
		ID: setAndRemoved, Name: "Field that is set and removed",
		Why: "One writer sets the field, and it is removed again. A removal leaves no trace in managedFields, " +
			"so its writer is unknown, and may be a second one.",
		Remedy: "Find who removes it in the API server's audit log, and leave the field to one writer.",
	}}},
}

const setAndRemoved = "set-and-removed"

var backAndForth = knownCause{
	detector: detector{"fieldReturned", func(w *Write) bool {
		c := w.returning()
		return c != nil && !isState(c.path) && !w.undoes()
	}},
	minWrites: 2,
	oneIn:     20,
	evidence:  "took PATH back to a value that it had just had",
	about:     aboutReturns,
	fallback:  true,
	// A controller that works through a task takes a few such steps in status, among many others.
	requires: func(h *History, shown int) bool {
		return !inStatus(h.mainPath(aboutReturns).Path) || 3*shown >= h.Recent
	},
	Cause: Cause{
		ID: "back-and-forth", Name: "Field that goes back and forth",
		Why: "One writer keeps switching a field between the same few values.",
		Remedy: "Look for two replicas or two configurations of that writer that disagree, " +
			"or for an input of its that alternates.",
	},
	variants: []variant{{isAgentBundle, Cause{
		Upstream: "https://github.com/rancher/rancher/issues/52711",
		Why: "Before v0.14.1, Fleet can list the agent's tolerations in another order on each pass, " +
			"and deploys the agent again each time.",
		Remedy: "Upgrade Fleet to v0.14.1 or later.",
	}}},
}

var stateFlaps = knownCause{
	detector: detector{"stateReturned", func(w *Write) bool {
		c := w.returning()
		return c != nil && isState(c.path) && !w.undoes()
	}},
	minWrites: 3,
	oneIn:     4,
	evidence:  "took PATH back to a state that it had just left",
	fallback:  true,
	symptom:   true,
	about:     func(p Path) bool { return aboutReturns(p) && isState(p.Path) },
	Cause: Cause{
		ID: "state-flaps", Name: "State that flaps",
		Why:    "The object keeps going between the same states, with no change to its spec.",
		Remedy: "Find what fails on and off. `kubectl describe` shows the object's conditions and Events.",
	},
	variants: []variant{{isKind(fleet.Bundle, fleet.BundleDeployment, fleet.GitRepo, fleet.HelmOp), Cause{
		Remedy: "Find the deployed object that keeps failing or drifting, in the BundleDeployment's status. " +
			"Repair it, or ignore the field with diff.comparePatches in fleet.yaml.",
	}}},
}

var repeatedEvent = knownCause{
	// An Event that repeats a few times is ordinary, so its count must have reached two digits.
	detector: detector{"eventRepeated", func(w *Write) bool {
		return isEvent(w.Object.Kind) && w.isRepeat() &&
			w.anyChange(func(c change) bool { return isEventCount(c.path) && len(c.after) > 1 })
	}},
	minWrites: 3,
	oneIn:     2,
	evidence:  "counted the same Event once more",
	about:     func(p Path) bool { return isEventCount(p.Path) },
	Cause: Cause{
		ID: "repeated-event", Name: "Event that repeats without end",
		Why: "The writer reports the same thing on every pass. Each report stores the Event again, " +
			"and keeps it from expiring.",
		Remedy: "Fix what it reports, which `kubectl events` shows in its namespace. If that cannot be done, " +
			"ask the writer's makers to send Events through client-go's recorder, which limits repeats, " +
			"or turn on the API server's EventRateLimit admission plugin.",
	},
}

func isEventCount(path string) bool {
	return path == "count" || path == "series.count" || path == "deprecatedCount"
}

var listOrder = knownCause{
	detector: detector{"orderOnly", func(w *Write) bool {
		return w.isRepeat() && w.anyChange(func(c change) bool { return c.reordered }) &&
			w.allChanges(func(c change) bool { return c.reordered || c.timestamp })
	}},
	minWrites: 4,
	oneIn:     3,
	evidence:  "only changed the order of the list at PATH",
	fallback:  true,
	Cause: Cause{
		ID: "list-order", Name: "List in another order each time",
		Why: "The writer builds a list in no fixed order, takes the result for a change, and stores it.",
		Remedy: "Upgrade the writer, or ask its makers to sort the list. If two writers sort it differently, " +
			"leave it to one.",
	},
}

var timestampOnly = knownCause{
	detector: detector{"timesOnly", func(w *Write) bool {
		// A small object's heartbeat that comes minutes apart, or a small GitRepo's note of each poll, is no fault.
		isHeartbeat := w.Bytes < large && (w.Pause > 2*time.Minute || w.touches(".lastPollingTriggered"))
		return w.isRepeat() && !isHeartbeat && w.changesOnlyTimes()
	}},
	minWrites: 5,
	oneIn:     2,
	evidence:  "changed nothing but a time, most often in PATH",
	fallback:  true,
	Cause: Cause{
		ID: "timestamp-only", Name: "Only a timestamp changes",
		Why: "The writer stamps the time on every pass, which stores the whole object again and may wake the " +
			"writer itself.",
		Remedy: "Lengthen the writer's interval, or fix the error that it retries. " +
			"Ask its makers to stamp only real changes, or to use a Lease.",
	},
	variants: []variant{{isKind(fleet.GitRepo), Cause{
		Remedy: "Raise the GitRepo's pollingInterval or use a webhook, and fix any error in its conditions.",
	}}, {isKind(fleet.Cluster), Cause{
		Remedy: "Raise agentCheckinInterval in Fleet's chart, and fix any error in the Cluster's conditions.",
	}}},
}

var risingNumber = knownCause{
	detector: detector{"numberRose", func(w *Write) bool {
		return w.isAbsorbable() && w.anyChange(func(c change) bool { return c.direction() > 0 })
	}},
	unless: detector{"numberFell", func(w *Write) bool {
		return w.anyChange(func(c change) bool { return c.direction() < 0 })
	}},
	minWrites: 5,
	oneIn:     2,
	evidence:  "only raised a number, most often PATH",
	about:     func(p Path) bool { return p.Types == Number },
	fallback:  true,
	Cause: Cause{
		ID: "rising-number", Name: "Number that keeps rising",
		Why:    "The writer reports each step of a counter or a size in status, which stores the whole object again.",
		Remedy: "Have the writer report less often, or publish the number as a metric.",
	},
}

var growingObject = knownCause{
	detector: detector{"grew", func(w *Write) bool {
		return w.isRepeat() && (w.sizeGrowth() >= 8 || w.sizeGrowth() > 0 && w.onlyAdds())
	}},
	unless:    detector{"shrank", func(w *Write) bool { return w.sizeGrowth() <= -8 }},
	minWrites: 3,
	oneIn:     2,
	evidence:  "made it larger, most often at PATH",
	fallback:  true,
	// A new object grows for a while as its status is filled in, and Fleet's summaries do with each cluster. One that
	// is near its limit has few writes left in which to show it.
	requires: func(h *History, shown int) bool {
		if fleet.IsOwn(h.Kind) {
			return shown >= 8 && h.Size >= 8*large
		}
		return h.isNearLimit() || shown >= 8 && h.Size >= large || shown >= 30
	},
	moreEvidence: func(h *History) string {
		if !h.isNearLimit() {
			return ""
		}
		return fmt.Sprintf(" At %s, it is near its kind's limit of %s.", printers.Bytes(h.Size),
			printers.Bytes(h.limit()))
	},
	Cause: Cause{
		ID: "growing-object", Name: "Object that grows towards its limit",
		Why:    "The writer keeps adding, and takes nothing away. Each write costs more, until etcd refuses one.",
		Remedy: "Have the writer keep less history, or split the data among several objects.",
	},
	variants: []variant{{isKind("ConfigMap", "Secret"), Cause{
		Why: "The writer keeps adding, and takes nothing away. Each write costs more, " +
			"until the API server refuses one at 1 MiB.",
		Remedy: "Have the writer drop old entries, or keep that data outside the cluster.",
	}}},
}

// limit is the size past which the object cannot be written.
func (h *History) limit() int64 {
	if isKind("ConfigMap", "Secret")(h) {
		return 1 << 20
	}
	return cmp.Or(h.EtcdLimit, fleet.DefaultEtcdLimit)
}

func (h *History) isNearLimit() bool { return h.Size >= h.limit()*8/10 }

var rotatingMessage = knownCause{
	detector: detector{"messageOnly", func(w *Write) bool {
		return w.isRepeat() && w.anyChange(func(c change) bool { return isMessage(c.path) && !c.timestamp }) &&
			w.allChanges(func(c change) bool { return isMessage(c.path) || c.timestamp })
	}},
	minWrites: 6,
	oneIn:     2,
	evidence:  "changed nothing but the wording of PATH",
	about:     aboutMessages,
	fallback:  true,
	symptom:   true,
	Cause: Cause{
		ID: "rotating-message", Name: "Message that rotates",
		Why: "A lasting error is worded differently each time, as with a request ID, " +
			"a port or several errors in any order.",
		Remedy: "Fix the error in that message, which `kubectl describe` shows.",
	},
}

var largeStatus = knownCause{
	detector: detector{"largeStatusStep", func(w *Write) bool {
		size, growth := len(w.Incoming.Field("status")), w.sizeGrowth()
		return w.isRepeat() && size >= large && 10*max(growth, -growth) < size &&
			w.allChanges(func(c change) bool { return inStatus(c.path) })
	}},
	minWrites: 8,
	oneIn:     2,
	evidence:  "stored a large status again for a small step, most often in PATH",
	fallback:  true,
	symptom:   true,
	Cause: Cause{
		ID: "large-status", Name: "Large status, stored for each step",
		Why: "The status lists many things, and a step of any one of them stores the whole object again.",
		Remedy: "Split the object, so that each covers less, " +
			"or have its controller report less often or keep the detail elsewhere.",
	},
}
