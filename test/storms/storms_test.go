// Package storms sends Fleet's commits, rollouts and loops, simulated, through a real API server, without the guard and
// with it.
package storms

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fleetsim"
)

// waitLimit bounds every wait that is not itself a promise.
const waitLimit = 4 * time.Minute

var shared *cluster.Cluster

func TestMain(m *testing.M) { cluster.Main(m, &shared, cluster.Options{}) }

// simulate starts a Fleet in a new namespace, with no guard.
func simulate(t *testing.T, o fleetsim.Options) *fleetsim.Fleet {
	t.Helper()
	if o.Namespace == "" {
		o.Namespace = shared.Namespace(t)
	}
	fleet, err := fleetsim.Start(t.Context(), shared, o)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, fleet.Stop()) })
	return fleet
}

// simulateGuarded starts a Fleet behind a guard of its own.
func simulateGuarded(t *testing.T, o fleetsim.Options, config string) (*fleetsim.Fleet, *cluster.Guard) {
	t.Helper()
	o.Namespace = shared.Namespace(t)
	guard := shared.Guard(t,
		cluster.GuardOptions{Config: config, Hooks: cluster.HookOptions{Namespaces: o.Namespaces()}})
	return simulate(t, o), guard
}

// briskPace packs a rollout into a few seconds, which leaves the budgets no time to refill.
func briskPace() fleetsim.Pace {
	span := fleetsim.Span{Min: 500 * time.Millisecond, Max: 3 * time.Second}
	return fleetsim.Pace{Install: span, Start: span}
}
