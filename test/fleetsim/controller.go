package fleetsim

import (
	"context"
	"reflect"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/bundleguard/bundleguard/test/fixture"
)

const (
	bundleFinalizer = "fleet.cattle.io/bundle-finalizer"
	// maxNew is how many BundleDeployments one reconcile creates.
	maxNew = 50
	// timePerCluster is the least that a reconcile takes for each cluster, and so decides how many events one write
	// sums up. With 100 clusters, Fleet v0.16.1 wrote a busy Bundle three to four times a second.
	timePerCluster = 3 * time.Millisecond
)

// bundleController creates a Bundle's deployments, and sums up their states in its status.
type bundleController struct {
	client.Client
	options Options
	// written has the resourceVersion that the last status write of each Bundle returned. Only the one worker uses it.
	written map[string]string
}

func (f *Fleet) addBundleController() error {
	c, err := f.clientFor("fleetcontroller", fixture.ControllerUser)
	if err != nil {
		return err
	}
	var wakes []predicate.Predicate
	if f.options.Release == V016 {
		wakes = append(wakes, specOrLabelsChanged())
	}
	toBundle := func(_ context.Context, d client.Object) []reconcile.Request {
		return []reconcile.Request{
			{NamespacedName: types.NamespacedName{Namespace: f.options.Namespace, Name: d.GetName()}},
		}
	}
	return builder.ControllerManagedBy(f.manager).Named("bundle").
		For(&fixture.Bundle{}, builder.WithPredicates(wakes...)).
		Watches(&fixture.BundleDeployment{}, handler.EnqueueRequestsFromMapFunc(toBundle),
			builder.WithPredicates(statusChanged())).
		Complete(f.journal.noting(&bundleController{Client: c, options: f.options, written: map[string]string{}}))
}

func (c *bundleController) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	bundle := &fixture.Bundle{}
	if err := c.Get(ctx, request.NamespacedName, bundle); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	// A patch made against an older status would leave stale counts behind.
	if order, _ := resourceversion.CompareResourceVersion(bundle.ResourceVersion, c.written[bundle.Name]); order < 0 {
		return reconcile.Result{RequeueAfter: 5 * time.Millisecond}, nil
	}
	defer sleepUntil(ctx, time.Now().Add(time.Duration(c.options.Clusters)*timePerCluster))
	if bundle.DeletionTimestamp != nil {
		return reconcile.Result{}, c.remove(ctx, bundle)
	}
	if controllerutil.AddFinalizer(bundle, bundleFinalizer) {
		if err := c.Update(ctx, bundle); err != nil {
			return reconcile.Result{}, err
		}
	}
	// Deployments come first, so a rollout goes on even while the Bundle's status is refused.
	deployments, created, err := c.deploy(ctx, bundle)
	if err != nil {
		return reconcile.Result{}, err
	}
	before := &fixture.Bundle{ObjectMeta: bundle.ObjectMeta, Status: bundle.Status}
	after := &fixture.Bundle{ObjectMeta: bundle.ObjectMeta, Status: bundle.Summarize(deployments...).Status}
	after.Status.NewlyCreated = created
	if c.options.Release == V011 {
		after.Status.ResourceKey = resourceKeys(deployments)
	}
	err = patchStatus(ctx, c, c.options.Release, before, after)
	c.written[bundle.Name] = after.ResourceVersion
	return reconcile.Result{}, err
}

// deploy brings each cluster's BundleDeployment up to date, and returns them all, with those still to be created.
func (c *bundleController) deploy(
	ctx context.Context,
	bundle *fixture.Bundle,
) (all []*fixture.BundleDeployment, created int, err error) {
	template := fixture.NewBundleDeployment(bundle, "", "")
	for i := range c.options.Clusters {
		want := template.DeepCopy()
		want.Namespace, want.Labels[fixture.ClusterLabel] = c.options.ClusterNamespace(i), c.options.ClusterName(i)
		stored := &fixture.BundleDeployment{}
		switch err = c.Get(ctx, client.ObjectKeyFromObject(want), stored); {
		case apierrors.IsNotFound(err):
			stored, err = want, nil
			if created < maxNew {
				created++
				err = client.IgnoreAlreadyExists(c.Create(ctx, want))
			}
		case err == nil && (!reflect.DeepEqual(stored.Spec, want.Spec) || !reflect.DeepEqual(stored.Labels,
			want.Labels)):
			stored.Spec, stored.Labels = want.Spec, want.Labels
			err = c.Update(ctx, stored)
		}
		if err != nil {
			return nil, 0, err
		}
		all = append(all, stored)
	}
	return all, created, nil
}

func (c *bundleController) remove(ctx context.Context, bundle *fixture.Bundle) error {
	for i := range c.options.Clusters {
		d := &fixture.BundleDeployment{}
		d.Namespace, d.Name = c.options.ClusterNamespace(i), bundle.Name
		if err := client.IgnoreNotFound(c.Delete(ctx, d)); err != nil {
			return err
		}
	}
	controllerutil.RemoveFinalizer(bundle, bundleFinalizer)
	return client.IgnoreNotFound(c.Update(ctx, bundle))
}

// resourceKeys lists every object once for every cluster, as Fleet did before v0.13.
func resourceKeys(deployments []*fixture.BundleDeployment) []fixture.Resource {
	var keys []fixture.Resource
	for _, d := range deployments {
		for _, r := range d.Status.Resources {
			keys = append(keys, r.Resource)
		}
	}
	return keys
}

// patchStatus sends the difference as a merge patch. V011 sends even an empty one.
func patchStatus(ctx context.Context, c client.Client, release Release, before, after client.Object) error {
	patch, err := client.MergeFrom(before).Data(after)
	if err != nil || (release == V016 && string(patch) == "{}") {
		return err
	}
	return c.Status().Patch(ctx, after, client.RawPatch(types.MergePatchType, patch))
}

func specOrLabelsChanged() predicate.Predicate {
	return predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.LabelChangedPredicate{})
}

func statusChanged() predicate.Predicate {
	return predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return !reflect.DeepEqual(e.ObjectOld.(*fixture.BundleDeployment).Status,
			e.ObjectNew.(*fixture.BundleDeployment).Status)
	}}
}

func sleepUntil(ctx context.Context, when time.Time) {
	select {
	case <-ctx.Done():
	case <-time.After(time.Until(when)):
	}
}
