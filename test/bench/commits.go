package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
)

// commitWrites times a GitRepo's job's write of a 1 MB Bundle, under the two ways to keep its old commit label.
func (b *bench) commitWrites(ctx context.Context) error {
	namespaces := []string{"none", "policy", "guard"}
	for _, namespace := range namespaces {
		if err := b.cluster.CreateNamespace(ctx, namespace); err != nil {
			return err
		}
	}
	_, err := b.cluster.StartGuard(ctx, cluster.GuardOptions{
		Config: "noop: {commits: absorb}", Hooks: cluster.HookOptions{Namespaces: []string{"guard"}},
	})
	if err := errors.Join(err, b.cluster.InstallCommitPolicy(ctx, "policy")); err != nil {
		return err
	}

	heading("A commit's write of a 1 MB Bundle", "The commit changes", "No hook", "The policy", "bundleguard")
	for _, changesSpec := range []bool{false, true} {
		var commits []func() error
		for _, namespace := range namespaces {
			commit, err := b.committer(ctx, namespace, changesSpec)
			if err != nil {
				return err
			}
			commits = append(commits, commit)
		}
		times, err := race(ctx, 31, commits...)
		if err != nil {
			return err
		}
		row(append([]string{map[bool]string{false: "only the label", true: "the spec"}[changesSpec]},
			against(times)...)...)
	}
	return nil
}

// committer creates a Bundle that is ready, and returns a write of the next commit. That write fails if its label is
// not kept or stored as it should be.
func (b *bench) committer(ctx context.Context, namespace string, changesSpec bool) (func() error, error) {
	bundle := fixture.NewBundle(namespace, fmt.Sprint("changes-spec-", changesSpec), targetSize)
	if err := b.cluster.Client.Create(ctx, bundle); err != nil {
		return nil, err
	}
	if err := b.cluster.Client.Status().Update(ctx, bundle.Progress(100, 100)); err != nil {
		return nil, err
	}
	config, err := b.cluster.ConfigFor(fixture.GitJobUser(namespace, fixture.Repo))
	if err != nil {
		return nil, err
	}
	job, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	commits, wantStored := 0, changesSpec || namespace == "none"
	return func() error {
		commits++
		commit, spec := fmt.Sprintf("%040d", commits), ""
		if changesSpec {
			spec = fmt.Sprintf(`,"spec":{"forceSyncGeneration":%d}`, commits)
		}
		patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%q}}%s}`, fixture.CommitLabel, commit, spec)
		answer, err := job.Discovery().RESTClient().Patch(types.MergePatchType).
			AbsPath("/apis", fixture.Group, fixture.Version, "namespaces", namespace, "bundles", bundle.Name).
			SetHeader("Accept-Encoding", "identity").Body(patch).DoRaw(ctx)
		if stored := bytes.Contains(answer, []byte(commit)); err == nil && stored != wantStored {
			return fmt.Errorf("in %s, that the new label is stored is %t", namespace, stored)
		}
		return err
	}, nil
}
