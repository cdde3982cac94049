// Package faults breaks the guard and its surroundings in mid-storm, while a writer checks that no change is ever
// refused or lost, and that the last state lands. Each fault meets a guard that defers, and one that refuses.
package faults

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/test/cluster"
)

const waitLimit = 2 * time.Minute

var shared *cluster.Cluster

func TestMain(m *testing.M) { cluster.Main(m, &shared, cluster.Options{}) }

// action is a value of budget.action.
type action string

const (
	deferring action = "defer"
	rejecting action = "reject"
)

// config has a budget that is spent by one rewrite, and never refills. A deferred write is soon due, so that a test can
// wait for its wake.
func (a action) config() string {
	maxDelay := map[action]string{deferring: "8s", rejecting: "2m"}[a]
	return fmt.Sprintf("budget: {bytes: 4Ki, bytesPerSecond: 1, action: %s, maxDelay: %s}", a, maxDelay)
}

// eachAction runs a test for each action, one after the other.
func eachAction(t *testing.T, test func(*testing.T, action)) {
	for _, a := range []action{deferring, rejecting} {
		t.Run(string(a), func(t *testing.T) { test(t, a) })
	}
}

// guarded starts a guard in a new namespace.
func (a action) guarded(t *testing.T, options cluster.GuardOptions) (*cluster.Guard, string) {
	t.Helper()
	namespace := shared.Namespace(t)
	options.Config, options.Hooks.Namespaces = a.config(), []string{namespace}
	return shared.Guard(t, options), namespace
}

func awaitCount(t *testing.T, guard *cluster.Guard, name string, labels ...string) {
	t.Helper()
	cluster.Eventually(t, waitLimit, func() error {
		if guard.Sum(t, name, labels...) == 0 {
			return fmt.Errorf("%s%q is still 0", name, labels)
		}
		return nil
	})
}

func failedOpen(t *testing.T, guard *cluster.Guard) int {
	t.Helper()
	count, err := guard.Hooks.FailedOpen(t.Context())
	require.NoError(t, err)
	return count
}
