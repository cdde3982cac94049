//go:build realfleet && linux

package realfleet

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
)

// applyFolders runs `fleet apply` on a repo that holds just these folders, by their names.
func (w *world) applyFolders(t *testing.T, kubeconfig, gitRepo string, folders map[string]commit) error {
	dir := t.TempDir()
	require.NoError(t,
		os.WriteFile(filepath.Join(dir, "targets.yaml"), []byte("targets: [{clusterSelector: {}}]\n"), 0o600))
	args := []string{
		"apply",
		"-n",
		workspace,
		"--targets-file",
		"targets.yaml",
		"--label",
		fixture.RepoLabel + "=" + gitRepo,
		gitRepo,
	}
	for name, c := range folders {
		c.write(t, filepath.Join(dir, name))
		args = append(args, name)
	}
	cmd := w.command("fleetcli", kubeconfig, args...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("fleet apply: %w: %s", err, out)
	}
	return nil
}

// In each case a commit moves a workload and takes a Bundle over the limit. This needs Fleet v0.15 or later.
func TestNoRefusalCostsAMovedWorkload(t *testing.T) {
	type folders = map[string]commit
	w := newWorld(t, false)
	w.startAgent(t)
	w.joinAgent(t)

	for i, c := range []struct {
		name  string
		guard cluster.GuardOptions
		// byHand runs `fleet apply` as a person. missed has the guard down while the old Bundle is deleted.
		byHand, missed bool
		// folder is where the workload goes, and otherRepo puts that into another GitRepo.
		folder    string
		otherRepo bool
	}{
		{name: "a move, with growth in the same commit", folder: "new"},
		{name: "a merge into another folder", folder: "other"},
		{name: "a move to another GitRepo", folder: "new", otherRepo: true},
		{name: "by hand", folder: "new", byHand: true},
		{name: "a restart during the job", folder: "new", missed: true, guard: cluster.GuardOptions{JustStarted: true}},
		{name: "two replicas", folder: "new", missed: true,
			guard: cluster.GuardOptions{Flags: []string{"--replicas=2"}}},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.guard.Config = "size: {limit: 100Ki, warn: 60Ki}"
			guard, repo, kubeconfig := w.Guard(t, c.guard), fmt.Sprint("repo", i), w.jobKubeconfig
			if c.byHand {
				kubeconfig = w.Kubeconfig
			}
			web := commit{bundle: repo + "-web", version: 1, configMaps: 2, size: 2000}
			other := commit{bundle: repo + "-other", version: 1, configMaps: 1, size: 1000}
			grown := web
			grown.version, grown.ballast = 2, 200_000
			require.NoError(t, w.applyFolders(t, kubeconfig, repo, folders{"old": web, "other": other}))
			w.awaitDeployed(t, web, web.configMaps)

			if c.missed {
				guard.Kill()
			} else {
				err := w.applyFolders(t, kubeconfig, repo,
					folders{"old": web, "other": other, "added": {ballast: 200_000}})
				require.ErrorContains(t, err, "over the limit", "this job has deleted nothing")
			}
			next := folders{"other": other}
			if c.missed || c.otherRepo {
				require.NoError(t, w.applyFolders(t, kubeconfig, repo, next))
			}
			if c.missed {
				require.NoError(t, guard.Restart(t.Context()))
			}
			if c.otherRepo {
				repo, next = repo+"b", folders{}
			}
			next[c.folder] = grown
			require.NoError(t, w.applyFolders(t, kubeconfig, repo, next))
			w.awaitDeployed(t, grown, grown.configMaps)
			require.Positive(t, guard.Sum(t, "bundleguard_size_warnings_total", "rule=size-moved"))
		})
	}
}
