package fleet

import (
	"github.com/bundleguard/bundleguard/dedupe"
)

// Field is one row of what is known about a kind's fields. docs/fields.md has a copy, which a test keeps in step.
type Field struct {
	// Paths share the row. They stand below status unless FromTop is set, and {a,b} is shorthand for two paths.
	Paths   []string
	FromTop bool
	// Rule is the rule for each of Paths.
	Rule dedupe.Rule
	// ActedOn marks a field that steers Fleet, which no config may call noise.
	ActedOn bool
	// State marks a field that only sums up other objects. A difference in it is a change, until it flaps: a kind with
	// a budget then treats it as progress.
	State bool
	Why   string
}

// cutOff is how many entries Fleet keeps of a list of drifted or unready objects.
const cutOff = 10

const (
	clusters = "{summary,partitions[].summary}.nonReadyResources"
	counts   = ".{ready,desiredReady,notReady,waitApplied,outOfSync,modified,pending}"
)

var (
	noise    = dedupe.Rule{Class: dedupe.Noise}
	detail   = dedupe.Rule{Class: dedupe.Detail}
	progress = dedupe.Rule{Class: dedupe.Progress}
	change   = dedupe.Rule{Class: dedupe.Change}

	detailSet = dedupe.Rule{Class: dedupe.Detail, Unordered: true}
)

func sample(render func([]byte) string) dedupe.Rule {
	return dedupe.Rule{
		Class: dedupe.Detail, Unordered: true, Key: []string{"apiVersion", "kind", "namespace", "name"},
		SampleSize: cutOff, Render: render,
	}
}

var conditionFields = []Field{
	{
		Paths: []string{"conditions"}, Rule: dedupe.Rule{Class: dedupe.Change, Unordered: true, Key: []string{"type"}},
		Why: "Conditions are looked up by type.",
	}, {
		Paths: []string{"conditions[].{type,status,reason}"}, Rule: change, ActedOn: true, State: true,
		Why: "They decide readiness, retries and dependsOn.",
	}, {
		Paths: []string{"conditions[].{lastUpdateTime,lastTransitionTime}"}, Rule: noise,
		Why: "Some versions stamp them on every pass. No controller reads them; Rancher's UI shows the stored time.",
	}, {
		Paths: []string{"conditions[].message"}, Rule: dedupe.Rule{Class: dedupe.Detail, QuotesSamplesIn: "Ready"},
		Why: "Text for people. The Ready message quotes the first entries of the cut-off lists.",
	},
}

// summaryFields are those that Bundle, GitRepo, HelmOp and ClusterGroup share.
var summaryFields = []Field{
	{
		Paths: []string{"display.state"}, Rule: change, ActedOn: true, State: true,
		Why: "The overall state.",
	}, {
		Paths: []string{"summary" + counts}, Rule: progress,
		Why: "Counted afresh from the BundleDeployments on every pass.",
	}, {
		Paths: []string{"summary.errApplied"}, Rule: dedupe.Rule{Class: dedupe.Progress, OnlyPositive: true},
		State: true,
		Why:   "The state looks only at the first ten unready clusters, so a failure further on shows here alone.",
	}, {
		Paths: []string{clusters}, Rule: dedupe.Rule{Class: dedupe.Progress, Key: []string{"name"}},
		Why: "The first ten deployments that are not ready, which move on as a rollout does.",
	}, {
		Paths: []string{clusters + "[]"}, Rule: change,
		Why: "A field that a later Fleet adds to an entry may matter.",
	}, {
		Paths: []string{clusters + "[].{name,bundleState}"}, Rule: progress,
		Why: "One cluster's step in a rollout.",
	}, {
		Paths: []string{clusters + "[].message"}, Rule: detail,
		Why: "Copied from the BundleDeployment.",
	},
}

