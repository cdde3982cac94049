package cause

import (
	"slices"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

// The causes that only Fleet has.

const (
	issues      = "https://github.com/rancher/fleet/issues/"
	smallerWays = "list unneeded files in .fleetignore, keep one chart version in each Bundle, " +
		"or use OCI storage or a HelmOp (Fleet v0.13 and later)"
)

var sampleLoop = knownCause{
	detector:  detector{OtherSample, func(w *Write) bool { return w.resampled }},
	minWrites: 2,
	oneIn:     8,
	evidence:  "only showed another ten entries of a cut-off list",
	about:     ending(".modifiedStatus", ".nonReadyStatus"),
	// A Bundle only copies the lists, and cannot tell a random ten from a sorted list that shifts.
	requires: func(h *History, _ int) bool {
		return h.Kind == fleet.BundleDeployment ||
			slices.ContainsFunc(h.Deployments, func(d *History) bool { return d.Patterns[OtherSample] > 1 })
	},
	Cause: Cause{
		ID: SampleLoop, Name: "Sample loop", Upstream: issues + "3532",
		Why: "More than ten objects have drifted or are not ready. In Fleet v0.10, and v0.11 up to v0.11.7, " +
			"the agent reports a random ten, its own write wakes it, " +
			"and the controller copies each sample into the Bundle.",
		Remedy: "Upgrade Fleet to v0.11.8 or later, and end the drift with diff.comparePatches in fleet.yaml.",
	},
}

var reinstallLoop = knownCause{
	// A release that never gets past its first revision shows only in the age of its objects.
	detector: detector{"releaseRestarted", func(w *Write) bool {
		return w.isRepeat() && w.newRelease > 0 && (w.newRelease < w.storedRelease || w.newRelease == 1)
	}},
	minWrites: 3,
	oneIn:     12,
	evidence:  "started the Helm release again from its first revision",
	about:     ending(".release"),
	Cause: Cause{
		ID: reinstallID, Name: reinstallName, Why: reinstallWhy,
		Remedy: "Look for two Bundles with the same releaseName and namespace, " +
			"and read the agent's log for why it uninstalls.",
	},
}

const (
	reinstallID   = "reinstall-loop"
	reinstallName = "Uninstall and install loop"
	reinstallWhy  = "A Helm release is uninstalled and installed again, over and over."
)

var driftFight = knownCause{
	detector: detector{"releaseClimbed", func(w *Write) bool {
		asked := w.touches("status.appliedDeploymentID") || w.touches("status.syncGeneration")
		return w.isRepeat() && !asked && 0 < w.storedRelease && w.storedRelease < w.newRelease
	}},
	minWrites: 3,
	oneIn:     8,
	evidence:  "raised the Helm revision with nothing new to deploy",
	about:     ending(".release"),
	Cause: Cause{
		ID: "drift-fight", Name: "Drift correction fights another controller", Upstream: issues + "2436",
		Why:    "Fleet rolls a deployed object back, and something else changes it again.",
		Remedy: "Ignore the contested field with diff.comparePatches in fleet.yaml, or turn correctDrift off.",
	},
}

var unstableValues = knownCause{
	detector: detector{"deploymentIDWithoutCommit", func(w *Write) bool {
		return w.onlyValues && w.isRepeat() && w.returning() == nil
	}},
	minWrites: 4,
	oneIn:     10,
	evidence:  "changed spec.deploymentID with no new commit",
	about:     ending("spec.deploymentID"),
	Cause: Cause{
		ID: "unstable-values", Name: "Templated values that never settle",
		Why:    "The Helm values come out differently each time, so Fleet sees a new deployment on every pass.",
		Remedy: "Remove random and time functions from the templated values in fleet.yaml.",
	},
}

var wakeUps = knownCause{
	detector: detector{"syncGenerationFlipped", func(w *Write) bool {
		return w.Object.Kind == fleet.BundleDeployment &&
			w.anyChange(func(c change) bool { return c.path == "status.syncGeneration" && c.returns > 0 })
	}},
	minWrites: 3,
	oneIn:     4,
	evidence:  "flipped status.syncGeneration back and forth",
	about:     ending(".syncGeneration"),
	Cause: Cause{
		ID: "wake-ups", Name: "Wake-ups from a busy deployed object",
		Why:    "The agent of Fleet v0.10 writes status to wake itself whenever a deployed object changes.",
		Remedy: "Upgrade Fleet to v0.11.8 or later.",
	},
}

var targetingError = knownCause{
	detector: detector{"timestampOnly", func(w *Write) bool {
		return w.Object.Kind == fleet.Bundle && w.Class == dedupe.Noise &&
			w.allChanges(at("conditions[].lastUpdateTime"))
	}},
	minWrites: 3,
	oneIn:     2,
	evidence:  "changed nothing but a condition's lastUpdateTime",
	about:     ending(".lastUpdateTime"),
	Cause: Cause{
		ID: "targeting-error", Name: "Targeting error",
		Why:    "Fleet v0.10.8 and later v0.10, and v0.11.3 to v0.12.8, stamp the same error anew on every retry.",
		Remedy: "Fix the error in the Bundle's Ready condition, which `kubectl describe` shows.",
	},
}

const (
	resourceListWhy    = "Before v0.13, Fleet lists every resource of every cluster in the Bundle's status."
	resourceListRemedy = "Upgrade Fleet to v0.13 or later, or split the Bundle."
)

var resourceList = knownCause{
	detector: detector{"resourceKeyGrew", func(w *Write) bool {
		return w.Object.Kind == fleet.Bundle && w.growth(at("status.resourceKey")) > 0
	}},
	minWrites: 3,
	oneIn:     4,
	evidence:  "made status.resourceKey longer",
	about:     ending(".resourceKey"),
	requires:  isCostly,
	Cause: Cause{
		ID: "resource-list", Name: "Resource list that grows with the clusters", Upstream: issues + "3482",
		Why: resourceListWhy, Remedy: resourceListRemedy,
	},
}

var busyRepo = knownCause{
	detector: detector{"commitLabelOnly", func(w *Write) bool {
		return w.Pause <= 4*loopGap && w.allChanges(at("metadata.labels."+fleet.CommitLabel))
	}},
	minWrites: 3,
	oneIn:     3,
	evidence:  "changed nothing but the commit label",
	about:     ending("/commit"),
	fallback:  true,
	Cause: Cause{
		ID: "busy-repo", Name: "Busy repository",
		Why: "Each commit rewrites every Bundle and BundleDeployment of its GitRepo, whatever it touched.",
		Remedy: "Install or upgrade the guard with --set noop.commits=absorb, and keep that in your values file. " +
			"A Bundle's commit label then names the commit that last changed it. Or split the repository.",
	},
}

var fanOut = knownCause{
	detector: detector{"countsMoved", func(w *Write) bool {
		return w.Class == dedupe.Progress || w.Object.Kind == fleet.Content && w.allChanges(at("status.referenceCount"))
	}},
	minWrites: 5,
	oneIn:     3,
	evidence:  "only moved the counts of clusters",
	requires:  isCostly,
	symptom:   true,
	Cause: Cause{
		ID: "fan-out", Name: "Rollout fan-out",
		Why:    "In every Fleet version, each cluster's step in a rollout stores the whole Bundle again.",
		Remedy: "Make the Bundle smaller: " + smallerWays + ".",
	},
	variants: []variant{{isKind(fleet.Content), Cause{
		Why: "From v0.14.1, Fleet stores a Bundle's whole Content again for each cluster that starts or stops " +
			"using it.",
		Remedy: "Make the Bundle smaller, or keep its files out of etcd with OCI storage.",
	}}, {isKind(fleet.GitRepo, fleet.HelmOp), Cause{
		Why: "This status lists the resources on all clusters, " +
			"and each cluster's step in a rollout stores it again.",
		Remedy: "Split it into several, each with fewer resources or clusters.",
	}}, {func(h *History) bool { return h.configuredIn() != fleetYAML }, Cause{
		Remedy: "Have the Bundle target fewer clusters, or let the guard defer its counts.",
	}}},
}

// isCostly is false for a small rollout, which is ordinary use and costs next to nothing.
func isCostly(h *History, shown int) bool {
	const many = 50
	return int64(shown)*h.Size >= 512<<10 || shown >= many && h.BurstWrites >= many
}

var largeDeployment = knownCause{
	detector: detector{"largeDeploymentDetail", func(w *Write) bool {
		return w.Object.Kind == fleet.BundleDeployment && w.Class == dedupe.Detail && w.Bytes >= large && w.isRepeat()
	}},
	minWrites: 4,
	oneIn:     3,
	evidence:  "stored all of it again to change PATH",
	about:     func(p Path) bool { return inStatus(p.Path) },
	Cause: Cause{
		ID: "large-deployment", Name: "Large BundleDeployment",
		Why: "Each detail that the agent reports stores the whole BundleDeployment again, " +
			"with its Helm values and its list of resources. " +
			"The guard never holds that back, since some agents do not retry.",
		Remedy: "Move large Helm values into a ConfigMap or Secret, with helm.valuesFrom in fleet.yaml, " +
			"or split the Bundle. Ignore fields that keep drifting with diff.comparePatches.",
	},
}
