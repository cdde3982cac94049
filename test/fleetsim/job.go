package fleetsim

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/test/fixture"
)

// Apply creates a Bundle of the given size, as a GitRepo's job would.
func (f *Fleet) Apply(ctx context.Context, name string, size int) error {
	return f.save(ctx, fixture.NewBundle(f.options.Namespace, name, size))
}

// Hash is the hash of the n-th commit.
func Hash(n int) string { return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, n)))[:40] }

// Commit plays the n-th commit to a repo that then holds these Bundles. A poll finds it, and gitjob starts a job for
// it. That job writes every Bundle with the commit in its label, whether or not the Bundle has changed. It needs
// Options.GitRepo.
func (f *Fleet) Commit(ctx context.Context, n int, bundles ...*fixture.Bundle) error {
	err := errors.Join(f.Poll(ctx, n, time.Now()),
		f.reportGit(ctx, fixture.GitStatus{Commit: Hash(n), GitJobStatus: "Current"}))
	for _, b := range bundles {
		b = b.DeepCopy()
		b.Namespace, b.Labels[fixture.CommitLabel] = f.options.Namespace, Hash(n)
		err = errors.Join(err, f.save(ctx, b))
	}
	return err
}

// Poll has gitjob look at the repo at some time, and find its n-th commit.
func (f *Fleet) Poll(ctx context.Context, n int, at time.Time) error {
	status := fixture.GitStatus{LastPollingTriggered: at.UTC().Format(time.RFC3339), PollingCommit: Hash(n)}
	if f.options.Release == V011 {
		status.PollingCommit = ""
	}
	return f.reportGit(ctx, status)
}

func (f *Fleet) reportGit(ctx context.Context, status fixture.GitStatus) error {
	gitjob, err := f.clientFor("fleetcontroller", fixture.GitJobControllerUser)
	if err != nil {
		return err
	}
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status":%s}`, fixture.JSON(status)))
	return gitjob.Status().Patch(ctx, fixture.NewGitRepo(f.options.Namespace, fixture.Repo), patch)
}

// save creates a Bundle, or replaces the spec and the labels of the stored one, as `fleet apply` does.
func (f *Fleet) save(ctx context.Context, b *fixture.Bundle) error {
	job, err := f.clientFor("fleetcli", fixture.GitJobUser(f.options.Namespace, fixture.Repo))
	if err != nil {
		return err
	}
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		stored := &fixture.Bundle{}
		if err := f.manager.GetAPIReader().Get(ctx, client.ObjectKeyFromObject(b), stored); apierrors.IsNotFound(err) {
			return job.Create(ctx, b)
		} else if err != nil {
			return err
		}
		stored.Spec, stored.Labels = b.Spec, b.Labels
		return job.Update(ctx, stored)
	})
}

// AtRest fails until so many deployments are ready, and the controllers have nothing left to do: each deployment has
// the spec and the commit of its Bundle, and each Bundle and the GitRepo show the true counts. It reads past the cache,
// and needs Options.GitRepo.
func (f *Fleet) AtRest(ctx context.Context, ready int) error {
	api, namespace := f.manager.GetAPIReader(), f.options.Namespace
	repo, bundles, deployments := &fixture.GitRepo{}, &fixture.BundleList{}, &fixture.BundleDeploymentList{}
	err := errors.Join(api.Get(ctx, client.ObjectKey{Namespace: namespace, Name: fixture.Repo}, repo),
		api.List(ctx, bundles, client.InNamespace(namespace)),
		api.List(ctx, deployments, client.MatchingLabels{fixture.BundleNamespaceLabel: namespace}))
	if err != nil {
		return err
	}
	total := 0
	for _, b := range bundles.Items {
		var own []*fixture.BundleDeployment
		for i, d := range deployments.Items {
			if d.Name == b.Name {
				own = append(own, &deployments.Items[i])
			}
		}
		id := b.DeploymentID()
		behind := func(d *fixture.BundleDeployment) bool {
			// The display only follows a report.
			displayed := d.Status.Display == d.Display() || d.State() == fixture.StateWaitApplied
			return !displayed || d.Spec.DeploymentID != id ||
				d.Labels[fixture.CommitLabel] != b.Labels[fixture.CommitLabel]
		}
		if len(own) < f.options.Clusters || slices.ContainsFunc(own, behind) {
			return fmt.Errorf("the deployments of %s are behind", b.Name)
		}
		if shown := b.Status; shown.ObservedGeneration != b.Generation ||
			!reflect.DeepEqual(shown.Summary, b.Summarize(own...).Status.Summary) {
			return fmt.Errorf("the status of %s is %s, want %s", b.Name, fixture.JSON(shown.Summary),
				fixture.JSON(b.Status.Summary))
		}
		total += b.Status.Summary.Ready
	}
	if total != ready || repo.Status.Summary.Ready != ready {
		return fmt.Errorf("%d deployments are ready and the GitRepo shows %d, want %d", total,
			repo.Status.Summary.Ready, ready)
	}
	return nil
}
