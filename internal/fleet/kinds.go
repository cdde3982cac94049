package fleet

import (
	"slices"

	"github.com/bundleguard/bundleguard/dedupe"
)

// Fleet's API group, and the one version that it has.
const (
	Group   = "fleet.cattle.io"
	Version = "v1alpha1"
)

// The names of Fleet's kinds, as Kind.String and Object.Kind spell them.
const (
	Bundle           = "Bundle"
	BundleDeployment = "BundleDeployment"
	Content          = "Content"
	GitRepo          = "GitRepo"
	HelmOp           = "HelmOp"
	Cluster          = "Cluster"
	ClusterGroup     = "ClusterGroup"
)

// IsOwn reports whether a kind, as Kind.String spells it, is one of those.
func IsOwn(kind string) bool {
	return slices.Contains([]string{Bundle, BundleDeployment, Content, GitRepo, HelmOp, Cluster, ClusterGroup}, kind)
}

// Fleet's labels.
const (
	CommitLabel          = Group + "/commit"
	GitRepoLabel         = Group + "/repo-name"
	HelmOpLabel          = Group + "/fleet-helm-name"
	BundleLabel          = Group + "/bundle-name"
	BundleNamespaceLabel = Group + "/bundle-namespace"
)

var commitFields = []Field{{
	Paths: []string{"metadata.labels." + CommitLabel}, FromTop: true, Rule: dedupe.Rule{Class: dedupe.Relabel},
	Why: "Set on every Bundle of a repo by each commit, and copied to its BundleDeployments. Nothing deploys by it.",
}}

// BuiltIn returns Fleet's kinds, from which each config makes its table. Adding a kind is adding a value here, and
// running `go generate ./...` for the chart.
func BuiltIn() []*Kind {
	// These kinds get no 429, which would fail a GitRepo's polling.
	deferOnly := Policy{dedupe.Noise: Absorb, dedupe.Detail: Defer, dedupe.Progress: Defer}

	return []*Kind{
		{
			Group: Group, Name: Bundle, Resource: "bundles", StatusSubresource: true,
			Fields: slices.Concat(conditionFields, summaryFields, bundleFields, commitFields), NoiseKey: "bundle",
			Create: Policy{dedupe.Change: Refuse},
			Update: Policy{dedupe.Identical: Throttle, dedupe.Relabel: Absorb, dedupe.Change: Refuse},
			Status: Policy{
				dedupe.Identical: Throttle, dedupe.Noise: Absorb | Throttle, dedupe.Resample: Absorb,
				dedupe.Detail: Defer | Throttle, dedupe.Progress: Defer | Throttle,
			},
			StatusWriters: []string{controllerAccount}, WakeThrough: BundleDeployment, Repeats: "resourceKey",
			WaysOut: []string{
				"list unneeded files in .fleetignore",
				"keep one chart version in each Bundle",
				"use OCI storage or a HelmOp (Fleet v0.13 and later)",
			},
			Links: Links{GitRepo: GitRepoLabel, HelmOp: HelmOpLabel},
		},
		{
			// Its detail always passes, since some agents do not send it again. So does every update, whoever sends it:
			// Fleet v0.13.5 to v0.13.8 answer a refusal by deleting the BundleDeployment, which uninstalls the
			// workload.
			Group:             Group,
			Name:              BundleDeployment,
			Resource:          "bundledeployments",
			ShortName:         "bd",
			StatusSubresource: true,
			Fields:            slices.Concat(conditionFields, deploymentFields, commitFields),
			NoiseKey:          "bundleDeployment",
			Variants:          []Variant{sortedLists, overwrites},
			Create:            Policy{dedupe.Change: Refuse},
			Update:            Policy{},
			Status: Policy{
				dedupe.Identical: Throttle,
				dedupe.Noise:     Absorb | Throttle,
				dedupe.Resample:  Absorb,
			},
			WaysOut: []string{"move large Helm values into a ConfigMap or Secret, with helm.valuesFrom"},
			Links: Links{
				Workspace: BundleNamespaceLabel, GitRepo: GitRepoLabel, HelmOp: HelmOpLabel, Bundle: BundleLabel,
				Cluster: Group + "/cluster", ClusterNamespace: Group + "/cluster-namespace",
			},
		},
		{
			Group: Group, Name: Content, Resource: "contents", StatusSubresource: true,
			Fields: contentFields, Status: Policy{dedupe.Noise: Absorb},
		},
		{
			Group: Group, Name: GitRepo, Resource: "gitrepos", StatusSubresource: true,
			Fields: slices.Concat(conditionFields, summaryFields, sourceFields), Variants: sourceVariants,
			Status: deferOnly, StatusWriters: []string{gitJobAccount},
			WakeThrough: GitRepo, IgnoresWakes: mayIgnoreWakes,
		},
		{
			Group: Group, Name: HelmOp, Resource: "helmops", StatusSubresource: true,
			Fields: slices.Concat(conditionFields, summaryFields, sourceFields), Variants: sourceVariants,
			Status: deferOnly, StatusWriters: []string{helmOpsAccount}, WakeThrough: HelmOp,
		},
		// A Cluster's agent.lastSeen is a timer, so it is counted and never touched.
		{Group: Group, Name: Cluster, Resource: "clusters", StatusSubresource: true},
		{
			Group: Group, Name: ClusterGroup, Resource: "clustergroups", StatusSubresource: true,
			Fields: slices.Concat(conditionFields, summaryFields, groupFields), Variants: []Variant{otherConditions},
			Status: deferOnly, StatusWriters: []string{controllerAccount}, WakeThrough: ClusterGroup,
		},
	}
}
