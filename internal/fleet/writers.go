package fleet

import (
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

// accountName returns the name of a ServiceAccount user, without its namespace, which differs between installs.
func accountName(user string) string {
	rest, ok := strings.CutPrefix(user, serviceAccountPrefix)
	if !ok {
		return ""
	}
	_, name, _ := strings.Cut(rest, ":")
	return name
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
