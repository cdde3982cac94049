package install_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/test/cluster"
)

func TestLifeOfAnInstall(t *testing.T) {
	runSteps(t, newSite(t, 0, cluster.Options{NoCRDs: true}),
		step{"InstallsBeforeFleetsCRDs", installsBeforeFleetsCRDs},
		step{"DefersAndWakesOnAFleetWithNoHelmOp", defersAndWakesOnAFleetWithNoHelmOp},
		step{"SizeRefusalIsToldAndKept", sizeRefusalIsToldAndKept},
		step{"UpgradeLeavesNoGap", upgradeLeavesNoGap},
		step{"ConfigReachesRunningPod", configReachesRunningPod},
		step{"WipedCABundleIsRepaired", wipedCABundleIsRepaired},
		step{"HookThatPointsElsewhereIsNoticed", hookThatPointsElsewhereIsNoticed},
		step{"TokenChangesOnlyTheCABundle", tokenChangesOnlyTheCABundle},
		step{"KilledGuardFailsNoWrite", killedGuardFailsNoWrite},
		step{"TwoReplicasAgreeOnOneCA", twoReplicasAgreeOnOneCA},
		step{"PauseDoesNotOutliveTheInstall", pauseDoesNotOutliveTheInstall},
		step{"CARotationFailsNoCall", caRotationFailsNoCall},
		step{"UninstallInMidRolloutLeavesCountsRight", uninstallInMidRolloutLeavesCountsRight},
		step{"UninstallLeavesNoHook", uninstallLeavesNoHook},
	)
}

func (s *site) caSecret(t *testing.T) *corev1.Secret {
	t.Helper()
	secret := &corev1.Secret{}
	s.get(t, namespace, "bundleguard-ca", secret)
	return secret
}

func installsBeforeFleetsCRDs(t *testing.T, s *site) {
	s.helm(t, "budget.maxDelay=10s", "size.exceptions[0].name=allowed", "size.exceptions[0].reason=being split",
		"size.exceptions[0].until="+time.Now().AddDate(0, 0, 3).Format(time.DateOnly), "size.warn=1500Ki")
	s.startPods(t, 1)
	require.NoError(t, s.InstallCRDs(t.Context()))
	s.waitForMode(t, "enforce")

	// The namespace would have refused the pod, had it not met the standard.
	lax := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "lax"},
		Spec:       s.deployment(t).Spec.Template.Spec,
	}
	lax.Spec.Containers[0].SecurityContext = nil
	err := s.Client.Create(t.Context(), lax)
	if err == nil || !strings.Contains(err.Error(), `violates PodSecurity "restricted`) {
		t.Errorf("a pod without a security context got %v", err)
	}
}

func upgradeLeavesNoGap(t *testing.T, s *site) {
	ca := s.caSecret(t).Data["ca.crt"]
	s.withoutGap(t, func() {
		s.helm(t, "ports.webhook=10250", "webhook.timeoutSeconds=9")
		s.rollOut(t)
	})
	s.waitForTrust(t, ca)
}

func configReachesRunningPod(t *testing.T, s *site) {
	for _, mode := range []string{"warn", "enforce"} {
		before := s.deployment(t).Spec.Template
		s.helm(t, "ports.webhook=10250", "mode="+mode)
		if !equality.Semantic.DeepEqual(before, s.deployment(t).Spec.Template) {
			t.Fatal("a change of config would restart the pods")
		}
		s.mount(t, s.running()[0])
		s.waitForMode(t, mode)
	}
}

func wipedCABundleIsRepaired(t *testing.T, s *site) {
	ca, meta := s.caSecret(t).Data["ca.crt"], metav1.ObjectMeta{Name: name}
	for _, damage := range []string{
		`[{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]`,
		`[{"op": "replace", "path": "/webhooks/0/clientConfig/caBundle", "value": "Cg=="}]`,
	} {
		s.underSteadyWrites(t, func() {
			patch := client.RawPatch(types.JSONPatchType, []byte(damage))
			require.NoError(t,
				s.Client.Patch(t.Context(), &admissionv1.MutatingWebhookConfiguration{ObjectMeta: meta}, patch))
			require.NoError(t,
				s.Client.Patch(t.Context(), &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: meta}, patch))
			s.waitForTrust(t, ca)
		})
		s.waitForMode(t, "enforce")
	}
}

