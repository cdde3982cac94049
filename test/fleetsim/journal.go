package fleetsim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
)

// A Journal is what has happened in a workspace. It is meant for one Bundle at a time.
type Journal struct {
	// Rewrites has an entry for each new copy of the Bundle that etcd stored, as seen by a watch.
	Rewrites []Rewrite
	// ReadyAt is when each cluster's BundleDeployment was last seen to become ready, by cluster name.
	ReadyAt map[string]time.Time
	// Readied counts the times that any BundleDeployment became ready.
	Readied int
	// Errors are those that the reconcilers met. Each led to a retry.
	Errors []error
}

// A Rewrite is one stored copy of a Bundle.
type Rewrite struct {
	At     time.Time
	Status fixture.BundleStatus
}

// Shown returns the Bundle's stored status.
func (j Journal) Shown() fixture.BundleStatus {
	if len(j.Rewrites) == 0 {
		return fixture.BundleStatus{}
	}
	return j.Rewrites[len(j.Rewrites)-1].Status
}

// Refusals counts the errors that were a 429.
func (j Journal) Refusals() int {
	refusals := 0
	for _, err := range j.Errors {
		if apierrors.IsTooManyRequests(err) {
			refusals++
		}
	}
	return refusals
}

// Lag returns the longest time, in a first rollout, for which the Bundle showed fewer ready clusters than there were.
func (j Journal) Lag() time.Duration {
	var worst time.Duration
	for i, ready := range slices.SortedFunc(maps.Values(j.ReadyAt), time.Time.Compare) {
		shown := time.Now()
		if k := slices.IndexFunc(j.Rewrites, func(r Rewrite) bool { return r.Status.Summary.Ready > i }); k >= 0 {
			shown = j.Rewrites[k].At
		}
		worst = max(worst, shown.Sub(ready))
	}
	return worst
}

// Journal returns what has happened so far.
func (f *Fleet) Journal() Journal {
	var snapshot Journal
	f.journal.edit(func(j *Journal) {
		snapshot = *j
		snapshot.Rewrites, snapshot.ReadyAt, snapshot.Errors = slices.Clone(j.Rewrites), maps.Clone(j.ReadyAt),
			slices.Clone(j.Errors)
	})
	return snapshot
}

// Await waits until the Bundle's stored status shows so many clusters ready, and the given state. A Bundle that is
// ready everywhere has no state.
func (f *Fleet) Await(ctx context.Context, timeout time.Duration, ready int, state fixture.State) error {
	want := fixture.BundleDisplay{ReadyClusters: fmt.Sprintf("%d/%d", ready, f.options.Clusters), State: state}
	return cluster.Poll(ctx, timeout, func(context.Context) error {
		if j := f.Journal(); j.Shown().Display != want {
			return fmt.Errorf("the Bundle shows %+v, want %+v; last errors: %v", j.Shown().Display, want,
				j.Errors[max(0, len(j.Errors)-2):])
		}
		return nil
	})
}

// AllShow fails unless the stored status of every Bundle shows so many clusters ready.
func (f *Fleet) AllShow(ctx context.Context, ready int) error {
	var bundles fixture.BundleList
	err := f.manager.GetCache().List(ctx, &bundles, client.UnsafeDisableDeepCopy)
	for _, b := range bundles.Items {
		if b.Status.Summary.Ready != ready {
			return fmt.Errorf("the Bundle %s shows %+v", b.Name, b.Status.Display)
		}
	}
	return err
}

// ShownReady adds up the ready clusters in the stored status of all Bundles.
func (f *Fleet) ShownReady(ctx context.Context) (ready int, err error) {
	var bundles fixture.BundleList
	err = f.manager.GetCache().List(ctx, &bundles, client.UnsafeDisableDeepCopy)
	for _, b := range bundles.Items {
		ready += b.Status.Summary.Ready
	}
	return ready, err
}

// AwaitGitRepo waits until a GitRepo's stored status shows so many deployments ready.
func (f *Fleet) AwaitGitRepo(ctx context.Context, timeout time.Duration, name string, ready int) error {
	return cluster.Poll(ctx, timeout, func(ctx context.Context) error {
		repo := &fixture.GitRepo{}
		err := f.manager.GetCache().Get(ctx, client.ObjectKey{Namespace: f.options.Namespace, Name: name}, repo)
		if err == nil && repo.Status.Summary.Ready != ready {
			err = fmt.Errorf("the GitRepo shows %+v, want %d ready", repo.Status.Display, ready)
		}
		return err
	})
}

type journal struct {
	mu sync.Mutex
	Journal
}

func (j *journal) edit(change func(*Journal)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change(&j.Journal)
}

// noting records a reconciler's errors.
func (j *journal) noting(r reconcile.Reconciler) reconcile.Reconciler {
	return reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		result, err := r.Reconcile(ctx, request)
		if err != nil && ctx.Err() == nil {
			j.edit(func(j *Journal) { j.Errors = append(j.Errors, err) })
		}
		return result, err
	})
}

func (f *Fleet) watch(ctx context.Context) error {
	f.journal.ReadyAt = map[string]time.Time{}
	bundles, err := f.manager.GetCache().GetInformer(ctx, &fixture.Bundle{})
	if err != nil {
		return err
	}
	deployments, err := f.manager.GetCache().GetInformer(ctx, &fixture.BundleDeployment{})
	if err != nil {
		return err
	}
	_, bundlesErr := bundles.AddEventHandler(onUpdate(func(before, after *fixture.Bundle) {
		if before.ResourceVersion != after.ResourceVersion {
			f.journal.edit(
				func(j *Journal) { j.Rewrites = append(j.Rewrites, Rewrite{At: time.Now(), Status: after.Status}) },
			)
		}
	}))
	_, deploymentsErr := deployments.AddEventHandler(onUpdate(func(before, after *fixture.BundleDeployment) {
		if before.State() != fixture.StateReady && after.State() == fixture.StateReady {
			f.journal.edit(func(j *Journal) {
				j.ReadyAt[after.Labels[fixture.ClusterLabel]] = time.Now()
				j.Readied++
			})
		}
	}))
	return errors.Join(bundlesErr, deploymentsErr)
}

func onUpdate[T any](handle func(before, after *T)) toolscache.ResourceEventHandler {
	return toolscache.ResourceEventHandlerFuncs{UpdateFunc: func(before, after any) { handle(before.(*T), after.(*T)) }}
}
