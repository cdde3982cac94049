package kube

import (
	"context"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// ListWatcher is the part of a typed client that following needs. L is its list type.
type ListWatcher[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// Followed is the last known state of an object that may or may not exist. While the API server is out of reach it
// stays as it was.
type Followed[T runtime.Object] struct {
	informer cache.Controller
	current  atomic.Pointer[T]
}

// Follow watches the object of that name. It asks for that name alone, so RBAC can be limited by resourceNames.
// changed is called after each change, with found false for a deletion, and must not block.
func Follow[T, L runtime.Object](
	client ListWatcher[L],
	name string,
	example T,
	changed func(object T, found bool),
) *Followed[T] {
	byName := fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()
	o := &Followed[T]{}
	store := func(item any) {
		if object, ok := item.(T); ok {
			o.current.Store(&object)
			changed(object, true)
		}
	}
	_, o.informer = cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: example,
		ListerWatcher: listThenWatch{&cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				options.FieldSelector = byName
				return client.List(ctx, options)
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				options.FieldSelector = byName
				return client.Watch(ctx, options)
			},
		}},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    store,
			UpdateFunc: func(_, item any) { store(item) },
			DeleteFunc: func(any) {
				o.current.Store(nil)
				var none T
				changed(none, false)
			},
		},
	})
	return o
}

// listThenWatch opts out of streamed lists. They save nothing on one object, and older API servers lack them.
type listThenWatch struct{ *cache.ListWatch }

func (listThenWatch) IsWatchListSemanticsUnSupported() bool { return true }

// Start follows the object until ctx ends.
func (o *Followed[T]) Start(ctx context.Context) error {
	o.informer.RunWithContext(ctx)
	return nil
}

// Synced reports whether the API server has answered once. Until then Get finds nothing.
func (o *Followed[T]) Synced() bool { return o.informer.HasSynced() }

// Get returns the object, which the caller must not change.
func (o *Followed[T]) Get() (object T, found bool) {
	if current := o.current.Load(); current != nil {
		return *current, true
	}
	return object, false
}
