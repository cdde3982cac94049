package install_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/tools"
)

// The commits from which an upgrade must work, and to which a rollback must. The first release does not defer.
const (
	firstRelease  = "f703f3e0250eb56366fdc98b28a08bafa1c37426"
	latestRelease = "eddce9dd2132bb5bb16da44f390c4f6b8306b4b4"
)

type release struct{ chart, binary string }

func buildRelease(t *testing.T, commit string) release {
	t.Helper()
	root, err := tools.ModuleRoot()
	require.NoError(t, err)
	dir, source := t.TempDir(), t.TempDir()
	archive, binary := filepath.Join(dir, "source.tar"), filepath.Join(dir, "bundleguard")
	if printed, err := exec.Command("git", "-C", root, "archive", "-o", archive, commit).CombinedOutput(); err != nil {
		t.Fatalf("this test builds an earlier release from the repository's history, "+
			"and cannot find the commit %s there. "+
			"Run it in a git clone, after `git fetch --unshallow` if that is shallow: %v\n%s", commit, err, printed)
	}
	for _, cmd := range []*exec.Cmd{
		exec.Command("tar", "-xf", archive, "-C", source),
		exec.Command("go", "-C", source, "build", "-buildvcs=false", "-ldflags=-w", "-o", binary, "./cmd/bundleguard"),
	} {
		printed, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s: %s", cmd, printed)
	}
	return release{filepath.Join(source, "charts", "bundleguard"), binary}
}

// No deadline passes during the test, and no budget refills, so only what it does can wake Fleet.
var neverDue = []string{"budget.maxDelay=15m", "budget.bytesPerSecond=256"}

func TestUpgradeFromTheFirstReleaseAndRollback(t *testing.T) {
	s := newSite(t, 4, cluster.Options{})
	old, current := buildRelease(t, firstRelease), s.image.entrypoint()
	const volume = "audit.persistence.enabled=true"
	var ca map[string][]byte
	sameCA := func(t *testing.T) {
		t.Helper()
		require.Equal(t, ca, s.caSecret(t).Data)
		s.waitForTrust(t, ca["ca.crt"])
	}
	refused := func(t *testing.T, binary string, args ...string) []string {
		t.Helper()
		return describeAll(s.audit(t, binary, append(args, "--rule=size-limit")...),
			func(r audit.Record) string { return r.Name })
	}
	replacePods := func(t *testing.T, binary, mode string) {
		t.Helper()
		s.binary = binary
		s.rollOut(t)
		s.waitForMode(t, mode)
	}
	rollBack := func(t *testing.T, mode string) {
		t.Helper()
		s.tool(t, "helm", "rollback", name, "-n", namespace)
		replacePods(t, old.binary, mode)
	}

	runSteps(t, s,
		step{"TheFirstReleaseRuns", func(t *testing.T, s *site) {
			s.binary = old.binary
			s.helmChart(t, old.chart, volume)
			s.startPods(t, 1)
			s.waitForMode(t, "enforce")
			ca = s.caSecret(t).Data
			s.refuse(t, "before")
		}},
		step{"UpgradeCarriesTheCAAndTheAuditFileOver", func(t *testing.T, s *site) {
			s.underSteadyWrites(t, func() {
				s.helm(t, append(neverDue, volume)...)
				replacePods(t, current, "enforce")
			})
			sameCA(t)
			s.refuse(t, "after")
			for _, binary := range []string{current, old.binary} {
				require.Equal(t, []string{"before", "after"}, refused(t, binary, s.urls()))
			}
		}},
		step{"RollbackAfterAPauseLosesNothing", func(t *testing.T, s *site) {
			r := s.startRollout(t)
			s.underSteadyWrites(t, func() {
				r.fallBehind(t)
				s.bundleguard(t, "pause", "--for", "15m")
				s.waitForMetric(t, 0, "bundleguard_behind_objects")
				rollBack(t, "observe")
				s.bundleguard(t, "resume")
				s.waitForMode(t, "enforce")
			})
			r.waitForTruth(t)
			sameCA(t)

			// The first release reads every line that this one wrote.
			file := filepath.Join(s.Dir, "bundleguard-audit", "audit.jsonl")
			text, err := os.ReadFile(file)
			require.NoError(t, err)
			wantText(t, string(text), `"action":"defer"`, `"action":"pause"`)
			require.GreaterOrEqual(t, len(s.audit(t, old.binary, "--action=all", file)),
				strings.Count(string(text), "\n"))
			require.Equal(t, []string{"before", "after"}, refused(t, old.binary, s.urls()))
		}},
		step{"RollingUpgradeCountsNothingTwice", func(t *testing.T, s *site) {
			_, newTag, _ := strings.Cut(s.image.tags[0], ":")
			s.helmChart(t, old.chart, "image.tag="+newTag)
			previous := s.running()
			s.withoutGap(t, func() {
				// The new binary under the old hooks, which send it each write twice.
				s.binary = current
				s.startPods(t, 1)
				s.stopPods(t, previous...)
				require.Equal(t, 2*countedWrites, s.countWrites(t))

				// Both binaries under the new hooks. The old one counts a status write only in /validate, and so not at
				// all.
				s.binary = old.binary
				s.startPods(t, 1)
				s.helm(t, neverDue...)
				require.LessOrEqual(t, s.countWrites(t), 2*countedWrites)
				replacePods(t, current, "enforce")
				require.Equal(t, 2*countedWrites, s.countWrites(t))
			})
			sameCA(t)
		}},
		step{"RollbackWithNoPauseLeavesACountBehindUntilTheNextGuard", func(t *testing.T, s *site) {
			r := s.startRollout(t)
			s.underSteadyWrites(t, func() {
				r.fallBehind(t)
				s.waitForRecord(t, r)
				rollBack(t, "enforce")
				// Helm took the right to wake away before it stopped the pod. The docs ask for a pause for that reason.
				require.Error(t, r.behind(t))
				s.helm(t, neverDue...)
				replacePods(t, current, "enforce")
			})
			r.waitForTruth(t)
		}},
	)
}

