package promises

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	auditcmd "github.com/bundleguard/bundleguard/internal/cmd/audit"
	"github.com/bundleguard/bundleguard/internal/cmd/top"
	"github.com/bundleguard/bundleguard/internal/pause"
	"github.com/bundleguard/bundleguard/internal/printers"
	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/command"
	"github.com/bundleguard/bundleguard/test/fixture"
)

// mixedWrites sends noise, identical writes, progress beyond the budget, and an oversized Bundle, the last two with
// retries. It returns the bytes of Bundles that etcd stored.
func (s scene) mixedWrites(t *testing.T) int64 {
	w := s.writer(t, update)
	before, err := shared.Etcd(t.Context())
	require.NoError(t, err)
	b := w.newBundle("mixed")
	deployment := fixture.NewBundleDeployment(b, w.namespace, "west")
	require.NoError(t, w.create(deployment))
	for i := range 20 {
		next := b.DeepCopy()
		fixture.Touch(next.Status.Conditions, time.Unix(int64(1e9+i), 0))
		require.NoError(t, w.writeStatus(b, next))
		require.NoError(t, w.writeStatus(b, b.DeepCopy()))
	}
	for round := range 5 {
		for i := range 20 {
			require.NoError(t, w.writeStatus(b, b.DeepCopy().Progress(2+10*round+i/2, 100)))
		}
		// A change of state passes at once, and supersedes the deferred status.
		require.NoError(t, w.writeStatus(b, b.DeepCopy().Progress(100, 100)))
	}
	resources := oversized(b).Spec.Resources
	for range 5 {
		b.Spec.Resources = resources
		_ = shared.Client.Update(t.Context(), b) // Only enforce mode refuses it, as the caller checks.
	}
	after, err := shared.Etcd(t.Context())
	require.NoError(t, err)
	stored, err := shared.EtcdHistory(t.Context(), before, after)
	require.NoError(t, err)
	return stored["bundles"].Bytes
}

func (s scene) run(t *testing.T, line string) *command.Run {
	t.Helper()
	binary, err := shared.Binary()
	require.NoError(t, err)
	arguments := append(strings.Fields(line), "--url", s.guard.AdminURL(), "--kubeconfig", shared.Kubeconfig)
	return command.New(t, nil, binary, arguments...).Wait()
}

// The test is not parallel, since it reads etcd's own counters.
func TestEveryCommandAndMetricGivesTheSavingThatEtcdCounts(t *testing.T) {
	const settings = deferring + "  flaps: 0\n"
	unguarded := newScene(t, settings+"mode: observe\n").mixedWrites(t)
	s := newScene(t, settings)
	saving := unguarded - s.mixedWrites(t)
	run := func(line string) *command.Run { return s.run(t, line) }

	avoided := int64(s.guard.Sum(t, "bundleguard_avoided_bytes_total"))
	t.Logf("etcd stored %d bytes less, and the guard says %d", saving, avoided)
	require.InEpsilon(t, saving, avoided, 0.02)
	require.EqualValues(t, 5, s.guard.Sum(t, "bundleguard_rejections_total"))

	for _, line := range []string{"top", "top --since 1h"} {
		ranking := command.Decode[top.Ranking](run(line + " --group-by kind -o json"))
		require.Equal(t, avoided, ranking.AvoidedBytes, line)
		require.Equal(t, avoided, ranking.Groups[0].AvoidedBytes, line)
		run(line).Expect(0, "The guard avoided "+printers.Bytes(avoided))
	}
	var audited int64
	for _, group := range command.Decode[auditcmd.Summary](run("audit --action all --group-by action -o json")).Groups {
		if group.Outcome == auditcmd.Avoided {
			audited += group.Bytes
		}
	}
	require.Equal(t, avoided, audited)
	for _, line := range []string{"report -o -", "report --since 1h -o -"} {
		require.Regexp(t, "<dt>Avoided</dt><dd[^>]*>"+printers.Bytes(avoided), run(line).Out.String(), line)
	}
	run("status --interval 0").Expect(1, printers.Bytes(avoided)+" avoided")
}