var bundleFields = []Field{
	{
		Paths: []string{"{observedGeneration,resourcesSha256Sum}"}, Rule: change, ActedOn: true,
		Why: "A pair: a new generation with the old sum deploys old content.",
	},
	{
		Paths: []string{
			"{unavailable,unavailablePartitions,maxUnavailable,maxUnavailablePartitions,newlyCreated}",
			"display.readyClusters",
		},
		Rule: progress,
		Why:  "Worked out afresh on every pass. The limits move whenever a cluster joins.",
	},
	{
		Paths: []string{
			"partitions",
			"partitions[].{name,count,unavailable,maxUnavailable,summary.errApplied}",
			"partitions[].summary" + counts,
		},
		Rule: progress,
		Why:  "The same. Their names and number move with the clusters too.",
	},
	{
		Paths: []string{"partitions[]"}, Rule: change,
		Why: "A field that a later Fleet adds to a partition may matter.",
	},
	{
		Paths: []string{clusters + "[].modifiedStatus"}, Rule: sample(renderModified),
		Why: "Copied from the BundleDeployment.",
	},
	{
		Paths: []string{clusters + "[].nonReadyStatus"}, Rule: sample(renderNonReady),
		Why: "Copied from the BundleDeployment.",
	},
	{
		Paths: []string{"resourceKey"}, Rule: detailSet,
		Why: "Every cluster's objects, for the UI. Duplicates count.",
	},
}

// sourceFields are those of GitRepo and HelmOp. The rest of their status steers polling and jobs.
var sourceFields = []Field{
	{
		Paths: []string{
			"{readyClusters,desiredReadyClusters,resourceCounts,perClusterResourceCounts}",
			"display.readyBundleDeployments",
		},
		Rule: progress,
		Why:  "Counted afresh from the BundleDeployments on every pass.",
	},
	{
		Paths: []string{"display.error"}, Rule: change, State: true,
		Why: "Part of the overall state.",
	},
	{
		Paths: []string{"{resources,display.message}", "summary.nonReadyResources[].{modifiedStatus,nonReadyStatus}"},
		Rule:  detail,
		Why:   "Gathered from the BundleDeployments, for the UI.",
	},
}

// groupFields leave out clusterCount, by which Fleet notices that a cluster has left the group.
var groupFields = []Field{
	{
		Paths: []string{
			"{nonReadyClusterCount,nonReadyClusters,resourceCounts}", "display.{readyClusters,readyBundles}",
		},
		Rule: progress,
		Why:  "Counted afresh from the Clusters on every pass. Only the UI and metrics read them.",
	},
	{
		Paths: []string{"summary.nonReadyResources[].{modifiedStatus,nonReadyStatus}"}, Rule: detail,
		Why: "Copied from the Clusters.",
	},
}

var contentFields = []Field{{
	Paths: []string{"referenceCount"}, Rule: dedupe.Rule{Class: dedupe.Noise, OnlyPositive: true},
	Why: "Patched for each BundleDeployment that comes or goes. Fleet only asks whether it is above zero.",
}}

var deploymentFields = []Field{
	{
		Rule:    change,
		ActedOn: true,
		Paths: []string{
			"{appliedDeploymentID,release,ready,nonModified,display,incompleteState,downstreamResourcesGeneration}",
		},
		Why: "The agent and the controller steer by them.",
	},
	{
		Paths: []string{"syncGeneration"}, Rule: change, ActedOn: true,
		Why: "On v0.10 the agent flips it to wake itself.",
	},
	{
		Paths: []string{"modifiedStatus"}, Rule: sample(renderModified),
		Why: "Drifted objects. Up to v0.11.7 the agent picks the ten at random.",
	},
	{
		Paths: []string{"nonReadyStatus"}, Rule: sample(renderNonReady),
		Why: "Unready objects, cut off in the same way.",
	},
	{
		Paths: []string{"resources"}, Rule: detailSet,
		Why: "The deployed objects, for the UI.",
	},
	{
		Paths: []string{"resourceCounts"}, Rule: detail,
		Why: "Totals, for the UI.",
	},
}