func TestWhatTheLatestReleaseStoredOutlastsAnUpgradeAndARollback(t *testing.T) {
	s := newSite(t, 7, cluster.Options{})
	old, current := buildRelease(t, latestRelease), s.image.entrypoint()
	// crashInto kills the pod while a count is behind, so that only the ConfigMaps can tell the next one.
	crashInto := func(t *testing.T, binary, chart, refusal string) {
		s.refuse(t, refusal)
		cluster.Eventually(t, waitLimit, func() error {
			var kept corev1.ConfigMap
			key := client.ObjectKey{Namespace: namespace, Name: audit.ConfigMapName}
			if err := s.Client.Get(t.Context(), key, &kept); err != nil {
				return err
			}
			unpacked, err := gzip.NewReader(bytes.NewReader(kept.BinaryData["audit.jsonl.gz"]))
			if err != nil {
				return err
			}
			text, err := io.ReadAll(unpacked)
			if !bytes.Contains(text, []byte(`"name":"`+refusal+`"`)) {
				return errors.Join(errors.New("the refusal is not stored yet"), err)
			}
			return nil
		})
		r := s.startRollout(t)
		r.fallBehind(t)
		s.waitForRecord(t, r)
		s.killPods(t, s.running()...)
		s.binary = binary
		s.helmChart(t, chart, neverDue...)
		s.startPods(t, 1)
		r.waitForTruth(t)
	}
	runSteps(t, s,
		step{"Upgrade", func(t *testing.T, s *site) {
			s.binary = old.binary
			s.helmChart(t, old.chart, neverDue...)
			s.startPods(t, 1)
			s.waitForMode(t, "enforce")
			crashInto(t, current, "../../charts/bundleguard", "before")
			s.waitForMode(t, "enforce")
		}},
		step{"Rollback", func(t *testing.T, s *site) {
			crashInto(t, old.binary, old.chart, "after")
			for _, binary := range []string{current, old.binary} {
				wantText(
					t,
					fmt.Sprint(
						describeAll(s.audit(t, binary, s.urls()), func(r audit.Record) string { return r.Name }),
					),
					"before",
				)
			}
		}},
	)
}

const countedWrites = 5

// countWrites changes a BundleDeployment and its status that many times each, and returns how many of those the pods
// counted.
func (s *site) countWrites(t *testing.T) int {
	t.Helper()
	counted := func() (sum int) {
		for _, p := range s.running() {
			sum += int(p.metrics(t).Sum("bundleguard_writes_total", "kind=BundleDeployment", "class=change"))
		}
		return sum
	}
	d := fixture.NewBundleDeployment(s.newBundle(t, 0), workspace, "edge")
	require.NoError(t, s.Client.Create(t.Context(), d))
	before := counted()
	for i := range countedWrites {
		d.Labels["edition"] = strconv.Itoa(i)
		require.NoError(t, s.Client.Update(t.Context(), d))
		d.Status.Release = fmt.Sprint("apps/app:", i)
		require.NoError(t, s.Client.Status().Update(t.Context(), d))
	}
	return counted() - before
}
