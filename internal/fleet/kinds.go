package fleet

import "slices"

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

// Fleet's labels.
const (
	CommitLabel          = Group + "/commit"
	GitRepoLabel         = Group + "/repo-name"
	HelmOpLabel          = Group + "/fleet-helm-name"
	BundleLabel          = Group + "/bundle-name"
	BundleNamespaceLabel = Group + "/bundle-namespace"
)

// Known is the table of Fleet's kinds. Adding a kind is adding a value here. Nothing may change it.
var Known = Kinds{
	{
		Group: Group, Name: Bundle, Resource: "bundles", StatusSubresource: true,
		Fields: slices.Concat(conditionFields, summaryFields, bundleFields), NoiseKey: "bundle",
		Absorb: true, RejectNoops: true, Budget: true, SizeLimit: true,
		StatusWriters: []string{controllerAccount}, WakeThrough: BundleDeployment, Retried: true, Repeats: "resourceKey",
		WaysOut: []string{
			"list unneeded files in .fleetignore",
			"keep one chart version in each Bundle",
			"use OCI storage or a HelmOp (Fleet v0.13 and later)",
		},
		Links: Links{GitRepo: GitRepoLabel, HelmOp: HelmOpLabel},
	}, {
		// Its status has no budget, since some agents do not retry. Its updates are protected because Fleet v0.13.5 to
		// v0.13.8 answer a refusal by deleting it, which uninstalls the workload.
		Group: Group, Name: BundleDeployment, Resource: "bundledeployments", ShortName: "bd", StatusSubresource: true,
		Fields: slices.Concat(conditionFields, deploymentFields), NoiseKey: "bundleDeployment",
		Variants: []Variant{sortedLists, overwrites},
		Absorb:   true, RejectNoops: true, SizeLimit: true, ProtectUpdates: true,
		WaysOut: []string{"move large Helm values into a ConfigMap or Secret, with helm.valuesFrom"},
		Links: Links{
			Workspace: BundleNamespaceLabel, GitRepo: GitRepoLabel, HelmOp: HelmOpLabel, Bundle: BundleLabel,
			Cluster: Group + "/cluster", ClusterNamespace: Group + "/cluster-namespace",
		},
	},
	{
		Group: Group, Name: Content, Resource: "contents", StatusSubresource: true,
		Fields: contentFields, Absorb: true, OnceWatched: true,
	}, {
		Group: Group, Name: GitRepo, Resource: "gitrepos", StatusSubresource: true,
		Fields: slices.Concat(conditionFields, summaryFields, sourceFields), Variants: []Variant{otherConditions},
		Absorb: true, Budget: true, StatusWriters: []string{gitJobAccount}, WakeThrough: GitRepo, OnceWatched: true,
		IgnoresWakes: mayBeFromV010,
	}, {
		Group: Group, Name: HelmOp, Resource: "helmops", StatusSubresource: true,
		Fields: slices.Concat(conditionFields, summaryFields, sourceFields), Variants: []Variant{otherConditions},
		Absorb: true, Budget: true, StatusWriters: []string{helmOpsAccount}, WakeThrough: HelmOp, OnceWatched: true,
	},
	// A Cluster's agent.lastSeen is a timer, so these two are counted and never touched.
	{Group: Group, Name: Cluster, Resource: "clusters", StatusSubresource: true},
	{Group: Group, Name: ClusterGroup, Resource: "clustergroups", StatusSubresource: true},
}
