//go:build realfleet && linux

package realfleet

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/bundleguard/bundleguard/internal/kube"
	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
)

const (
	guardNamespace = "bundleguard-system"
	installLimit   = 3 * time.Minute
	// everyHook has the chart render as many hooks as it can.
	everyHook = `
mode: enforce
noop: {commits: absorb}
webhook: {namespaces: [` + workspace + `], watch: [gitrepos]}
kinds: [{group: example.com, kind: Widget, resource: widgets, noise: [status.seen], size: {limit: 512Ki}}]
`
)

var (
	guardKey    = client.ObjectKey{Namespace: guardNamespace, Name: kube.GuardName}
	guardBundle = client.ObjectKey{Namespace: workspace, Name: "guard-chart"}
)

func TestFleetInstallsTheChartAndSeesItReady(t *testing.T) {
	w := newWorld(t, false)
	w.startAgent(t)
	w.joinAgent(t)

	// The first commit is fleet.yaml as it is shipped.
	for i, c := range []struct{ values, mode string }{{"", "observe"}, {everyHook, "enforce"}} {
		w.applyChart(t, i, c.values)
		guard := w.runInstalledGuard(t, c.mode)
		w.awaitCABundles(t)
		// The agent has seen the caBundles by the time that it reports the Deployment, which changes after them.
		w.await(t, guardBundle, "0/1", fixture.StateNotReady)
		w.setAvailable(t, 1)
		w.await(t, guardBundle, "1/1", "")

		w.setAvailable(t, 0)
		guard.Kill()
	}
}

// applyChart runs `fleet apply` on a copy of the chart, with more values in its fleet.yaml.
func (w *world) applyChart(t *testing.T, version int, values string) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(dir, "chart"), os.DirFS("../../charts/bundleguard")))
	file := filepath.Join(dir, "chart", "fleet.yaml")
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	var options, more map[string]any
	require.NoError(t, errors.Join(yaml.Unmarshal(text, &options), yaml.Unmarshal([]byte(values), &more)))
	shipped, _, err := unstructured.NestedMap(options, "helm", "values")
	require.NoError(t, err)
	maps.Copy(shipped, more)
	require.NoError(t, unstructured.SetNestedMap(options, shipped, "helm", "values"))
	options["targets"] = []map[string]string{{"clusterName": "east"}}
	require.NoError(t, os.WriteFile(file, fixture.JSON(options), 0o600))

	cmd := w.command("fleetcli", w.jobKubeconfig,
		"apply", "--namespace", workspace, "--commit", fmt.Sprintf("%040d", version), "guard", "chart")
	cmd.Dir = dir
	printed, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", printed)
}

// runInstalledGuard waits for a config with the mode, and runs the guard as the chart's account, behind its Service.
func (w *world) runInstalledGuard(t *testing.T, mode string) *cluster.Process {
	var config corev1.ConfigMap
	var service corev1.Service
	cluster.Eventually(t, installLimit, func() error {
		deployment := &fixture.BundleDeployment{}
		var settings struct{ Mode string }
		err := errors.Join(
			w.Client.Get(t.Context(), guardKey, &config),
			w.Client.Get(t.Context(), client.ObjectKey{Namespace: agentNamespace, Name: guardBundle.Name}, deployment),
			w.Client.Get(t.Context(), guardKey, &service),
			yaml.Unmarshal([]byte(config.Data["config.yaml"]), &settings))
		if settings.Mode != mode || deployment.Status.AppliedDeploymentID != deployment.Spec.DeploymentID {
			return errors.Join(fmt.Errorf("the agent has not finished installing mode %s", mode), err)
		}
		return err
	})

	dir := t.TempDir()
	account, err := w.ServiceAccountConfig(t.Context(), guardNamespace, kube.GuardName)
	require.NoError(t, err)
	require.NoError(t, cluster.WriteKubeconfig(filepath.Join(dir, "kubeconfig"), account, ""))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(config.Data["config.yaml"]), 0o600))
	binary, err := w.Binary()
	require.NoError(t, err)
	cmd := exec.Command(binary, "serve", "--config=config.yaml", "--namespace="+guardNamespace,
		"--listen="+net.JoinHostPort(service.Spec.ClusterIP, "9443"),
		"--metrics-listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0")
	cmd.Dir, cmd.Env = dir, []string{"KUBECONFIG=" + filepath.Join(dir, "kubeconfig")}
	guard, err := w.StartProcess(cmd, filepath.Join(dir, "log"))
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the guard's log:\n%s", guard.Log())
		}
	})
	return guard
}

func (w *world) awaitCABundles(t *testing.T) {
	var mutating admissionv1.MutatingWebhookConfiguration
	var validating admissionv1.ValidatingWebhookConfiguration
	cluster.Eventually(t, installLimit, func() error {
		key := client.ObjectKey{Name: kube.GuardName}
		err := errors.Join(w.Client.Get(t.Context(), key, &mutating), w.Client.Get(t.Context(), key, &validating))
		clients := map[string]admissionv1.WebhookClientConfig{}
		for _, hook := range mutating.Webhooks {
			clients[hook.Name] = hook.ClientConfig
		}
		for _, hook := range validating.Webhooks {
			clients[hook.Name] = hook.ClientConfig
		}
		for name, config := range clients {
			if len(config.CABundle) == 0 {
				return fmt.Errorf("%s has no caBundle", name)
			}
		}
		return err
	})
	t.Logf("%d mutating and %d validating hooks", len(mutating.Webhooks), len(validating.Webhooks))
}

// setAvailable reports on the guard's Deployment as its controller would.
func (w *world) setAvailable(t *testing.T, pods int32) {
	deployment := &appsv1.Deployment{}
	require.NoError(t, w.Client.Get(t.Context(), guardKey, deployment))
	before := deployment.DeepCopy()
	deployment.Status = appsv1.DeploymentStatus{
		ObservedGeneration: deployment.Generation,
		Replicas:           1, UpdatedReplicas: 1, ReadyReplicas: pods, AvailableReplicas: pods,
		Conditions: []appsv1.DeploymentCondition{
			{Type: appsv1.DeploymentAvailable, Status: corev1.ConditionTrue},
			{Type: appsv1.DeploymentProgressing, Status: corev1.ConditionTrue, Reason: "NewReplicaSetAvailable"},
		},
	}
	require.NoError(t, w.Client.Status().Patch(t.Context(), deployment, client.MergeFrom(before)))
}
