package chart_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
)

func podSpec(t *testing.T, objects manifests) corev1.PodSpec {
	t.Helper()
	return object[appsv1.Deployment](t, objects, "Deployment/bundleguard").Spec.Template.Spec
}

func TestRendersTheSameBytesEveryTime(t *testing.T) {
	t.Parallel()
	for _, values := range []string{"", everything} {
		first, err := template(t, chart, values)
		require.NoError(t, err)
		second, err := template(t, chart, values)
		require.NoError(t, err)
		if first != second {
			t.Errorf("two renderings differ with the values %q", values)
		}
		for _, unwanted := range []string{"caBundle:", "kind: Secret", "name: bundleguard-pause\n"} {
			if strings.Contains(first, unwanted) {
				t.Errorf("the chart renders %q, which an upgrade would then reset", unwanted)
			}
		}
	}
}

func TestHooksCannotBlockACluster(t *testing.T) {
	t.Parallel()
	all := slices.DeleteFunc(hooks(t, render(t, everything)), onlyTakesDeletes)
	require.Len(t, all, 5)
	for _, hook := range all {
		if *hook.FailurePolicy != admissionv1.Ignore || *hook.TimeoutSeconds != 3 {
			t.Errorf("%s has the policy %s after %d s", hook.Name, *hook.FailurePolicy, *hook.TimeoutSeconds)
		}
		for _, rule := range hook.Rules {
			other := func(o admissionv1.OperationType) bool {
				return o != admissionv1.Create && o != admissionv1.Update
			}
			if !slices.Equal(rule.APIGroups, []string{"fleet.cattle.io"}) ||
				slices.ContainsFunc(rule.Operations, other) {
				t.Errorf("%s takes %v of %v", hook.Name, rule.Operations, rule.APIGroups)
			}
		}
	}
}

func TestMoreReplicasGetABudgetSpreadingAndTheirShare(t *testing.T) {
	t.Parallel()
	for replicas, several := range map[string]bool{"1": false, "3": true} {
		objects := render(t, "replicas: "+replicas)
		spec := podSpec(t, objects)
		budget, spread := objects["PodDisruptionBudget/bundleguard"] != "", len(spec.TopologySpreadConstraints) > 0
		if budget != several || spread != several || !slices.Contains(spec.Containers[0].Args, "--replicas="+replicas) {
			t.Errorf("replicas: %s gives budget %v, spreading %v, arguments %q", replicas, budget, spread,
				spec.Containers[0].Args)
		}
	}
}

func TestGoMemoryLimitFollowsTheContainers(t *testing.T) {
	t.Parallel()
	for limit, want := range map[string]string{
		"128Mi": "72MiB", "1Gi": "576MiB", "1.5Gi": "864MiB", "500M": "268MiB", "268435456": "144MiB", "null": "",
	} {
		got := ""
		for _, variable := range podSpec(t, render(t, "resources: {limits: {memory: "+limit+"}}")).Containers[0].Env {
			if variable.Name == "GOMEMLIMIT" {
				got = variable.Value
			}
		}
		if got != want {
			t.Errorf("a limit of %s gives GOMEMLIMIT=%q, want %q", limit, got, want)
		}
	}
}

func TestImageName(t *testing.T) {
	t.Parallel()
	const rancher = "global: {cattle: {systemDefaultRegistry: 'mirror.example.com:5000', clusterId: local}, " +
		"systemDefaultRegistry: x}\n"
	digest := "sha256:" + strings.Repeat("ab", 32)
	for values, want := range map[string]string{
		"image: {tag: v2}":           "localhost/bundleguard:v2",
		"image: {tag: 20300131}":     "localhost/bundleguard:20300131",
		rancher + "image: {tag: v2}": "mirror.example.com:5000/bundleguard:v2",
		rancher + "image: {tag: v2, repository: " +
			"tools/bundleguard}": "mirror.example.com:5000/tools/bundleguard:v2",
		rancher + "image: {tag: v2, repository: own.example.com/bundleguard}": "own.example.com/bundleguard:v2",
		"image: {tag: v2, digest: '" + digest + "'}":                          "localhost/bundleguard:v2@" + digest,
	} {
		if got := podSpec(t, render(t, values)).Containers[0].Image; got != want {
			t.Errorf("%s\ngives %s, want %s", values, got, want)
		}
	}
}

func TestNetworkPolicyOpensOnlyTheHooksAndTheMetrics(t *testing.T) {
	t.Parallel()
	objects := render(t, "networkPolicy: {webhookFrom: [{ipBlock: {cidr: 192.0.2.0/24}}]}")
	var open []string
	for _, rule := range object[networkingv1.NetworkPolicy](t, objects, "NetworkPolicy/bundleguard").Spec.Ingress {
		from := "anywhere"
		if len(rule.From) > 0 {
			from = rule.From[0].IPBlock.CIDR
		}
		for _, port := range rule.Ports {
			open = append(open, port.Port.String()+" from "+from)
		}
	}
	if want := []string{"metrics from anywhere", "webhook from 192.0.2.0/24"}; !slices.Equal(open, want) {
		t.Errorf("open: %q, want %q", open, want)
	}
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"mode: enforcing":                                      "mode",
		"replicaCount: 2":                                      "replicaCount",
		"size: {limit: 1.25MB}":                                "limit",
		"size: {limit: 1280m}":                                 "limit",
		"budget: {maxRefusals: 15}":                            "maxRefusals",
		"budget: {sampleEvery: 0s}":                            "sampleEvery",
		"noise: {bundle: [spec.paused]}":                       "noise",
		"namespaces: {a: {exempt: {}}}":                        "exempt",
		"webhook: {watch: [bundles]}":                          "watch",
		"image: {repository: 'a.b/c:v1'}":                      "repository",
		"ports: {metrics: 9443}":                               "must all differ",
		"certificates: {source: secret}":                       "certificates.secretName must name a Secret",
		"clientAuth: {names: [a]}":                             "clientAuth.names needs clientAuth.caConfigMap",
		"{replicas: 2, audit: {persistence: {enabled: true}}}": "audit.persistence needs replicas: 1",
	} {
		if _, err := template(t, chart, values); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error about %q", values, err, want)
		}
	}
}
