package fleetsim

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/bundleguard/bundleguard/test/fixture"
)

// gitRepoController sums up the deployments in their GitRepo. It is woken by each stored write of the GitRepo and of a
// Bundle's status, and not by the deployments themselves.
type gitRepoController struct {
	client.Client
	options Options
}

func (f *Fleet) addGitRepoController(ctx context.Context) error {
	c, err := f.clientFor("fleetcontroller", fixture.GitJobControllerUser)
	if err != nil {
		return err
	}
	if err := c.Create(ctx, fixture.NewGitRepo(f.options.Namespace, fixture.Repo)); err != nil {
		return err
	}
	toRepo := func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{
			{NamespacedName: types.NamespacedName{Namespace: f.options.Namespace, Name: fixture.Repo}},
		}
	}
	newStatus := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return !reflect.DeepEqual(e.ObjectOld.(*fixture.Bundle).Status, e.ObjectNew.(*fixture.Bundle).Status)
	}}
	return builder.ControllerManagedBy(f.manager).Named("gitrepo").For(&fixture.GitRepo{}).
		Watches(&fixture.Bundle{}, handler.EnqueueRequestsFromMapFunc(toRepo), builder.WithPredicates(newStatus)).
		Complete(f.journal.noting(&gitRepoController{Client: c, options: f.options}))
}

func (c *gitRepoController) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	defer sleepUntil(ctx, time.Now().Add(time.Duration(c.options.Clusters)*timePerCluster))
	before, list := &fixture.GitRepo{}, &fixture.BundleDeploymentList{}
	if err := errors.Join(c.Get(ctx, request.NamespacedName, before), c.List(ctx, list)); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	var deployments []*fixture.BundleDeployment
	for i := range list.Items {
		deployments = append(deployments, &list.Items[i])
	}
	slices.SortFunc(deployments, func(a, b *fixture.BundleDeployment) int {
		return strings.Compare(a.Namespace+a.Name, b.Namespace+b.Name)
	})
	return reconcile.Result{}, patchStatus(ctx, c, c.options.Release, before,
		before.DeepCopy().Summarize(deployments...))
}
