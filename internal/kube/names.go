package kube

// The names by which the chart installs the guard.
const (
	// GuardName names the Service and both webhook configurations. It is fixed because a cluster must have only one
	// guard: two would each spend the whole limit on refusals.
	GuardName = "bundleguard"
	// GuardPods selects the replicas.
	GuardPods = "app.kubernetes.io/name=" + GuardName
	// DefaultGuardNamespace is where the chart is meant to be installed.
	DefaultGuardNamespace = "bundleguard-system"
)
