package kube

// The names by which the chart installs the guard.
const (
	// GuardName is that of the Service and of both webhook configurations. A cluster has one guard, since two would
	// each spend the whole limit on refusals.
	GuardName = "bundleguard"
	// GuardPods selects the replicas.
	GuardPods = "app.kubernetes.io/name=" + GuardName
	// DefaultGuardNamespace is where the chart is meant to be installed.
	DefaultGuardNamespace = "bundleguard-system"
)
