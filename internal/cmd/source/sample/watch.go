package sample

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/kube"
)

const (
	// pageSize keeps a page of the largest Bundles below 100 MB.
	pageSize    = 64
	relistAfter = time.Second
)

// watcher follows one resource. An informer would do, but hides when it has missed writes, and holds every object
// decoded with no bound.
type watcher struct {
	name     string
	resource schema.GroupResource
	client   dynamic.ResourceInterface
	explain  func(error) error
	seen     *observer
	// optional is set if the user did not name the resource. The sample then goes on if it cannot be watched.
	optional bool
	// refused is why the resource could not be watched, or nil.
	refused error

	// expiries counts the times that the watch fell too far behind, and had to list again.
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
			w.client = &allOrOneNamespace{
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

// allOrOneNamespace reads all namespaces if it may, and otherwise one.
type allOrOneNamespace struct {
	dynamic.ResourceInterface
	fallback dynamic.ResourceInterface
	narrowed func()
}

func (w *allOrOneNamespace) List(
	ctx context.Context,
	options metav1.ListOptions,
) (*unstructured.UnstructuredList, error) {
	list, err := w.ResourceInterface.List(ctx, options)
	if apierrors.IsForbidden(err) {
		w.ResourceInterface = w.fallback
		w.narrowed()
		return w.fallback.List(ctx, options)
	}
	return list, err
}

// run watches until ctx ends. It gives up only if the first list fails, or the resource cannot be watched at all.
func (w *watcher) run(ctx context.Context, listed chan<- bool) error {
	version, err := w.list(ctx, w.seen.remember)
	if err != nil {
		if w.optional {
			listed <- false
		}
		return w.giveUp(err)
	}
	listed <- true
	for {
		if err == nil {
			err = w.watch(ctx, version)
		}
		switch {
		case ctx.Err() != nil:
			return nil
		case cannotWatch(err):
			return w.giveUp(err)
		case isExpired(err):
			w.expiries++
		default:
			w.failure = w.explain(err)
		}
		if !cmdutil.Sleep(ctx, relistAfter) {
			return nil
		}
		version, err = w.list(ctx, w.observe)
	}
}

func cannotWatch(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err)
}

func isExpired(err error) bool { return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) }

func (w *watcher) observe(object *unstructured.Unstructured) error {
	return w.seen.observe(w.resource.Resource, object)
}

func (w *watcher) giveUp(err error) error {
	w.refused = w.explain(err)
	if w.optional {
		return nil
	}
	return w.refused
}

// list passes each object on, and returns the resourceVersion to watch from.
func (w *watcher) list(ctx context.Context, each func(*unstructured.Unstructured) error) (string, error) {
	var version string
	pages := pager.ListPager{PageSize: pageSize}
	pages.PageFn = func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := w.client.List(ctx, options)
		if err == nil {
			version = page.GetResourceVersion()
		}
		return page, err
	}
	err := pages.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		return each(object.(*unstructured.Unstructured))
	})
	if err != nil {
		return "", err
	}
	return version, nil
}

// watch observes the writes after a resourceVersion, and reconnects if it has to. It returns why it stopped.
func (w *watcher) watch(ctx context.Context, version string) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	connect := func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		events, err := w.client.Watch(ctx, options)
		switch {
		case err == nil:
			w.failure = nil
		case cannotWatch(err), isExpired(err):
			stop(err) // RetryWatcher would go on trying for most of these.
		case ctx.Err() == nil:
			w.failure = w.explain(err)
		}
		return events, err
	}
	events, err := watchtools.NewRetryWatcherWithContext(ctx, version, &cache.ListWatch{WatchFuncWithContext: connect})
	if err != nil {
		return err
	}
	// The channel closes once RetryWatcher has stopped, after which nothing else touches w.
	for event := range events.ResultChan() {
		if err := w.handle(event); err != nil {
			stop(err)
		}
	}
	return context.Cause(ctx)
}

func (w *watcher) handle(event watch.Event) error {
	object, isObject := event.Object.(*unstructured.Unstructured)
	switch {
	case event.Type == watch.Error || !isObject:
		return apierrors.FromObject(event.Object)
	case event.Type == watch.Deleted:
		w.seen.forget(object)
		return nil
	}
	return w.observe(object)
}
