package sample

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/restmapper"

	"github.com/bundleguard/bundleguard/internal/apimetrics"
	"github.com/bundleguard/bundleguard/internal/cmd/coverage"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/kube"
	"github.com/bundleguard/bundleguard/internal/printers"
)

const (
	// all stands for every resource that can be watched.
	all = "all"
	// probeSpan is how long the request counters are read for, and maxBusy how many resources are then picked.
	probeSpan = 3 * time.Second
	maxBusy   = 12
)

// choice is the resources to watch.
type choice struct {
	cluster   *kube.Cluster
	namespace string
	covered   *coverage.Coverage
	mapper    meta.RESTMapper
	watchable []schema.GroupResource

	watchers []*watcher
	// byCounters means that the request counters made the choice.
	byCounters bool
}

func (s Watch) choose(ctx context.Context, namespace string, covered *coverage.Coverage) (*choice, error) {
	client := memory.NewMemCacheClient(s.Cluster.Discovery)
	groups, err := restmapper.GetAPIGroupResources(client)
	if err != nil {
		return nil, s.Cluster.Explain(err, kube.Attempt{To: "discover the cluster's resources"})
	}
	c := &choice{
		cluster: s.Cluster, namespace: namespace, covered: covered,
		mapper: restmapper.NewShortcutExpander(restmapper.NewDiscoveryRESTMapper(groups), client, nil),
	}
	lists, _ := client.ServerPreferredResources() // An aggregated API that is down leaves the rest to watch.
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "watch"}}, lists) {
		for _, resource := range list.APIResources {
			group := schema.FromAPIVersionAndKind(list.GroupVersion, "").Group
			if group != apimetrics.EventsGroup && (resource.Namespaced || namespace == "") {
				c.watchable = append(c.watchable, schema.GroupResource{Group: group, Resource: resource.Name})
			}
		}
	}

	if len(s.Resources) == 0 {
		return c, c.addBusy(ctx, s.Config.Kinds, min(probeSpan, s.Duration))
	}
	for _, name := range s.Resources {
		name = strings.ToLower(strings.TrimSpace(name))
		if name == all {
			c.addOptional(c.watchable)
			covered.Of = []string{"all resources"}
		} else if err := c.addNamed(name); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *choice) add(mapping *meta.RESTMapping, optional bool) {
	w := newWatcher(c.cluster, mapping, c.namespace)
	w.optional = optional
	if !c.watches(w.name) {
		c.watchers = append(c.watchers, w)
	}
}

func (c *choice) watches(name string) bool {
	return slices.ContainsFunc(c.watchers, func(w *watcher) bool { return w.name == name })
}

// addOptional adds resources that no one named, so a missing right only leaves a gap.
func (c *choice) addOptional(resources []schema.GroupResource) {
	for _, resource := range resources {
		// A resource with no group would match those of every group.
		kinds, _ := c.mapper.KindsFor(resource.WithVersion(""))
		i := slices.IndexFunc(kinds, func(kind schema.GroupVersionKind) bool { return kind.Group == resource.Group })
		if i < 0 {
			continue
		}
		if mapping, err := c.mapper.RESTMapping(kinds[i].GroupKind()); err == nil {
			c.add(mapping, true)
		}
	}
}

// addBusy picks the resources of Fleet's kinds and of declared ones, and those that the API server is busiest writing.
func (c *choice) addBusy(ctx context.Context, kinds fleet.Kinds, span time.Duration) error {
	for _, kind := range kinds.Where(func(*fleet.Kind) bool { return true }) {
		c.addOptional([]schema.GroupResource{{Group: kind.Group, Resource: kind.Resource}})
	}
	if probed, err := apimetrics.Watch(ctx, c.cluster, span); err != nil {
		c.covered.Notef("Only Fleet's resources were watched, since %v. Or try --resource all.", err)
	} else {
		c.byCounters = true
		busy := c.unwatched(probed)
		c.addOptional(busy[:min(len(busy), maxBusy)])
		c.covered.Notef("The resources are Fleet's, and those that one API server's request counters showed to be "+
			"busiest in %s. --resource all watches every one.",
			printers.Duration(span))
	}
	if len(c.watchers) == 0 {
		return fmt.Errorf("the cluster at %s has no bundles.%s, so Fleet's CRDs are missing, and no other resource "+
			"was found to be busy: use --context to pick Rancher's local cluster, or --resource all",
			c.cluster.Config.Host, fleet.Group)
	}
	return nil
}

// unwatched returns the resources that were written and could be watched, but are not, the busiest first.
func (c *choice) unwatched(activity *apimetrics.Activity) []schema.GroupResource {
	return slices.DeleteFunc(activity.Busiest(),
		func(r schema.GroupResource) bool { return !slices.Contains(c.watchable, r) || c.watches(r.String()) })
}

// addNamed takes RESOURCE, RESOURCE.GROUP or RESOURCE.VERSION.GROUP.
func (c *choice) addNamed(name string) error {
	withVersion, without := schema.ParseResourceArg(name)
	kinds, err := c.mapper.KindsFor(without.WithVersion(""))
	if err != nil && withVersion != nil {
		kinds, err = c.mapper.KindsFor(*withVersion)
	}
	if without.Resource == "" || meta.IsNoMatchError(err) {
		return fmt.Errorf("the cluster has no resource %q: `kubectl api-resources` lists those it has", name)
	} else if err != nil {
		return fmt.Errorf("--resource %s: %w; add its group, as in bundles.%s", name, err, fleet.Group)
	}

	// The kinds come in the order in which kubectl prefers them.
	var meanings []string
	for _, kind := range kinds {
		mapping, err := c.mapper.RESTMapping(kind.GroupKind(), kind.Version)
		if err != nil {
			return fmt.Errorf("--resource %s: %w", name, err)
		}
		meaning := mapping.Resource.GroupResource().String()
		if len(meanings) == 0 {
			c.add(mapping, false)
		} else if slices.Contains(meanings, meaning) || kind.Group == apimetrics.EventsGroup {
			continue
		}
		meanings = append(meanings, meaning)
	}
	if len(meanings) > 1 {
		c.covered.Notef("%q was taken for %s. It could also mean %s: give the full name to watch that.", name,
			meanings[0], printers.List(meanings[1:]))
	}
	return nil
}
