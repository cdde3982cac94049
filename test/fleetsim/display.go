package fleetsim

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/bundleguard/bundleguard/test/fixture"
)

// displayController answers each report of an agent with a write of its own, to status.display.
type displayController struct {
	client.Client
	release Release
}

func (f *Fleet) addDisplayController() error {
	c, err := f.clientFor("fleetcontroller", fixture.ControllerUser)
	if err != nil {
		return err
	}
	return builder.ControllerManagedBy(f.manager).Named("display").
		For(&fixture.BundleDeployment{}, builder.WithPredicates(statusChanged())).
		Complete(f.journal.noting(&displayController{Client: c, release: f.options.Release}))
}

func (c *displayController) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	before := &fixture.BundleDeployment{}
	if err := c.Get(ctx, request.NamespacedName, before); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	after := before.DeepCopy()
	after.Status.Display = after.Display()
	if c.release == V016 {
		return reconcile.Result{}, client.IgnoreNotFound(patchStatus(ctx, c, c.release, before, after))
	}
	err := c.Status().Update(ctx, after)
	if apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: 5 * time.Millisecond}, nil
	}
	return reconcile.Result{}, client.IgnoreNotFound(err)
}
