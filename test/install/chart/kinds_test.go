package chart_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

func TestTheChartRegistersJustWhatTheGuardNeedsOfADeclaredKind(t *testing.T) {
	t.Parallel()
	const widget = "group: example.com, kind: Widget, resource: widgets, "
	for entry, want := range map[string]string{
		widget + "noise: [lastUsedAt], refresh: 0": "mutate UPDATE widgets",
		widget + "unordered: [status.conditions]": "mutate UPDATE widgets, " +
			"mutate UPDATE widgets/status",
		widget + "updates: {bytes: 1Mi}": "validate UPDATE widgets, " +
			"validate UPDATE widgets/status",
		widget + "updates: {bytes: 1Mi}, noise: [spec.at]": "mutate UPDATE widgets, " +
			"validate UPDATE widgets/status",
		widget + "creates: {selector: a=b}, above: 70%": "validate CREATE widgets, " +
			"validate DELETE widgets",
		"kind: ConfigMap, resource: configmaps, updates: {bytes: 1Mi}": "validate UPDATE configmaps",
		widget + "creates: {bytes: 1Mi}": "validate CREATE widgets, " +
			"validate DELETE widgets",
		widget + "size: {limit: 1Mi}": "validate CREATE widgets, " +
			"validate UPDATE widgets, validate UPDATE widgets/status",
		widget + "noise: [spec.at], size: {limit: 1Mi}": "mutate UPDATE widgets, " +
			"validate CREATE widgets, validate UPDATE widgets/status",
		"kind: ConfigMap, resource: configmaps, size: {limit: 1Mi}": "validate CREATE configmaps, " +
			"validate UPDATE configmaps",
	} {
		values := "{webhook: {namespaces: [fleet-local]}, kinds: [{" + entry + "}]}"
		var registered, needed []string
		for _, hook := range hooks(t, render(t, values)) {
			if !strings.HasPrefix(hook.Name, "kinds.") {
				continue
			}
			assert.Equal(t, "kubernetes.io/metadata.name notin (bundleguard-system,kube-system)",
				metav1.FormatLabelSelector(hook.NamespaceSelector))
			for _, rule := range hook.Rules {
				path := strings.TrimPrefix(*hook.ClientConfig.Service.Path, "/")
				registered = append(registered, fmt.Sprintf("%s %s %s", path, rule.Operations[0], rule.Resources[0]))
			}
		}
		declared := parse(t, configText(t, values)).Kinds.Where(func(k *fleet.Kind) bool { return k.Declared })
		for _, route := range config.Routes(declared[0]) {
			needed = append(needed, route.Hook+" "+route.Operation+" "+route.Resource)
		}
		assert.Equal(t, want, strings.Join(registered, ", "))
		assert.ElementsMatch(t, needed, registered)
	}
}

