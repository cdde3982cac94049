package promises

import (
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
)

func TestWarnAndObserveStoreEverythingAndRecordWhatTheyWouldDo(t *testing.T) {
	t.Parallel()
	for mode, told := range map[string]int{"warn": 3, "observe": 0} {
		s := newScene(t, spare+"mode: "+mode)
		s.eachVerb(t, func(t *testing.T, w *writer) {
			b := w.newBundle("watched")
			for range 2 {
				lands(w, "progress", w.writeStatus, b, func(b *fixture.Bundle) { b.Status = advanced(b).Status })
			}
			lands(w, "noise", w.writeStatus, b, func(b *fixture.Bundle) { b.Status = touched(b).Status })
			lands(w, "growth", w.write, b, func(b *fixture.Bundle) { b.Spec = oversized(b).Spec })
			if got := w.warnings.Take(); len(got) != told ||
				strings.Count(strings.Join(got, ""), "bundleguard: would ") != told {
				t.Errorf("in %s mode the writer was told %q", mode, got)
			}
		})
		s.awaitMetric(t, 0, "bundleguard_avoided_bytes_total")
		actions := map[string]int{}
		for _, record := range s.finalAudit(t) {
			actions[record.Action.String()]++
		}
		if len(actions) != 3 || actions["set_mode"] != 1 || actions["would_reject"] != 6 ||
			actions["would_absorb"] != 3 {
			t.Errorf("in %s mode the audit has %v", mode, actions)
		}
	}
}

func TestNoopsAreRefusedOnRequest(t *testing.T) {
	t.Parallel()
	newScene(t, strict).eachVerb(t, func(t *testing.T, w *writer) {
		b := w.newBundle("needless")
		for what, err := range map[string]error{
			"identical": w.writeStatus(b, b.DeepCopy()), "noise": w.writeStatus(b, touched(b)),
			"a person's re-apply": w.as("ops").write(b, b.DeepCopy()),
		} {
			if !apierrors.IsTooManyRequests(err) || !strings.Contains(err.Error(), "changes nothing") {
				t.Errorf("%s: %v", what, err)
			}
		}
	})
}

func TestExemptWritesPassWithBudgetSpent(t *testing.T) {
	t.Parallel()
	newScene(t, spare+"exempt: {users: [ops], groups: [oncall], selectors: [guard=off]}").eachVerb(
		t,
		func(_ *testing.T, w *writer) {
			b := w.spentBundle("exempt")
			advance := func(b *fixture.Bundle) { b.Status = advanced(b).Status }
			lands(w, "by user", w.as("ops").writeStatus, b, advance)
			lands(w, "by group", w.as("someone", "oncall").writeStatus, b, advance)
			lands(w, "the label", w.write, b, func(b *fixture.Bundle) { b.Labels["guard"] = "off" })
			lands(w, "by label", w.writeStatus, b, advance)
		},
	)
}

func TestAChangedConfigTakesEffectAndABadOneDoesNot(t *testing.T) {
	t.Parallel()
	s := newScene(t, spare)
	s.eachVerb(t, func(t *testing.T, w *writer) {
		b := w.spentBundle("reloaded")
		require.NoError(t, s.guard.SetConfig("mode: observe\nsize: {limt: 1Mi}"))
		s.awaitMetric(t, 1, "bundleguard_config_stale")
		if err := w.writeStatus(b, advanced(b)); !apierrors.IsTooManyRequests(err) {
			t.Errorf("with a bad config: %v", err)
		}

		require.NoError(t, s.guard.SetConfig(spare+"namespaces: {"+s.namespace+": {mode: observe}}"))
		s.awaitMetric(t, 0, "bundleguard_config_stale")
		lands(w, "progress in a namespace that is only observed", w.writeStatus, b,
			func(b *fixture.Bundle) { b.Status = advanced(b).Status })

		require.NoError(t, s.guard.SetConfig("size: {limit: 70Ki, warn: 60Ki}"))
		s.awaitMetric(t, 70<<10, "bundleguard_size_limit_bytes")
		require.NoError(t, s.guard.SetConfig(spare))
		s.awaitMetric(t, 100<<10, "bundleguard_size_limit_bytes")
	})
	if log := s.guard.Log(); !strings.Contains(log, `unknown key \"size.limt\"`) {
		t.Errorf("the log does not name the key:\n%s", log)
	}
}

func TestABadStartNamesTheCauseAndExitsWith2(t *testing.T) {
	t.Parallel()
	binary, err := shared.Binary()
	require.NoError(t, err)
	certs := t.TempDir()
	require.NoError(t, shared.CA.WriteCertDir(certs))
	for flag, want := range map[string]string{
		"--config=" + writeFile(t, "config.yaml",
			"noop: {action: drop}"): `line 1: noop.action: "drop" is not one of [absorb reject]`,

		"--config=" + certs + "/missing.yaml": "cannot read the config",
		"--audit-file=" + certs:               "cannot open the audit file",
		"--admin-listen=0.0.0.0:0":            "--admin-listen: 0.0.0.0:0 is not a loopback address",
		"--listen=nonsense":                   "--listen: ",
		"--replicas=0":                        "--replicas is 0",
	} {
		output, err := exec.CommandContext(t.Context(), binary, "serve", "--cert-dir", certs,
			"--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0", flag).CombinedOutput()
		exit, ok := errors.AsType[*exec.ExitError](
			err,
		)
		if !ok || exit.ExitCode() != 2 ||
			!strings.Contains(string(output), want) {
			t.Errorf("%s: %v: %s", flag, err, output)
		}
	}
}

func TestOtherKindsAreCountedAndNeverTouched(t *testing.T) {
	t.Parallel()
	s := newSceneIn(t, shared, cluster.GuardOptions{
		Config: "size: {limit: 70Ki, warn: 60Ki}\nnoop: {action: reject}",
		Hooks:  cluster.HookOptions{AlsoValidate: []string{"gitrepos"}},
	})
	repo := &unstructured.Unstructured{}
	repo.SetGroupVersionKind(fixture.GVK("GitRepo"))
	repo.SetNamespace(s.namespace)
	repo.SetName("apps")
	require.NoError(t,
		unstructured.SetNestedField(repo.Object, "https://git.example/"+strings.Repeat("a", 100_000), "spec", "repo"))
	require.NoError(t, shared.Client.Create(t.Context(), repo))
	require.NoError(t, shared.Client.Update(t.Context(), repo))
	s.awaitMetric(t, 1, "bundleguard_writes_total", "kind=GitRepo", "class=change", "action=pass")
	s.awaitMetric(t, 1, "bundleguard_writes_total", "kind=GitRepo", "class=identical", "action=pass")
}