func hookThatPointsElsewhereIsNoticed(t *testing.T, s *site) {
	for _, c := range []struct {
		service    string
		registered float64
	}{{"other", 0}, {name, 1}} {
		patch := client.RawPatch(types.JSONPatchType,
			[]byte(`[{"op": "replace", "path": "/webhooks/0/clientConfig/service/name", "value": "`+c.service+`"}]`))
		require.NoError(
			t,
			s.Client.Patch(t.Context(),
				&admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: name}}, patch),
		)
		s.waitForMetric(t, c.registered, "bundleguard_webhook_registered", "hook=mutate")
		s.waitForMetric(t, 1, "bundleguard_webhook_registered", "hook=validate")
	}
	s.waitForMode(t, "enforce")
}

func pauseDoesNotOutliveTheInstall(t *testing.T, s *site) {
	s.bundleguard(t, "pause", "--force")
	s.waitForMode(t, "observe")
	time.Sleep(time.Second) // The API server's times are whole seconds.
	s.tool(t, "helm", "uninstall", name, "-n", namespace)
	s.killPods(t, s.running()...)
	s.helm(t, "replicas=2")
	fresh := s.startPods(t, 2)[0]
	s.waitForMode(t, "enforce")
	wantText(t, fresh.Log(), "ignoring a pause that is left from an earlier install")

	// The very same command makes a pause of this install.
	s.bundleguard(t, "pause", "--force")
	s.waitForMode(t, "observe")
	s.bundleguard(t, "resume")
	s.waitForMode(t, "enforce")
}

func killedGuardFailsNoWrite(t *testing.T, s *site) {
	found := s.underSteadyWrites(t, func() { s.killPods(t, s.running()...) })
	if found.storedNoise == 0 || found.failedCalls == 0 {
		t.Errorf("with no guard, writes should pass unjudged and be counted: %+v", found)
	}
}

func twoReplicasAgreeOnOneCA(t *testing.T, s *site) {
	s.tool(t, "helm", "uninstall", name, "-n", namespace)
	require.NoError(t, s.Client.Delete(t.Context(), s.caSecret(t)))
	s.underSteadyWrites(t, func() {
		s.helm(t, "replicas=2")
		s.startPods(t, 2)
	})

	ca, made := s.caSecret(t).Data["ca.crt"], 0
	for _, p := range s.running() {
		made += strings.Count(p.Log(), "stored a new CA")
	}
	if made != 1 {
		t.Errorf("%d CAs were stored, want 1", made)
	}
	s.waitForTrust(t, ca)
	waitForIssuer(t, ca, s.running()...)
	s.waitForMode(t, "enforce")
}

// caRotationFailsNoCall takes both ways to a new CA. The Secret is deleted; and then it is given a CA near the end of
// its life, which is what it would hold after eight months.
func caRotationFailsNoCall(t *testing.T, s *site) {
	waitForNewCA := func(old ...[]byte) (ca []byte) {
		cluster.Eventually(t, waitLimit, func() error {
			var secret corev1.Secret
			err := s.Client.Get(t.Context(), types.NamespacedName{Namespace: namespace, Name: "bundleguard-ca"},
				&secret)
			ca = secret.Data["ca.crt"]
			if len(ca) == 0 || slices.ContainsFunc(old, func(pem []byte) bool { return bytes.Equal(pem, ca) }) {
				return errors.Join(errors.New("the Secret has no new CA"), err)
			}
			return nil
		})
		waitForIssuer(t, ca, s.running()...)
		return ca
	}
	s.withoutGap(t, func() {
		first := s.caSecret(t)
		require.NoError(t, s.Client.Delete(t.Context(), first))
		second := waitForNewCA(first.Data["ca.crt"])

		aged, secret := newCA(t, 300, 60), s.caSecret(t)
		secret.Data = map[string][]byte{"ca.crt": aged.certPEM, "ca.key": aged.keyPEM}
		require.NoError(t, s.Client.Update(t.Context(), secret))
		s.waitForTrust(t, waitForNewCA(second, aged.certPEM))
	})
}

func uninstallLeavesNoHook(t *testing.T, s *site) {
	// The pods outlive the uninstall, as they do for some seconds in a real cluster, and must put nothing back.
	s.underSteadyWrites(t, func() {
		s.tool(t, "helm", "uninstall", name, "-n", namespace)
		s.stopPods(t, s.running()...)
	})
	kinds := "mutatingwebhookconfigurations,validatingwebhookconfigurations,clusterroles,clusterrolebindings," +
		"validatingadmissionpolicies,validatingadmissionpolicybindings"
	for _, left := range strings.Fields(s.tool(t, "kubectl", "get", kinds, "-o", "name")) {
		if strings.Contains(left, name) {
			t.Errorf("left behind: %s", left)
		}
	}
}
