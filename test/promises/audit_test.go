package promises

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
)

// finalAudit stops the guard, which writes out its sums, and returns the audit.
func (s scene) finalAudit(t *testing.T) []audit.Record {
	t.Helper()
	require.NoError(t, s.guard.Signal(syscall.SIGTERM))
	require.NoError(t, s.guard.Wait())
	records, err := cluster.Audit[audit.Record](s.guard)
	require.NoError(t, err)
	return records
}

func TestTheAuditHasEveryRejectionAndSumsWhatWasAbsorbed(t *testing.T) {
	t.Parallel()
	s := newScene(t, spare)
	s.eachVerb(t, func(t *testing.T, w *writer) {
		d := w.spentDeployment(w.spentBundle("audited"))
		require.NoError(t, w.writeStatus(d, w.resampled(d)))
	})

	var got, want []string
	for _, r := range s.finalAudit(t) {
		got = append(got,
			fmt.Sprint(r.Action, " ", r.Rule, " ", r.Class, " ", r.Kind, " ", r.Name, " ", r.Cluster, " x", r.Count))
		if r.Writer != fixture.ControllerUser || r.GitRepo != s.namespace+"/"+fixture.Repo || len(r.Paths) == 0 ||
			r.Fingerprint == r.OldFingerprint {
			t.Errorf("got %+v", r)
		}
	}
	for _, format := range []string{"reject churn-budget progress Bundle audited-%s  x1", "absorb sample-budget " +
		"resample BundleDeployment audited-%s " + s.namespace + "/east x2"} {
		for _, v := range []verb{update, mergePatch, apply} {
			want = append(want, fmt.Sprintf(format, v))
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
}

func TestNoOutputHoldsASecret(t *testing.T) {
	t.Parallel()
	const secret = "hunter2"
	apiAudit := writeFile(t, "api-audit.log", "")
	c := cluster.New(
		t,
		cluster.Options{
			APIServerFlags: []string{
				"--audit-log-path=" + apiAudit,
				"--audit-policy-file=" + writeFile(t, "policy.yaml",
					`{"apiVersion":"audit.k8s.io/v1","kind":"Policy","rules":[{"level":"Metadata",`+
						`"resources":[{"group":"fleet.cattle.io"}]}]}`),
			},
		},
	)
	s := newSceneIn(t, c, cluster.GuardOptions{Config: spare})

	outputs := map[string]string{}
	s.eachVerb(t, func(t *testing.T, w *writer) {
		b := w.spentBundle("private")
		d := w.spentDeployment(b)
		large := oversized(b)
		large.Annotations = map[string]string{"objectset.rio.cattle.io/applied": secret}
		large.Spec.Resources[0].Content = secret
		large.Spec.Helm = &fixture.Helm{
			Values: &runtime.RawExtension{Raw: []byte(`{"` + secret + `":"` + secret + `"}`)},
		}
		talkative := b.DeepCopy()
		talkative.Status.Conditions[0].Message = secret
		outputs["refusals"] += fmt.Sprintln(w.write(b, large), w.writeStatus(b, talkative))

		drift := fixture.Drift(60)[50:]
		drift[0].Patch = secret
		require.NoError(t, w.writeStatus(d, d.DeepCopy().Report(drift, nil)))
	})
	metrics, err := s.guard.Metrics(t.Context())
	require.NoError(t, err)
	outputs["metrics"], outputs["audit"], outputs["log"] = fmt.Sprint(metrics), fmt.Sprint(s.finalAudit(t)),
		s.guard.Log()
	cluster.Eventually(t, waitLimit, func() error {
		text, err := os.ReadFile(apiAudit)
		outputs["annotations"] = string(text)
		if strings.Count(string(text), `/action":"absorb"`) < 3 {
			return fmt.Errorf("the API server's audit log lacks annotations: %w", err)
		}
		return nil
	})

	for name, mark := range map[string]string{
		"refusals": "Largest files", "metrics": "private-apply", "audit": "spec.helm.values", "log": "serving",
		"annotations": `/rule":"size-limit"`,
	} {
		if !strings.Contains(outputs[name], mark) || strings.Contains(outputs[name], secret) {
			t.Errorf("%s should hold %q and not the secret:\n%.3000s", name, mark, outputs[name])
		}
	}
}
