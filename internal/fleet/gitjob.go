package fleet

import (
	"strings"

	"github.com/bundleguard/bundleguard/dedupe"
)

// IsGitJob reports whether user is the account with which a GitRepo beside the object runs `fleet apply`.
func IsGitJob(user string, object Object) bool {
	return strings.HasPrefix(user, "system:serviceaccount:"+object.Namespace+":git-")
}

// AppliedFrom returns the GitRepo whose job writes the object, as namespace/name, or nothing. A BundleDeployment names
// a GitRepo too, but is made from its Bundle.
func (o Object) AppliedFrom() string {
	if o.Kind != Bundle {
		return ""
	}
	return o.GitRepo
}

// AsGitRepo returns a GitRepo's own namespace/name, and whether its status counts any BundleDeployment. For another
// kind the name is empty.
func (o Object) AsGitRepo(doc *dedupe.Document) (name string, deploys bool) {
	if o.Kind != GitRepo {
		return "", false
	}
	return qualified(o.Namespace, o.Name), Deployments(doc) > 0
}
