package chart_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

// hooks returns the entries of both configurations, which differ only in a field that no test reads.
func hooks(t *testing.T, objects manifests) []admissionv1.ValidatingWebhook {
	t.Helper()
	return slices.Concat(
		object[admissionv1.ValidatingWebhookConfiguration](t, objects,
			"MutatingWebhookConfiguration/bundleguard").Webhooks,
		object[admissionv1.ValidatingWebhookConfiguration](t, objects,
			"ValidatingWebhookConfiguration/bundleguard").Webhooks)
}

func onlyTakesDeletes(hook admissionv1.ValidatingWebhook) bool {
	return slices.Equal(hook.Rules[0].Operations, []admissionv1.OperationType{admissionv1.Delete})
}

func TestDeletesReachHooksOfTheirOwnThatFailOpen(t *testing.T) {
	t.Parallel()
	var got []string
	for _, hook := range hooks(t, render(t, "webhook: {skipIdentical: true}")) {
		if onlyTakesDeletes(hook) {
			assert.Equal(t, admissionv1.Ignore, *hook.FailurePolicy)
			assert.Empty(t, hook.MatchConditions)
			got = append(got, hook.Rules[0].Resources[0]+" "+*hook.ClientConfig.Service.Path)
		}
	}
	assert.Equal(t, []string{"bundles /validate", "configmaps /uninstall"}, got)
}

func TestEachWriteMeetsTheOneHookThatJudgesIt(t *testing.T) {
	t.Parallel()
	const watchAll = "webhook: {watch: [gitrepos, helmops, contents, clusters, clustergroups]}"
	for values, entries := range map[string]int{"": 2, "webhook: {namespaces: [a]}": 4, watchAll: 3} {
		all := slices.DeleteFunc(hooks(t, render(t, values)), onlyTakesDeletes)
		assert.Len(t, all, entries, values)
		got := map[string][]string{}
		for _, hook := range all {
			for _, rule := range hook.Rules {
				for _, resource := range rule.Resources {
					got[resource] = append(got[resource], *hook.ClientConfig.Service.Path)
				}
			}
		}

		want := map[string][]string{}
		for _, kind := range config.Defaults().Kinds {
			if kind.SizeLimited() || values == watchAll {
				want[kind.Resource] = []string{"/validate"}
			}
			if kind.Status.Patches() {
				want[kind.Resource+"/status"] = []string{"/mutate"}
			} else if values == watchAll {
				want[kind.Resource+"/status"] = []string{"/validate"}
			}
		}
		assert.Equal(t, want, got, values)
	}
}

func TestTheOnlyRightOnFleetsObjectsIsToWake(t *testing.T) {
	t.Parallel()
	var got []string
	for _, rule := range object[rbacv1.ClusterRole](t, render(t, ""), "ClusterRole/bundleguard").Rules {
		if slices.Contains(rule.APIGroups, fleet.Group) {
			assert.Equal(t, []string{"patch"}, rule.Verbs)
			got = append(got, rule.Resources...)
		}
	}
	want := []string{"bundledeployments/status", "gitrepos/status", "helmops/status", "clustergroups/status"}
	assert.ElementsMatch(t, want, got)
}

func TestTheChartsKindsAreThoseOfTheTable(t *testing.T) {
	assert.Equal(t, string(config.ForChart()), read(t, chart+"/files/kinds.json"), "run `go generate ./...`")
}

func TestThePolicyIsRenderedWhereverTheAPIHasIt(t *testing.T) {
	t.Parallel()
	const served = " --api-versions admissionregistration.k8s.io/v1/"
	const webhooks, policies = served + "ValidatingWebhookConfiguration", served + "ValidatingAdmissionPolicy"
	for flags, want := range map[string]bool{
		"--kube-version 1.29.9":                       false,
		"--kube-version 1.30.0+rke2r1":                true,
		"--kube-version 1.34.0" + webhooks:            false,
		"--kube-version 1.34.0" + webhooks + policies: true,
	} {
		text, err := template(t, chart, "", strings.Fields(flags)...)
		require.NoError(t, err)
		assert.Equal(t, want, strings.Contains(text, "kind: ValidatingAdmissionPolicy"), flags)
	}
}

func TestTheGuardListsNodesOnlyToFindOutWhetherK3sHasEtcd(t *testing.T) {
	t.Parallel()
	for flags, want := range map[string]bool{
		"--kube-version v1.34.1+k3s1":                      true,
		"--kube-version v1.34.1+k3s1 --set etcd.quota=8Gi": false,
		"--kube-version v1.34.1+rke2r1":                    false,
	} {
		text, err := template(t, chart, "", strings.Fields(flags)...)
		require.NoError(t, err)
		assert.Equal(t, want, strings.Contains(text, "resources: [nodes]"), flags)
	}
}
