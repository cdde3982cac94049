package install_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/test/cluster"
)

var operated = []string{
	"replicas=2",
	"access.pausers[0].kind=Group",
	"access.pausers[0].name=on-call",
	"access.readers[0].kind=User",
	"access.readers[0].name=reader",
}

func TestOperatingTheGuard(t *testing.T) {
	runSteps(t, newSite(t, 1, cluster.Options{EtcdFlags: []string{fmt.Sprint("--quota-backend-bytes=", etcdQuota)}}),
		step{"StormIsStoppedAndShown", stormIsStoppedAndShown},
		step{"RightsAreNoWiderThanNeeded", rightsAreNoWiderThanNeeded},
		step{"PauseOutlastsUpgradeAndRestart", pauseOutlastsUpgradeAndRestart},
		step{"PauseEndsByItself", pauseEndsByItself},
		step{"MalformedPauseStillPauses", malformedPauseStillPauses},
		step{"OffSwitchOnFullEtcd", offSwitchOnFullEtcd},
	)
}

// The same storm runs first before any pod has started, which also gives Prometheus calls that failed open.
func stormIsStoppedAndShown(t *testing.T, s *site) {
	s.helm(t, operated...)
	unguarded := s.storm(t)
	s.startPods(t, 2)
	s.waitForMode(t, "enforce")
	prometheus := s.startPrometheus(t)

	guarded := s.storm(t)
	t.Logf("etcd took %d bytes without the guard, and %d with it", unguarded, guarded)
	if guarded*5 > unguarded {
		t.Error("the guard saved less than four fifths")
	}
	s.pauseAndResume(t) // For the panel of what could have been avoided.
	prometheus.checkDashboard(t)
	prometheus.checkAlerts(t)
	prometheus.Kill()
}

func rightsAreNoWiderThanNeeded(t *testing.T, s *site) {
	const guard, hooks = "system:serviceaccount:" + namespace + ":" + name, "admissionregistration.k8s.io"
	for _, c := range []struct {
		user, verb, group, resource, name string
		want                              bool
	}{
		{guard, "update", "", "secrets", "bundleguard-ca", true},
		{guard, "create", "", "secrets", "", false},
		{guard, "list", "", "secrets", "", false},
		{guard, "get", "", "secrets", "sh.helm.release.v1.bundleguard.v1", false},
		{guard, "delete", "", "configmaps", "bundleguard-pause", false},
		{guard, "patch", hooks, "mutatingwebhookconfigurations", "rancher.cattle.io", false},
		{guard, "create", hooks, "validatingwebhookconfigurations", name, false},
		{guard, "update", "fleet.cattle.io", "bundles", "", false},
		{guard, "patch", "fleet.cattle.io", "bundledeployments/status", "", true},
		{guard, "patch", "fleet.cattle.io", "bundledeployments", "", false},
		{guard, "patch", "fleet.cattle.io", "bundles/status", "", false},
		{guard, "get", "fleet.cattle.io", "gitrepos", "", false},
		{guard, "patch", "", "configmaps", "bundleguard-behind", true},
		{guard, "patch", "", "configmaps", "bundleguard", false},
		{guard, "patch", "", "configmaps", "bundleguard-pause", false},
		{guard, "create", "", "configmaps", "", false},
		{guard, "create", "", "serviceaccounts/token", name, false},
		{guard, "list", "", "events", "", false},
		{"reader", "create", "", "pods/portforward", "", true},
		{"reader", "create", "", "pods/exec", "", false},
		{"reader", "get", "", "secrets", "bundleguard-ca", false},
		{"reader", "patch", "", "configmaps", "bundleguard-pause", false},
	} {
		resource, subresource, _ := strings.Cut(c.resource, "/")
		review := &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{
				User: c.user,
				ResourceAttributes: &authorizationv1.ResourceAttributes{
					Namespace: namespace, Verb: c.verb, Group: c.group, Resource: resource, Subresource: subresource,
					Name: c.name,
				},
			},
		}
		require.NoError(t, s.Client.Create(t.Context(), review))
		if review.Status.Allowed != c.want {
			t.Errorf("%s may %s %s %q: %v, want %v", c.user, c.verb, c.resource, c.name, review.Status.Allowed, c.want)
		}
	}
}

// as runs a command as a user who has only what the chart's roles give.
func (s *site) as(t *testing.T, user, group string, args ...string) (string, error) {
	t.Helper()
	config, err := s.UnprivilegedConfig(user, group)
	require.NoError(t, err)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, cluster.WriteKubeconfig(kubeconfig, config, "default"))
	return s.run(t, kubeconfig, s.image.entrypoint(), args...)
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("want %q in:\n%s", part, got)
		}
	}
}

func pauseOutlastsUpgradeAndRestart(t *testing.T, s *site) {
	printed, _ := s.as(t, "reader", "others", "pause", "--for", "30m")
	wantText(t, printed, "you may not pause the guard", "bundleguard-pauser")
	printed, _ = s.as(t, "admin", "system:masters", "pause", "--for", "30m", "-n", "nowhere")
	wantText(t, printed, "there is no such namespace")
	wantText(t, s.bundleguard(t, "pause", "--for", "30m", "-n", "default"), `warning: no guard is running in "default"`)

	printed, err := s.as(t, "someone", "on-call", "pause", "--for", "30m")
	require.NoError(t, err)
	if !strings.HasPrefix(printed, "Paused until ") || strings.Contains(printed, "warning") {
		t.Errorf("pause printed %q", printed)
	}
	s.waitForMode(t, "observe")

	s.helm(t, operated...)
	s.killPods(t, s.running()[0])
	if fresh := s.startPods(t, 1)[0]; fresh.metrics(t).Sum("bundleguard_paused") != 1 {
		t.Error("a new replica was ready before it knew of the pause")
	}

	for _, want := range []string{"Resumed.\n", "There was no pause to end.\n"} {
		if printed, err := s.as(t, "someone", "on-call", "resume"); err != nil || printed != want {
			t.Errorf("resume printed %q (%v), want %q", printed, err, want)
		}
	}
	s.waitForMode(t, "enforce")

	// Three processes saw this pause. The first two records are of an earlier step.
	s.waitForAudit(t, "--action=pause", func(r audit.Record) string { return r.Action.String() + " " + r.Writer },
		"pause admin", "resume admin", "pause someone", "resume someone")
}

func pauseEndsByItself(t *testing.T, s *site) {
	s.bundleguard(t, "pause", "--force")
	s.waitForMode(t, "observe")
	s.bundleguard(t, "pause", "--for", "2s")
	s.waitForMode(t, "enforce")

	var configMap corev1.ConfigMap
	s.get(t, namespace, "bundleguard-pause", &configMap)
	if until, err := time.Parse(time.RFC3339, configMap.Data["until"]); err != nil || time.Now().Before(until) {
		t.Errorf("the guard enforces, and the pause is until %q (%v)", configMap.Data["until"], err)
	}
	s.bundleguard(t, "resume")
}

func malformedPauseStillPauses(t *testing.T, s *site) {
	s.tool(t, "kubectl", "-n", namespace, "create", "configmap", "bundleguard-pause", "--from-literal=until=tomorrow")
	s.waitForMode(t, "observe")
	for _, p := range s.running() {
		cluster.Eventually(t, waitLimit, func() error {
			if want := `is \"tomorrow\", not \"forever\" or a time`; !strings.Contains(p.Log(), want) {
				return fmt.Errorf("the log does not say %s", want)
			}
			return nil
		})
	}
}
