package usage

import (
	"context"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/kube"
)

// listable is a resource that is stored in the cluster's etcd.
type listable struct {
	schema.GroupVersionResource
	kind       string
	namespaced bool
}

// discover returns the resources to list, in the order in which to list them.
func (s *survey) discover(ctx context.Context) ([]listable, error) {
	lists, err := discovery.ServerPreferredResourcesWithContext(ctx, s.Cluster.Discovery)
	failed, partly := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partly {
		return nil, s.Cluster.Explain(err, kube.Attempt{To: "discover the cluster's resources"})
	}
	elsewhere := s.storedElsewhere(ctx)
	byName := func(a, b schema.GroupVersion) int { return strings.Compare(a.String(), b.String()) }
	for _, version := range slices.SortedFunc(maps.Keys(failed), byName) {
		if !elsewhere[version.Group] {
			s.covered.Gapf("The API server cannot say which resources %s has, so they are missing.", version)
			s.counter.contents.partial = s.counter.contents.partial || version.Group == fleet.Group
		}
	}

	var resources []listable
	for _, list := range lists {
		version, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil || elsewhere[version.Group] {
			continue
		}
		for _, resource := range list.APIResources {
			// What cannot be watched, such as componentstatuses, is worked out for each request and not stored.
			stored := slices.Contains(resource.Verbs, "list") && slices.Contains(resource.Verbs, "watch")
			if stored && (resource.Namespaced || s.Namespace == "") {
				resources = append(resources,
					listable{version.WithResource(resource.Name), resource.Kind, resource.Namespaced})
			}
		}
	}
	// Contents come first, so that one made meanwhile is not taken for unused.
	order := func(l listable) string {
		if l.GroupResource() == contentResource {
			return ""
		}
		return l.GroupResource().String()
	}
	slices.SortFunc(resources, func(a, b listable) int { return strings.Compare(order(a), order(b)) })
	return resources, nil
}

// storedElsewhere returns the groups that would count twice, or that another server keeps. It goes without the latter
// if it may not list APIServices.
func (s *survey) storedElsewhere(ctx context.Context) map[string]bool {
	groups := map[string]bool{"events.k8s.io": true} // It serves the core group's Events.
	apiServices := schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
	list, err := s.Cluster.Dynamic.Resource(apiServices).List(ctx, metav1.ListOptions{})
	if err != nil {
		return groups
	}
	for _, service := range list.Items {
		if name, _, _ := unstructured.NestedString(service.Object, "spec", "service", "name"); name != "" {
			group, _, _ := unstructured.NestedString(service.Object, "spec", "group")
			groups[group] = true
		}
	}
	return groups
}
