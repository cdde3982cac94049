package sample

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/restmapper"

	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/kube"
)

var fleetResources = []string{"bundles." + fleet.Group, "bundledeployments." + fleet.Group}

// resolve returns a watcher for each resource named.
func resolve(cluster *kube.Cluster, resources []string, namespace string) ([]*watcher, error) {
	discovery := memory.NewMemCacheClient(cluster.Client.Discovery())
	groups, err := restmapper.GetAPIGroupResources(discovery)
	if err != nil {
		return nil, cluster.Explain(err, kube.Attempt{To: "discover the cluster's resources"})
	}
	mapper := restmapper.NewShortcutExpander(restmapper.NewDiscoveryRESTMapper(groups), discovery, nil)

	names := resources
	if len(names) == 0 {
		names = fleetResources
	}
	var watchers []*watcher
	for _, name := range names {
		mapping, err := find(mapper, name)
		switch {
		case meta.IsNoMatchError(err) && len(resources) == 0:
			return nil, fmt.Errorf("the cluster at %s has no %s, so Fleet's CRDs are missing: use --context to pick Rancher's local cluster, or --resource to watch something else",
				cluster.Config.Host, name)
		case meta.IsNoMatchError(err):
			return nil, fmt.Errorf("the cluster has no resource %q: `kubectl api-resources` lists those it has", name)
		case err != nil:
			return nil, fmt.Errorf("--resource %s: %w; add its group, as in bundles.%s", name, err, fleet.Group)
		}
		w := newWatcher(cluster, mapping, namespace)
		if !slices.ContainsFunc(watchers, func(known *watcher) bool { return known.name == w.name }) {
			watchers = append(watchers, w)
		}
	}
	return watchers, nil
}

// find takes RESOURCE, RESOURCE.GROUP or RESOURCE.VERSION.GROUP.
func find(mapper meta.RESTMapper, name string) (*meta.RESTMapping, error) {
	withVersion, without := schema.ParseResourceArg(strings.ToLower(strings.TrimSpace(name)))
	if without.Resource == "" {
		return nil, &meta.NoResourceMatchError{}
	}
	kind, err := mapper.KindFor(without.WithVersion(""))
	if err != nil && withVersion != nil {
		kind, err = mapper.KindFor(*withVersion)
	}
	if err != nil {
		return nil, err
	}
	return mapper.RESTMapping(kind.GroupKind(), kind.Version)
}
