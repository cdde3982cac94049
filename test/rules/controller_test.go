package rules

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/bundleguard/bundleguard/test/cluster"
)

// stamper is a controller with a common fault: it stamps its status on every pass, and each stored write wakes it.
type stamper struct {
	*scene
	cached client.Client
	passes atomic.Int64
}

func (c *stamper) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	o := c.object(request.Name, 0)
	if err := c.cached.Get(ctx, request.NamespacedName, o); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	defer c.passes.Add(1)
	status := fmt.Sprintf(`{"status":{"observedGeneration":%d,"lastSyncTime":%q}}`, o.GetGeneration(),
		time.Now().Format(time.RFC3339Nano))
	return reconcile.Result{}, c.cached.Status().Patch(ctx, o, client.RawPatch(types.MergePatchType, []byte(status)))
}

func (s *scene) startStamper() *stamper {
	credentials, err := shared.ConfigFor(operator)
	require.NoError(s.t, err)
	credentials.QPS, credentials.Burst = 20, 1
	log.SetLogger(logr.Discard())
	runner, err := manager.New(credentials, manager.Options{
		Metrics: metricsserver.Options{BindAddress: "0"},
		Client:  client.Options{Cache: &client.CacheOptions{Unstructured: true}},
	})
	require.NoError(s.t, err)
	c := &stamper{scene: s, cached: runner.GetClient()}
	require.NoError(s.t, builder.ControllerManagedBy(runner).For(s.object("", 0)).Complete(c))
	stopped := make(chan error)
	go func() { stopped <- runner.Start(s.t.Context()) }()
	s.t.Cleanup(func() { assert.NoError(s.t, <-stopped) })
	return c
}

func TestAbsorbingEndsTheLoopOfAControllerThatWakesItself(t *testing.T) {
	s := newScene(t, cluster.Custom{Kind: "Mirror", StatusSubresource: true})
	mirror := s.create("shop", 20_000)
	var controller *stamper
	rules, _ := s.sampleLoop(30, func() { controller = s.startStamper() })
	require.Contains(t, rules, "- status.lastSyncTime")
	require.NotContains(t, rules, "observedGeneration")

	// The printed refresh must not run out while the test waits for quiet.
	s.enforce(withRefresh(rules, "1h"))
	awaitAbsorbed := func(least float64) {
		cluster.Eventually(t, waitLimit, func() error {
			if absorbed := s.guard.Sum(t, "bundleguard_writes_total", "action=absorb"); absorbed < least {
				return fmt.Errorf("%v writes were absorbed", absorbed)
			}
			return nil
		})
	}
	// The loop made twenty passes a second. The pass that is under way may still count, and one for an event before it.
	expectQuiet := func() {
		passes := controller.passes.Load()
		assert.Zero(t, s.stored(func() { time.Sleep(2 * time.Second) }))
		assert.LessOrEqual(t, controller.passes.Load()-passes, int64(2))
	}
	awaitAbsorbed(1)
	expectQuiet()

	absorbed := s.guard.Sum(t, "bundleguard_writes_total", "action=absorb")
	require.NoError(t, verbs["patch"](s, mirror, `{"spec":{"paused":true}}`))
	awaitAbsorbed(absorbed + 1)
	require.NoError(t, shared.Client.Get(t.Context(), client.ObjectKeyFromObject(mirror), mirror))
	observed, _, _ := unstructured.NestedInt64(mirror.Object, "status", "observedGeneration")
	assert.Equal(t, int64(2), observed, "the controller's answer to a real change is stored")
	expectQuiet()
}