func TestTheChartAndTheGuardRefuseTheSameEntries(t *testing.T) {
	t.Parallel()
	const widget = "{group: example.com, kind: Widget, resource: widgets, %s}"
	named := func(group, kind, resource string) string {
		return fmt.Sprintf("{group: '%s', kind: %s, resource: '%s', noise: [a]}", group, kind, resource)
	}
	with := func(keys string) string { return fmt.Sprintf(widget, keys) }
	for _, c := range []struct{ entries, reason string }{
		{named("", "Secret", "secrets"), `.kind: "Secret": Secrets are never sent`},
		{named("", "ConfigMap", "secrets"), `.kind: "ConfigMap": Secrets are never sent`},
		{"{kind: Secret, resource: secrets, noise: [a]}", `.kind: "Secret": Secrets are never sent`},
		{named("", "Node", "nodes"), `.kind: "Node": Kubernetes itself runs on`},
		{named("apps", "Deployment", "deployments"), `.kind: "Deployment": Kubernetes itself runs on`},
		{named("coordination.k8s.io", "Lease", "leases"), `.kind: "Lease": Kubernetes itself runs on`},
		{named("fleet.cattle.io", "Bundle", "bundles"), `list those under the top-level key noise`},
		{named("example.com/v1", "Widget", "widgets"), `group must be an API group with no version`},
		{named("example.com", "widget", "widgets"), `kind must be written as in the object`},
		{named("example.com", "Widget", "*"), `resource must be the plural`},
		{"{group: example.com, kind: Widget, noise: [a]}", `resource must be the plural`},
		{with("noise: [metadata.finalizers]"), `.noise: "metadata.finalizers": an object's identity, finalizers`},
		{with("unordered: [metadata.ownerReferences]"), `.unordered: "metadata.ownerReferences": an object's identity`},
		{with("noise: [kind]"), `.noise: "kind": an object's identity`},
		{with("noise: [status]"), `.noise: "status": that would hide real changes`},
		{with("noise: ['status.conditions[0].at']"), `write a path as top prints it`},
		{with("mode: observe, noise: []"), `"Widget": an entry needs noise, unordered, size`},
		{with("noise: [a]") + ", " + with("noise: [b]"), `.kind: "Widget": it is declared twice`},
		{with("noise: [a], refresh: 30"), `kinds[].refresh: "30" is not a duration`},
		{with("size: {limit: 1MB}"), `kinds[].size.limit: "1MB" is not a quantity of bytes`},
		{with("creates: {bytesPerSecond: 1KB}"), `kinds[].creates.bytesPerSecond: "1KB" is not a quantity`},
		{with("updates: {bytes: 8MB}"), `kinds[].updates.bytes: "8MB" is not a quantity`},
		{with("updates: {selector: a=b}"), `unknown key "kinds[].updates.selector"; the keys here are bytes, `},
		{with("updates: {bytes: 8Mi}, refresh: 0"), `kinds[].refresh: cannot be 0 with updates`},
		{with("creates: {selector: a b}"), `kinds[].creates.selector: "a b" is not a label selector`},
		{with("creates: {selector: ' '}"), `kinds[].creates.selector: an empty selector would match everything`},
		{with("updates: {bytes: 8Mi}, above: 70"), `kinds[].above: "70" is not a percentage`},
		{with("updates: {bytes: 8Mi}, above: 0%"), `kinds[].above: "0%" is not a percentage`},
		{with("updates: {bytes: 8Mi}, above: 100%"), `kinds[].above: "100%" is not a percentage`},

		{entries: with("updates: {bytes: 8Mi}, refresh: 10s, above: 62.5%")},
		{entries: named("longhorn.io", "Node", "nodes")},
		{entries: named("gateway.networking.k8s.io", "Gateway", "gateways")},
		{entries: with("noise: [metadata.annotations.example.com/seen], refresh: 0s")},
	} {
		values := "kinds: [" + c.entries + "]"
		_, guardErr := config.Parse([]byte(values), nil)
		_, chartErr := template(t, chart, values)
		if c.reason == "" {
			assert.NoError(t, errors.Join(guardErr, chartErr), values)
			continue
		}
		assert.ErrorContains(t, guardErr, c.reason, values)
		assert.ErrorContains(t, chartErr, "kinds", values)
	}
}

func TestAboveNeedsAQuota(t *testing.T) {
	t.Parallel()
	const values = "etcd: {quota: none}\n" +
		"kinds: [{kind: ConfigMap, resource: configmaps, updates: {bytes: 8Mi}, above: 70%}]"
	_, err := config.Parse([]byte(values), nil)
	assert.ErrorContains(t, err, "line 2: kinds[].above: is a share of etcd's quota, but etcd.quota is none")
	_, err = template(t, chart, values)
	assert.ErrorContains(t, err, "/kinds/0/above")
}

func TestBundleUpdatesGoToMutateOnlyWhereCommitsAreAbsorbed(t *testing.T) {
	t.Parallel()
	const on, own = "noop: {commits: absorb}\n",
		"namespaces: {a: {noop: {commits: absorb}}, b: {noop: {commits: pass}}, c: {mode: warn}}\n"
	for values, want := range map[string]string{
		"":                                    "",
		on:                                    "<none>",
		own:                                   "kubernetes.io/metadata.name in (a)",
		on + own:                              "kubernetes.io/metadata.name notin (b)",
		on + "webhook: {namespaces: [c]}":     "kubernetes.io/metadata.name in (c)",
		own + "webhook: {namespaces: [b, c]}": "",
	} {
		var got string
		for _, hook := range hooks(t, render(t, values)) {
			if *hook.ClientConfig.Service.Path == "/mutate" && slices.Contains(hook.Rules[0].Resources, "bundles") {
				got = metav1.FormatLabelSelector(hook.NamespaceSelector)
				assert.Equal(t, config.RelabelCondition, hook.MatchConditions[0].Expression)
			}
		}
		assert.Equal(t, want, got, values)
	}
}
