package install_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/test/cluster"
)

func TestTheREADMEsPath(t *testing.T) {
	runSteps(t, newSite(t, 5, cluster.Options{}), step{"FindOutObserveEnforcePause", followTheREADME})
}

func followTheREADME(t *testing.T, s *site) {
	s.newBundle(t, 100<<10)
	wantText(t, s.bundleguard(t, "usage"), "bundles.fleet.cattle.io", "Fleet's share")
	wantText(t, s.bundleguard(t, "top", "--sample", "1s"), "A sample of bundles.fleet.cattle.io")

	s.helm(t, "mode=observe")
	guard := s.startPods(t, 1)[0]
	s.waitForMode(t, "observe")
	r := s.startRollout(t)
	for range 10 {
		require.NoError(t, r.reconcile(t.Context(), 1))
		require.NoError(t, r.behind(t))
	}
	wantText(t, s.status(t), "mode ok observe", "No problem found.")
	wantText(t, s.bundleguard(t, "top", s.urls()), "AVOIDABLE", "bundle/"+r.key.Name)

	s.tool(t, "helm", "upgrade", name, "../../charts/bundleguard", "-n", namespace, "--reuse-values", "--set", "mode=enforce")
	s.mount(t, guard)
	s.waitForMode(t, "enforce")
	r.fallBehind(t)

	s.bundleguard(t, "pause", "--for", "30m")
	r.waitForTruth(t)
	wantText(t, s.bundleguard(t, "resume"), "Resumed.")
}
