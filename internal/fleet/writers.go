package fleet

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

const serviceAccountPrefix = "system:serviceaccount:"

// The ServiceAccounts of Fleet's controllers.
const (
	controllerAccount = "fleet-controller"
	gitJobAccount     = "gitjob"
	helmOpsAccount    = "helmops"
)

// isRancher reports whether user is Rancher or rancher-backup. Their charts name the account after the Helm release,
// and add the chart's name unless the release's already holds it.
func isRancher(user string) bool {
	namespace, name := account(user)
	return namespace == "cattle-system" && strings.Contains(name,
		"rancher") && name != "rancher-webhook" || isRestore(user)
}

func isRestore(user string) bool {
	namespace, name := account(user)
	return namespace == "cattle-resources-system" && strings.Contains(name, "rancher-backup")
}

// ExemptFromCaps reports whether a declared kind's size and creates must not hold for this user: a restore from backup,
// which loops when it is refused, and what gives each new namespace the ConfigMap without which no pod starts there.
func ExemptFromCaps(user string) bool {
	return isRestore(user) || user == serviceAccountPrefix+"kube-system:root-ca-cert-publisher" ||
		user == "system:kube-controller-manager"
}

// IsStatusWriter reports whether user is the controller that works out the kind's status afresh when it is woken.
func (k *Kind) IsStatusWriter(user string) bool {
	return slices.Contains(k.StatusWriters, accountName(user))
}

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
	return isRancher(user) || strings.HasPrefix(name, "git-") ||
		slices.Contains([]string{controllerAccount, gitJobAccount, helmOpsAccount}, name)
}

// ExemptFromSizeLimit reports whether refusing this write would break Rancher itself: its managed charts and system
// agents, a restore from backup, or Fleet's own agent. A Bundle's name alone earns nothing.
func ExemptFromSizeLimit(user string, object Object) bool {
	return isRancher(user) ||
		accountName(user) == controllerAccount && strings.HasPrefix(object.Name, "fleet-agent-")
}

// What managedFields call all of Fleet's controllers, which are one program, and its command line under both of its
// names.
const controllerManager = "fleetcontroller"

var applyManagers = []string{"fleet", "fleetcli"}

// UserOf returns the user behind a manager that writes the object, as far as the guard's decision depends on it. Any
// other name comes back as it is.
func (k *Kind) UserOf(manager string, doc *dedupe.Document) string {
	switch {
	case manager == controllerManager && len(k.StatusWriters) > 0:
		return serviceAccountPrefix + "cattle-fleet-system:" + k.StatusWriters[0]
	case slices.Contains(applyManagers, manager):
		if namespace, repo, found := strings.Cut(k.Identify(doc).AppliedFrom(), "/"); found {
			return serviceAccountPrefix + namespace + ":git-" + repo
		}
	}
	return manager
}

// IsApply reports whether a user, or a manager in managedFields, is `fleet apply`.
func IsApply(writer string) bool {
	return strings.HasPrefix(accountName(writer), "git-") || slices.Contains(applyManagers, writer)
}

// IsAppliedBy reports whether `fleet apply` writes the Bundle: as a GitRepo's job, or run by a person. A person's run
// shows only in managedFields, under the file name of the program, such as fleet-linux-amd64.
func IsAppliedBy(user string, bundle *dedupe.Document) bool {
	for _, entry := range rawjson.All(bundle.Metadata("managedFields")) {
		if program, _, _ := strings.Cut(text(entry, "manager"), "-"); IsApply(strings.TrimSuffix(program, ".exe")) {
			return true
		}
	}
	return IsApply(user)
}

// IsGitJob reports whether user is the account with which a GitRepo beside the object runs `fleet apply`.
func IsGitJob(user string, object Object) bool {
	return strings.HasPrefix(user, serviceAccountPrefix+object.Namespace+":git-")
}
