package install_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
)

// rollout plays Fleet's controller for one Bundle. Like it, it writes when a cluster gets ready or a BundleDeployment
// is written, only if the stored count is wrong, and again if it is refused.
type rollout struct {
	controller client.Client
	key        client.ObjectKey
	deployment *fixture.BundleDeployment

	mu    sync.Mutex
	ready int
}

const clusters = 100

func (s *site) startRollout(t *testing.T) *rollout {
	t.Helper()
	controller, bundle := s.As(t, fixture.ControllerUser), s.newBundle(t, 200<<10)
	r := &rollout{
		controller: controller,
		key:        client.ObjectKeyFromObject(bundle),
		deployment: fixture.NewBundleDeployment(bundle, workspace, "edge"),
	}
	require.NoError(t, controller.Create(t.Context(), r.deployment))
	require.NoError(t, controller.Status().Update(t.Context(), r.deployment.Report(nil, nil)))

	writes, err := controller.Watch(t.Context(), &fixture.BundleDeploymentList{}, client.InNamespace(workspace),
		client.MatchingFields{"metadata.name": r.deployment.Name})
	require.NoError(t, err)
	var watching sync.WaitGroup
	t.Cleanup(watching.Wait)
	watching.Go(func() {
		for range writes.ResultChan() {
			if err := r.reconcile(t.Context(), 0); err != nil && t.Context().Err() == nil {
				t.Errorf("the controller failed: %v", err)
			}
		}
	})
	return r
}

func (r *rollout) reconcile(ctx context.Context, newlyReady int) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ready += newlyReady
	for ; ; time.Sleep(10 * time.Millisecond) {
		var bundle fixture.Bundle
		if err := r.controller.Get(ctx, r.key, &bundle); err != nil || bundle.Status.Summary.Ready == r.ready {
			return err
		}
		err := r.controller.Status().Update(ctx, bundle.Progress(r.ready, clusters))
		if !apierrors.IsTooManyRequests(err) {
			return err
		}
	}
}

// behind fails unless the stored count is the true one.
func (r *rollout) behind(t *testing.T) error {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	var bundle fixture.Bundle
	require.NoError(t, r.controller.Get(t.Context(), r.key, &bundle))
	if stored := bundle.Status.Summary.Ready; stored != r.ready {
		return fmt.Errorf("%d clusters are ready, and the Bundle says %d", r.ready, stored)
	}
	return nil
}

// fallBehind has clusters get ready until a count is deferred. Its agent reports first, so that a new pod knows of it.
func (r *rollout) fallBehind(t *testing.T) {
	t.Helper()
	require.NoError(t, r.controller.Get(t.Context(), client.ObjectKeyFromObject(r.deployment), r.deployment))
	r.deployment.Status.Release += "1"
	require.NoError(t, r.controller.Status().Update(t.Context(), r.deployment))
	for range 10 {
		require.NoError(t, r.reconcile(t.Context(), 1))
		if r.behind(t) != nil {
			return
		}
	}
	t.Fatal("no count was deferred")
}

func (r *rollout) waitForTruth(t *testing.T) {
	t.Helper()
	cluster.Eventually(t, waitLimit, func() error { return r.behind(t) })
}

// The pod holds its ServiceAccount's token, and so exactly the chart's rights.
func defersAndWakesOnAFleetWithNoHelmOp(t *testing.T, s *site) {
	s.tool(t, "kubectl", "delete", "crd", "helmops.fleet.cattle.io", "--ignore-not-found")
	s.killPods(t, s.running()...)
	guard := s.startPods(t, 1)[0]
	s.waitForMode(t, "enforce")

	r := s.startRollout(t)
	r.fallBehind(t)
	s.waitForRecord(t, r)
	r.waitForTruth(t)
	s.waitForMetric(t, 0, "bundleguard_behind_objects")

	m := guard.metrics(t)
	require.Positive(t, m.Sum("bundleguard_wakes_total", "result=ok"))
	require.Zero(t, m.Sum("bundleguard_wakes_total", "result=failed")+m.Sum("bundleguard_rejections_total"))
	wantText(t, s.status(t), "reached /mutate and /validate", "behind ok nothing", "No problem found.")
	wantText(t, s.bundleguard(t, "audit", "--action=defer", s.urls()), "churn-budget", "bundle/"+r.key.Name,
		"A deferred write got success")
	for _, unwanted := range []string{"forbidden", "HelmOp", `"level":"error"`} {
		require.NotContains(t, guard.Log(), unwanted)
	}
}

// waitForRecord waits until the Bundle is named in the record of what is behind.
func (s *site) waitForRecord(t *testing.T, r *rollout) {
	t.Helper()
	cluster.Eventually(t, waitLimit, func() error {
		record := s.tool(t, "kubectl", "-n", namespace, "get", "configmap", "bundleguard-behind", "--ignore-not-found",
			"-o", "jsonpath={.data}")
		if !strings.Contains(record, "Bundle "+r.key.String()) {
			return fmt.Errorf("the record holds %q", record)
		}
		return nil
	})
}

// Two replicas run, so that the one that Helm's hook reaches need not be the one that has deferred.
func uninstallInMidRolloutLeavesCountsRight(t *testing.T, s *site) {
	s.helm(t, "replicas=2", "budget.maxDelay=1h", "budget.bytesPerSecond=1")
	s.rollOut(t)
	rollouts := []*rollout{s.startRollout(t), s.startRollout(t), s.startRollout(t)}
	for _, r := range rollouts {
		r.fallBehind(t)
	}
	s.tool(t, "helm", "uninstall", name, "-n", namespace)
	s.killPods(t, s.running()...) // They have lost their rights, so an orderly stop would send no wake either.
	for _, r := range rollouts {
		r.waitForTruth(t)
	}

	s.helm(t, "replicas=2")
	s.startPods(t, 2)
	s.waitForMode(t, "enforce")
}
