package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/bundleguard/bundleguard/internal/fleet"
)

// The chart's values.schema.json refuses the same kinds and paths, since the chart registers the hooks for them.

// kubernetesGroups are the groups under k8s.io that the API server itself serves. Others, such as
// gateway.networking.k8s.io, are custom resources.
var kubernetesGroups = []string{
	"admissionregistration", "apiextensions", "apiregistration", "authentication", "authorization", "certificates",
	"coordination", "discovery", "events", "flowcontrol.apiserver", "internal.apiserver", "networking", "node",
	"rbac.authorization", "resource", "scheduling", "storage", "storagemigration",
}

var (
	groupSyntax    = regexp.MustCompile(`^[-.a-z0-9]*$`)
	kindSyntax     = regexp.MustCompile(`^[A-Z][A-Za-z0-9]*$`)
	resourceSyntax = regexp.MustCompile(`^[a-z][-a-z0-9]*$`)

	pathSyntax         = regexp.MustCompile(`^[\w/-]+(\[\])*(\.[\w/-]+(\[\])*)*$`)
	identityPath       = regexp.MustCompile(`^(apiVersion|kind|metadata)($|[.\[])`)
	labelOrAnnotations = regexp.MustCompile(`^metadata\.(labels|annotations)($|\.)`)
)

// CheckName says why the kind cannot be declared, or returns nil.
func (d *Declaration) CheckName() error {
	const onlyCustom = "only custom resources and ConfigMaps can be declared"
	isConfigMap := d.Group == "" && d.Kind == "ConfigMap" && (d.Resource == "configmaps" || d.Resource == "")
	var reason string
	switch {
	case d.Group == fleet.Group:
		reason = "Fleet's kinds are built in; to absorb more of their fields, list those under the top-level key noise"
	case d.Group == "" && (strings.EqualFold(d.Kind, "Secret") || strings.EqualFold(d.Resource, "secrets")):
		reason = "Secrets are never sent to the guard; " + onlyCustom
	case isKubernetesGroup(d.Group) && !isConfigMap:
		reason = "Kubernetes itself runs on the kinds of that group; " + onlyCustom
	case max(len(d.Group), len(d.Kind), len(d.Resource)) > validation.DNS1123SubdomainMaxLength:
		reason = "its group, kind or resource is longer than any name in Kubernetes"
	case !groupSyntax.MatchString(d.Group):
		reason = "group must be an API group with no version, such as management.cattle.io"
	case !kindSyntax.MatchString(d.Kind):
		reason = "kind must be written as in the object, such as Cluster"
	case !resourceSyntax.MatchString(d.Resource):
		reason = "resource must be the plural that `kubectl api-resources` lists, such as clusters"
	default:
		return nil
	}
	return fmt.Errorf("%.200q: %s", d.Kind, reason)
}

// isKubernetesGroup relies on the rule that the group of a custom resource holds a dot.
func isKubernetesGroup(group string) bool {
	name, isUnderK8s := strings.CutSuffix(group, ".k8s.io")
	return !strings.Contains(group, ".") || isUnderK8s && slices.Contains(kubernetesGroups, name)
}

// CheckPath says why a declared kind cannot name a path, or returns nil.
func CheckPath(path string) error {
	var reason string
	switch {
	case !pathSyntax.MatchString(path):
		reason = "write a path as top prints it, such as status.conditions[].lastUpdateTime or " +
			"metadata.annotations.example.com/seen"
	case identityPath.MatchString(path) && !labelOrAnnotations.MatchString(path):
		reason = "an object's identity, finalizers, owners and deletion must always be stored; of metadata, " +
			"only labels and annotations can be named"
	case path == "spec" || path == "status":
		reason = "that would hide real changes; name a field inside it"
	default:
		return nil
	}
	return fmt.Errorf("%.200q: %s", path, reason)
}
