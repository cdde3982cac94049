package promises

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
)

// script plays Fleet's Bundle controller for Bundles whose true counts the test sets. Like it, it writes only a count
// that differs from the stored one, and looks again only when a BundleDeployment is written.
type script struct {
	scene
	t          *testing.T
	controller client.Client
	// bundles does not change once the script has started.
	bundles map[string]*scripted
}

type scripted struct {
	sync.Mutex
	truth, stored int
	changedAt     time.Time
	// stores counts the writes that changed the stored count, and lag is the longest that one came after its truth.
	stores int
	lag    time.Duration
}

const scriptWorkers = 8

// startScript makes a Bundle of each name with one BundleDeployment, and with these labels.
func (s scene) startScript(t *testing.T, labels map[string]string, names ...string) *script {
	f := &script{scene: s, t: t, controller: s.cluster.As(t, fixture.ControllerUser), bundles: map[string]*scripted{}}
	for _, name := range names {
		f.bundles[name] = &scripted{}
	}
	f.each(func(name string) error {
		b := fixture.NewBundle(s.namespace, name, 2000)
		d := fixture.NewBundleDeployment(b, s.namespace, "east")
		delete(d.Labels, fixture.RepoLabel)
		maps.Copy(d.Labels, labels)
		b.Labels = labels
		if err := errors.Join(f.controller.Create(t.Context(), b), f.controller.Create(t.Context(), d)); err != nil {
			return err
		}
		return f.controller.Status().Update(t.Context(), d.Report(nil, nil))
	})
	f.follow(&fixture.BundleDeploymentList{}, f.reconcile)
	return f
}

// each runs work for every Bundle, several at a time.
func (f *script) each(work func(name string) error) {
	var group errgroup.Group
	group.SetLimit(scriptWorkers)
	for name := range f.bundles {
		group.Go(func() error { return work(name) })
	}
	require.NoError(f.t, group.Wait())
}

// follow calls reconcile with the name of each object of a list's kind that is written from now on.
func (f *script) follow(list client.ObjectList, reconcile func(name string) error) {
	ctx, queue := f.t.Context(), workqueue.NewTyped[string]()
	require.NoError(f.t, f.cluster.Client.List(ctx, list, client.InNamespace(f.namespace), client.Limit(1)))
	events, err := f.cluster.As(f.t, "watcher").Watch(
		ctx,
		list,
		&client.ListOptions{
			Namespace: f.namespace,
			Raw:       &metav1.ListOptions{ResourceVersion: list.GetResourceVersion()},
		},
	)
	require.NoError(f.t, err)
	var running sync.WaitGroup
	f.t.Cleanup(running.Wait)
	running.Go(func() {
		defer queue.ShutDown()
		for event := range events.ResultChan() {
			if event.Type == watch.Modified {
				queue.Add(event.Object.(client.Object).GetName())
			}
		}
	})
	for range scriptWorkers {
		running.Go(func() {
			for name, ended := queue.Get(); !ended; name, ended = queue.Get() {
				if err := reconcile(name); err != nil && ctx.Err() == nil {
					f.t.Errorf("reconciling %s: %v", name, err)
				}
				queue.Done(name)
			}
		})
	}
}

// writeCount patches the count in an object's status, and returns the one that is stored afterwards.
func writeCount(ctx context.Context, c client.Client, kind, namespace, name string, ready int) (stored int, err error) {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(fixture.GVK(kind))
	object.SetNamespace(namespace)
	object.SetName(name)
	err = c.Status().Patch(ctx, object,
		client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status":{"summary":{"ready":%d}}}`, ready)))
	n, _, _ := unstructured.NestedInt64(object.Object, "status", "summary", "ready")
	return int(n), err
}

// settle writes the truth unless it is stored.
func (o *scripted) settle(write func(ready int) (stored int, err error)) error {
	o.Lock()
	defer o.Unlock()
	if o.stored == o.truth {
		return nil
	}
	stored, err := write(o.truth)
	if err == nil && stored != o.stored {
		o.stored, o.stores, o.lag = stored, o.stores+1, max(o.lag, time.Since(o.changedAt))
	}
	return err
}

func (o *scripted) set(ready int) {
	o.Lock()
	defer o.Unlock()
	o.truth, o.changedAt = ready, time.Now()
}

func (o *scripted) counts() (truth, stored int) {
	o.Lock()
	defer o.Unlock()
	return o.truth, o.stored
}

func (f *script) reconcile(name string) error {
	return f.bundles[name].settle(func(ready int) (int, error) {
		return writeCount(f.t.Context(), f.controller, "Bundle", f.namespace, name, ready)
	})
}

func (f *script) move(name string, ready int) error {
	f.bundles[name].set(ready)
	return f.reconcile(name)
}

// count moves a Bundle's truth to each of the values in turn, and returns the count that is stored in the end.
func (f *script) count(name string, values ...int) (stored int) {
	for _, ready := range values {
		require.NoError(f.t, f.move(name, ready))
	}
	_, stored = f.bundles[name].counts()
	return stored
}

// awaitTruth waits until an object's true count is stored.
func awaitTruth(t *testing.T, within time.Duration, o *scripted) {
	t.Helper()
	cluster.Eventually(t, within, func() error {
		if truth, stored := o.counts(); truth != stored {
			return fmt.Errorf("%d is stored, and the truth is %d", stored, truth)
		}
		return nil
	})
}
