package install_test

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
)

func TestTheREADMEsPath(t *testing.T) {
	runSteps(t, newSite(t, 5, cluster.Options{}),
		step{"FindOutObserveEnforcePause", followTheREADME},
		step{"AbsorbCommits", absorbCommits},
		step{"StopAnotherController", stopAnotherController},
	)
}

// upgradeWith is the docs' one way to change a setting: some values files, and nothing else.
func (s *site) upgradeWith(t *testing.T, texts ...string) {
	t.Helper()
	args := []string{"upgrade", name, "../../charts/bundleguard", "-n", namespace}
	for _, text := range append(texts, "{certificates: {overlap: 2s}, webhook: {timeoutSeconds: 10}}") {
		file := filepath.Join(t.TempDir(), "values.yaml")
		require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
		args = append(args, "-f", file)
	}
	s.tool(t, "helm", args...)
	s.mount(t, s.running()[0])
}

func followTheREADME(t *testing.T, s *site) {
	s.newBundle(t, 100<<10)
	wantText(t, s.bundleguard(t, "usage"), "bundles.fleet.cattle.io", "Fleet's share")
	wantText(t, s.bundleguard(t, "top", "--sample", "1s"), "A sample of bundles.fleet.cattle.io",
		"contents.fleet.cattle.io", "gitrepos.fleet.cattle.io")

	s.helm(t, "mode=observe")
	s.startPods(t, 1)
	s.waitForMode(t, "observe")
	r := s.startRollout(t)
	for range 10 {
		require.NoError(t, r.reconcile(t.Context(), 1))
		require.NoError(t, r.behind(t))
	}
	wantText(t, s.status(t), "mode ok observe", "No problem found.")
	wantText(t, s.bundleguard(t, "top", s.urls()), "AVOIDABLE", "bundle/"+r.key.Name)

	s.upgradeWith(t, "mode: enforce")
	s.waitForMode(t, "enforce")
	r.fallBehind(t)

	s.bundleguard(t, "pause", "--for", "30m")
	r.waitForTruth(t)
	wantText(t, s.bundleguard(t, "resume"), "Resumed.")
}

// awaitAbsorbed repeats a write until one succeeds and is not stored: the hooks and the config each take a moment.
func awaitAbsorbed(t *testing.T, object client.Object, write func() error) {
	t.Helper()
	cluster.Eventually(t, waitLimit, func() error {
		version := object.GetResourceVersion()
		require.NoError(t, write())
		if object.GetResourceVersion() != version {
			return errors.New("the write was stored")
		}
		return nil
	})
}

func absorbCommits(t *testing.T, s *site) {
	job, bundle := s.As(t, fixture.GitJobUser(workspace, "apps")), s.newBundle(t, 100<<10)
	bundle.Status.ObservedGeneration = bundle.Generation
	require.NoError(t, s.Client.Status().Update(t.Context(), bundle))
	commit := func() error {
		bundle.Labels[fixture.CommitLabel] = rand.String(40)
		return job.Update(t.Context(), bundle)
	}
	require.NoError(t, commit())
	wantText(t, s.bundleguard(t, "top", s.urls()), "GitRepo "+workspace+"/apps: Busy repository",
		"--set noop.commits=absorb")

	s.upgradeWith(t, "noop: {commits: absorb}")
	awaitAbsorbed(t, bundle, commit)
}

func stopAnotherController(t *testing.T, s *site) {
	const installed = "kinds: [{group: example.com, kind: Mirror, resource: mirrors, noise: [status.checkedAt]}]"
	s.upgradeWith(t, installed)
	heartbeat := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: workspace, Name: "heartbeat"}}
	require.NoError(t, s.Client.Create(t.Context(), heartbeat))
	beat := func() error {
		heartbeat.Data = map[string]string{
			"last.seen": time.Now().Format(time.RFC3339Nano),
			"inventory": strings.Repeat("x", 200_000),
		}
		return s.Client.Update(t.Context(), heartbeat)
	}
	sample := s.Command(t, s.Kubeconfig, "top", "--sample", "1d", "--resource", "configmaps", "-n", workspace, "-o",
		"rules").Start()
	cluster.Eventually(t, waitLimit, func() error {
		require.NoError(t, beat())
		if !regexp.MustCompile(`: \d\d+ writes`).MatchString(sample.ErrOut.String()) {
			return errors.New(sample.Printed())
		}
		return nil
	})
	rules := sample.Interrupt().Expect(0, "Installed already. - group: example.com", "- data.last.seen").Out.String()

	s.upgradeWith(t, installed, rules)
	s.upgradeWith(t, strings.Replace(rules, "mode: observe", "mode: enforce", 1))
	awaitAbsorbed(t, heartbeat, beat)
	wantText(t, s.status(t), "No problem found.")
}