func TestAdviceAndTheHeadlineFollowThePresentConfig(t *testing.T) {
	t.Parallel()
	s := newScene(t, deferring)
	w := s.writer(t, update)
	b := w.newBundle("relabelled")
	require.NoError(t, w.writeStatus(b, b.DeepCopy().Progress(100, 100)))
	require.NoError(t, w.writeStatus(b, touched(b)))
	job := shared.As(t, fixture.GitJobUser(s.namespace, fixture.Repo))
	for _, commit := range []string{"a", "b", "c", "d"} {
		b.Labels[fixture.CommitLabel] = strings.Repeat(commit, 40)
		require.NoError(t, job.Update(t.Context(), b))
	}
	s.run(t, "top").Expect(0, "Each commit stores about", "--set noop.commits=absorb")

	require.NoError(t, s.guard.SetConfig("mode: observe\nnoop: {commits: absorb}"))
	s.awaitMetric(t, 1, "bundleguard_mode", "mode=observe")
	require.NoError(t, w.writeStatus(b, touched(b)))
	avoided := printers.Bytes(int64(s.guard.Sum(t, "bundleguard_avoided_bytes_total")))
	headline, _, _ := strings.Cut(s.run(t, "top").Out.String(), "NAMESPACE")
	require.Contains(t, strings.Join(strings.Fields(headline), " "), "The guard avoided "+avoided)
	advice := regexp.MustCompile(".{0,80}(Each commit stores|noop.commits=absorb|commits: " +
		"absorb.{0,8} would|\\{commits: absorb).{0,80}")
	for _, line := range []string{"top", "top bundle/" + b.Name, "top --since 1h", "top -o rules", "report -o -"} {
		printed := strings.Join(strings.Fields(s.run(t, line).Expect(0).Out.String()), " ")
		require.Empty(t, advice.FindString(printed), line)
	}
}

func TestAPauseIsCountedApartFromEveryMode(t *testing.T) {
	t.Parallel()
	s := newScene(t, deferring)
	w := s.writer(t, update)
	b := w.newBundle("paused")
	pausing := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.guard.Namespace, Name: pause.ConfigMapName}}
	require.NoError(t, shared.Client.Create(t.Context(), pausing))
	s.awaitMetric(t, 1, "bundleguard_paused")
	require.NoError(t, w.writeStatus(b, touched(b)))

	status := s.run(t, "status --interval 0 --probe-namespace "+s.namespace).Expect(1, "while paused",
		"paused, and afterwards enforce")
	require.NotContains(t, status.Out.String(), "observe")
	s.run(t, "top --since 1h").Expect(0, "In enforce mode", "While paused")
}

func TestTheAuditAndTheHistorySayWhatAKillOrDamageCost(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fault          func(*testing.T, scene)
		audit, history string
	}{
		"kill": {
			func(t *testing.T, s scene) { require.NoError(t, s.guard.Restart(t.Context())) },
			"ended abruptly", "ended abruptly",
		},
		"deletion": {
			func(t *testing.T, s scene) {
				all := client.InNamespace(s.guard.Namespace)
				require.NoError(t, shared.Client.DeleteAllOf(t.Context(), &corev1.ConfigMap{}, all))
			},
			"bundleguard-audit was found damaged or deleted", "bundleguard-history was found damaged or deleted",
		},
		"truncation": {
			func(t *testing.T, s scene) {
				for name, key := range map[string]string{"audit": "audit.jsonl.gz", "history": "history.json.gz"} {
					patch := []byte(`{"binaryData":{"` + key + `":"H4sIAAAAAAAA"}}`)
					_, err := shared.Clientset.CoreV1().ConfigMaps(s.guard.Namespace).
						Patch(t.Context(), "bundleguard-"+name, types.MergePatchType, patch, metav1.PatchOptions{})
					require.NoError(t, err)
				}
			},
			"set aside under the key audit.jsonl.gz.damaged", "set aside under the key history.json.gz.damaged",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, deferring)
			w := s.writer(t, update)
			require.Error(t, shared.Client.Update(t.Context(), oversized(w.newBundle("refused"))))
			require.NotContains(t, s.run(t, "audit").Expect(0, "size-limit").Out.String(), "PARTIAL")

			c.fault(t, s)
			for line, want := range map[string]string{"audit": c.audit, "status --interval 0": c.history} {
				cluster.Eventually(t, waitLimit, func() error {
					printed := strings.Join(strings.Fields(s.run(t, line).Out.String()), " ")
					if !strings.Contains(printed, want) || !strings.Contains(strings.ToLower(printed), "partial:") {
						return fmt.Errorf("no %q, or not partial: %s", want, printed)
					}
					return nil
				})
			}
		})
	}
}
