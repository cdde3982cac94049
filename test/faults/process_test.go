package faults

import (
	"context"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/spread"
)

func TestGuardKilledInMidStorm(t *testing.T) {
	t.Parallel()
	eachAction(t, func(t *testing.T, a action) {
		guard, namespace := a.guarded(t, cluster.GuardOptions{})
		defer a.leaveBehind(t, guard, namespace).finish()
		s := a.startStorm(t, namespace, "app")
		s.awaitHeldBack()
		guard.Kill()
		s.awaitRound()
		if failedOpen(t, guard) == 0 {
			t.Error("the API server counted no call as failed open")
		}
		require.NoError(t, guard.Restart(t.Context()))
		s.awaitHeldBack()
		s.finish()
	})
}

func TestGuardFrozenInMidStorm(t *testing.T) {
	t.Parallel()
	eachAction(t, func(t *testing.T, a action) {
		guard, namespace := a.guarded(t, cluster.GuardOptions{Hooks: cluster.HookOptions{TimeoutSeconds: 2}})
		defer a.leaveBehind(t, guard, namespace).finish()
		s := a.startStorm(t, namespace, "app")
		s.awaitHeldBack()
		require.NoError(t, guard.Signal(syscall.SIGSTOP))
		s.awaitRound()
		require.NoError(t, guard.Signal(syscall.SIGCONT))
		if failedOpen(t, guard) == 0 {
			t.Error("the API server counted no call as failed open")
		}
		s.awaitHeldBack()
		s.finish()
	})
}

// Not parallel, since the others share the API server.
func TestAPIServerRestartedInMidStorm(t *testing.T) {
	eachAction(t, func(t *testing.T, a action) {
		guard, namespace := a.guarded(t, cluster.GuardOptions{})
		defer a.leaveBehind(t, guard, namespace).finish()
		s := a.startStorm(t, namespace, "app")
		s.awaitHeldBack()
		s.outage.Store(true)
		require.NoError(t, shared.RestartAPIServer(t.Context()))
		s.awaitRound()
		s.outage.Store(false)
		s.awaitHeldBack()
		s.finish()
	})
}

func TestEveryBudgetEvictedInMidStorm(t *testing.T) {
	t.Parallel()
	eachAction(t, func(t *testing.T, a action) {
		guard, namespace := a.guarded(t, cluster.GuardOptions{Flags: []string{"--tracked-objects=1"}})
		first := a.startStorm(t, namespace, "first")
		first.awaitHeldBack()
		second := a.startStorm(t, namespace, "second")
		awaitCount(t, guard, "bundleguard_evictions_total", "table=budget")
		first.await(&first.rounds, 10)
		second.finish()
		first.awaitHeldBack()
		first.finish()
	})
}

func TestOneOfTwoReplicasKilledInMidStorm(t *testing.T) {
	t.Parallel()
	eachAction(t, func(t *testing.T, a action) {
		namespace := shared.Namespace(t)
		replicas, err := spread.Start(t.Context(), shared, 2,
			cluster.GuardOptions{Config: a.config(), Hooks: cluster.HookOptions{Namespaces: []string{namespace}}})
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, replicas.Stop(context.Background())) })

		s := a.startStorm(t, namespace, "app")
		s.await(&s.rounds, 6)
		for _, guard := range replicas.Guards {
			awaitCount(t, guard, "bundleguard_writes_total", "action="+string(a))
		}
		replicas.Guards[0].Kill()
		s.awaitHeldBack()
		s.awaitRound()
		s.finish()
	})
}
