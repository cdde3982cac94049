package cause

import (
	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

// rule is a cause and what it takes to name it.
type rule struct {
	Cause
	detector
	// unless speaks against the cause, if it shows a quarter as often.
	unless detector
	// least is how many writes must show the pattern, so that a one-off is not called a pattern. They must also be one in
	// oneIn of the recent writes, so that an old or minor pattern is not blamed.
	least, oneIn int
	// seen completes "N of the last M writes ...".
	seen string
	// fields are the ends of the paths that the cause is about.
	fields []string
}

const (
	issues      = "https://github.com/rancher/fleet/issues/"
	fanOut      = "fan-out"
	smallerWays = "list unneeded files in .fleetignore, keep one chart version in each Bundle, or use OCI storage or a HelmOp (Fleet v0.13 and later)"
)

// known lists the causes, the more specific first. docs/causes.md has a copy, which a test keeps in step.
var known = []rule{
	{
		detector: detector{recreated, func(w *Write) bool { return w.recreated }},
		least:    2, oneIn: 20, seen: "brought the same name back under a new UID",
		Cause: Cause{
			ID: "recreate-loop", Name: "Create and delete loop", Upstream: issues + "1245",
			Why:    "The object is deleted and made again, over and over.",
			Remedy: "Look for two owners of that name, such as two GitRepos or paths that give the same Bundle name.",
		},
	}, {
		detector: detector{OtherSample, func(w *Write) bool { return w.Class == dedupe.Resample }},
		least:    2, oneIn: 8, seen: "only showed another ten entries of a cut-off list",
		fields: []string{".modifiedStatus", ".nonReadyStatus"},
		Cause: Cause{
			ID: SampleLoop, Name: "Sample loop", Upstream: issues + "3532",
			Why: "More than ten objects have drifted or are not ready. In Fleet v0.10, and v0.11 up to v0.11.7, the agent " +
				"reports a random ten, its own write wakes it, and the controller copies each sample into the Bundle.",
			Remedy: "Upgrade Fleet to v0.11.8 or later, and end the drift with diff.comparePatches in fleet.yaml.",
		},
	}, {
		detector: detector{"releaseClimbed", func(w *Write) bool {
			return !w.touches("status.appliedDeploymentID") && 0 < w.releases[0] && w.releases[0] < w.releases[1]
		}},
		least: 3, oneIn: 8, seen: "raised the Helm revision with nothing new to deploy",
		fields: []string{".release"},
		Cause: Cause{
			ID: "drift-fight", Name: "Drift correction fights another controller", Upstream: issues + "2436",
			Why:    "Fleet rolls a deployed object back, and something else changes it again.",
			Remedy: "Ignore the contested field with diff.comparePatches in fleet.yaml, or turn correctDrift off.",
		},
	}, {
		detector: detector{"deploymentIDWithoutCommit", func(w *Write) bool { return w.sameSource && !w.touches(fleet.CommitLabel) }},
		least:    3, oneIn: 10, seen: "changed spec.deploymentID with no new commit",
		fields: []string{"spec.deploymentID"},
		Cause: Cause{
			ID: "unstable-values", Name: "Templated values that never settle",
			Why:    "The Helm values come out differently each time, so Fleet sees a new deployment on every pass.",
			Remedy: "Remove random and time functions from the templated values in fleet.yaml.",
		},
	}, {
		detector: detector{"syncGenerationFlipped", func(w *Write) bool { return w.syncFlipped }},
		least:    3, oneIn: 4, seen: "flipped status.syncGeneration back and forth",
		fields: []string{".syncGeneration"},
		Cause: Cause{
			ID: "wake-ups", Name: "Wake-ups from a busy deployed object",
			Why:    "The agent of Fleet v0.10 writes status to wake itself whenever a deployed object changes.",
			Remedy: "Upgrade Fleet to v0.11.8 or later.",
		},
	}, {
		detector: detector{"timestampOnly", func(w *Write) bool {
			return w.Object.Kind == fleet.Bundle && w.Class == dedupe.Noise && w.only("conditions[].lastUpdateTime")
		}},
		least: 3, oneIn: 2, seen: "changed nothing but a condition's lastUpdateTime",
		Cause: Cause{
			ID: "targeting-error", Name: "Targeting error",
			Why:    "Fleet v0.10.8 and later v0.10, and v0.11.3 to v0.12.8, stamp the same error anew on every retry.",
			Remedy: "Fix the error in the Bundle's Ready condition, which `kubectl describe` shows.",
		},
	}, {
		detector: detector{"resourceKeyGrew", func(w *Write) bool { return w.resourceKeyGrowth > 0 }},
		least:    3, oneIn: 4, seen: "made status.resourceKey longer",
		fields: []string{".resourceKey"},
		Cause: Cause{
			ID: "resource-list", Name: "Resource list that grows with the clusters", Upstream: issues + "3482",
			Why:    "Before v0.13, Fleet lists every resource of every cluster in the Bundle's status.",
			Remedy: "Upgrade Fleet to v0.13 or later, or split the Bundle.",
		},
	}, {
		detector: detector{"messageGrew", func(w *Write) bool { return w.messageGrowth > 0 }},
		unless:   detector{"messageShrank", func(w *Write) bool { return w.messageGrowth < 0 }},
		least:    3, oneIn: 2, seen: "made a status message longer",
		fields: []string{".message"},
		Cause: Cause{
			ID: "growing-message", Name: "Message that keeps growing", Upstream: issues + "2859",
			Why:    "Before v0.11.2, Fleet can add to a status message on every pass.",
			Remedy: "Upgrade Fleet to v0.11.2 or later.",
		},
	}, {
		detector: detector{"commitLabelOnly", func(w *Write) bool { return w.only("metadata.labels." + fleet.CommitLabel) }},
		least:    2, oneIn: 3, seen: "changed nothing but the commit label",
		fields: []string{"/commit"},
		Cause: Cause{
			ID: "busy-repo", Name: "Busy repository",
			Why:    "Each commit rewrites every Bundle and BundleDeployment of its GitRepo, whatever it touched.",
			Remedy: "Split the repository, so that large Bundles do not share one with frequent commits.",
		},
	}, {
		detector: detector{"countsMoved", func(w *Write) bool { return w.Class == dedupe.Progress }},
		least:    5, oneIn: 3, seen: "only moved the counts of clusters",
		Cause: Cause{
			ID: fanOut, Name: "Rollout fan-out",
			Why:    "In every Fleet version, each cluster's step in a rollout stores the whole Bundle again.",
			Remedy: "Make the Bundle smaller: " + smallerWays + ".",
		},
	},
}

// Known returns every cause that can be named.
func Known() []Cause {
	causes := make([]Cause, len(known))
	for i, r := range known {
		causes[i] = r.Cause
	}
	return causes
}
