package sample

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"

	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/kube"
)

const (
	// pageSize keeps a page of the largest Bundles below 100 MB.
	pageSize   = 64
	retryAfter = time.Second
)

// watcher follows one resource. An informer would do, but hides when it has missed writes, and holds every object
// decoded with no bound.
type watcher struct {
	name     string
	resource schema.GroupResource
	client   dynamic.ResourceInterface
	explain  func(error) error
	seen     *observer
	// optional means that no one named the resource, and refused why it then could not be watched.
	optional bool
	refused  error

	// version is where the watch goes on from, or empty if it needs a new list.
	version  string
	expiries int
	// failure is why the watch is down, or nil.
	failure error
	// narrowedTo is set if a missing right keeps the watch to that namespace.
	narrowedTo string
}

func newWatcher(cluster *kube.Cluster, mapping *meta.RESTMapping, namespace string) *watcher {
	w := &watcher{name: mapping.Resource.GroupResource().String(), resource: mapping.Resource.GroupResource()}
	resource := cluster.Dynamic.Resource(mapping.Resource)
	w.client = resource

	where, instead := " in all namespaces", ", or pass -n"
	if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
		where, instead = "", ""
	} else if namespace != "" {
		w.client, where, instead = resource.Namespace(namespace), " in "+namespace, ""
		if fleet.KindName(mapping.GroupVersionKind.GroupKind()) == fleet.BundleDeployment {
			// A workspace's BundleDeployments stand in their clusters' namespaces.
			w.client = &widest{
				ResourceInterface: resource,
				fallback:          w.client,
				narrowed:          func() { w.narrowedTo = namespace },
			}
		}
	}
	w.explain = func(err error) error {
		return cluster.Explain(err,
			kube.Attempt{To: "list and watch " + w.name + where, IfForbidden: "ask for those two rights" + instead})
	}
	return w
}

// widest reads all namespaces if it may, and otherwise one.
type widest struct {
	dynamic.ResourceInterface
	fallback dynamic.ResourceInterface
	narrowed func()
}

func (w *widest) List(ctx context.Context, options metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	list, err := w.ResourceInterface.List(ctx, options)
	if apierrors.IsForbidden(err) {
		w.ResourceInterface = w.fallback
		w.narrowed()
		return w.fallback.List(ctx, options)
	}
	return list, err
}

// run watches until ctx ends. It gives up only if the first list fails, or a right is missing.
func (w *watcher) run(ctx context.Context, listed chan<- bool) error {
	if err := w.list(ctx, w.seen.remember); err != nil {
		if w.optional {
			listed <- false
		}
		return w.giveUp(err)
	}
	listed <- true
	for {
		err := w.resume(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case apierrors.IsForbidden(err), apierrors.IsMethodNotSupported(err):
			return w.giveUp(err)
		case apierrors.IsResourceExpired(err), apierrors.IsGone(err):
			w.version = ""
			w.expiries++
		case err != nil:
			w.failure = w.explain(err)
		}
		if !cmdutil.Sleep(ctx, retryAfter) {
			return nil
		}
	}
}

func (w *watcher) observe(object *unstructured.Unstructured) error {
	return w.seen.observe(w.resource.Resource, object)
}

func (w *watcher) giveUp(err error) error {
	if w.refused = w.explain(err); w.optional {
		return nil
	}
	return w.refused
}

func (w *watcher) list(ctx context.Context, each func(*unstructured.Unstructured) error) error {
	for options := (metav1.ListOptions{Limit: pageSize}); ; {
		page, err := w.client.List(ctx, options)
		if err != nil {
			return err
		}
		for i := range page.Items {
			if err := each(&page.Items[i]); err != nil {
				return err
			}
		}
		if options.Continue = page.GetContinue(); options.Continue == "" {
			w.version = page.GetResourceVersion()
			return nil
		}
	}
}

// resume watches until the server ends the watch. After an expiry it first catches up through a new list.
func (w *watcher) resume(ctx context.Context) error {
	if w.version == "" {
		if err := w.list(ctx, w.observe); err != nil {
			return err
		}
	}
	events, err := w.client.Watch(ctx, metav1.ListOptions{ResourceVersion: w.version, AllowWatchBookmarks: true})
	if err != nil {
		return err
	}
	defer events.Stop()
	w.failure = nil

	for event := range events.ResultChan() {
		if event.Type == watch.Error {
			return apierrors.FromObject(event.Object)
		}
		object, ok := event.Object.(*unstructured.Unstructured)
		if !ok {
			return fmt.Errorf("the watch sent a %T", event.Object)
		}
		w.version = object.GetResourceVersion()
		switch event.Type {
		case watch.Added, watch.Modified:
			if err := w.observe(object); err != nil {
				return err
			}
		case watch.Deleted:
			w.seen.forget(object)
		}
	}
	return nil
}
