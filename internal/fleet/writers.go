package fleet

import (
	"cmp"
	"slices"
	"strings"
)

const serviceAccountPrefix = "system:serviceaccount:"

// Rancher's own accounts.
const (
	rancher       = serviceAccountPrefix + "cattle-system:rancher"
	rancherBackup = serviceAccountPrefix + "cattle-resources-system:rancher-backup"
)

const controllerAccount = "fleet-controller"

// account splits a ServiceAccount user. For any other user, both parts are empty.
func account(user string) (namespace, name string) {
	if rest, ok := strings.CutPrefix(user, serviceAccountPrefix); ok {
		namespace, name, _ = strings.Cut(rest, ":")
	}
	return namespace, name
}

// accountName leaves out the namespace, which differs between installs.
func accountName(user string) string {
	_, name := account(user)
	return name
}

// IsAgent reports whether a user, or a manager in managedFields, is the agent of some cluster.
func IsAgent(writer string) bool {
	namespace, name := account(writer)
	return writer == "fleetagent" || strings.HasPrefix(namespace, "cluster-") && strings.HasPrefix(name, "request-")
}

// ShortWriter drops a ServiceAccount's prefix and namespace, and calls every agent "agent": their names are random.
func ShortWriter(writer string) string {
	if IsAgent(writer) {
		return "agent"
	}
	return cmp.Or(accountName(writer), writer)
}

// WritesBundles reports whether user is one of the programs that apply Bundles: a GitRepo's job, Fleet's controllers or
// Rancher. They send unchanged Bundles as a matter of course, and fail or loop when one is refused.
func WritesBundles(user string) bool {
	name := accountName(user)
	return user == rancher || user == rancherBackup || strings.HasPrefix(name, "git-") ||
		slices.Contains([]string{controllerAccount, "gitjob", "helmops"}, name)
}

// ExemptFromSizeLimit reports whether refusing this write would break Rancher itself: its managed charts and system
// agents, a restore from backup, or Fleet's own agent. A Bundle's name alone earns nothing.
func ExemptFromSizeLimit(user string, object Object) bool {
	return user == rancher || user == rancherBackup ||
		accountName(user) == controllerAccount && strings.HasPrefix(object.Name, "fleet-agent-")
}
