package chart_test

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/test/tools"
)

type rule struct {
	Alert, Record, Expr string
	Annotations         map[string]string
}

type ruleFile struct{ Groups []struct{ Rules []rule } }

func alerts(t *testing.T) []rule {
	t.Helper()
	rules := decode[ruleFile](t, read(t, chart+"/files/alerts.yaml")).Groups[0].Rules
	return slices.DeleteFunc(rules, func(r rule) bool { return r.Alert == "" })
}

func TestAlertsPassPromtool(t *testing.T) {
	t.Parallel()
	const cases = "testdata/alerts-test.yaml"
	if printed, err := exec.Command(tools.Must(t, "promtool"), "test", "rules", cases).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, printed)
	}
	for _, alert := range alerts(t) {
		if strings.Count(read(t, cases), "alertname: "+alert.Alert) < 2 {
			t.Errorf("%s needs a case in which it fires and one in which it does not", alert.Alert)
		}
	}
}

func TestEachAlertLinksToARunbookSection(t *testing.T) {
	t.Parallel()
	var links []string
	runbook := read(t, root+"/docs/runbook.md")
	for _, heading := range regexp.MustCompile(`(?m)^## (.+)$`).FindAllStringSubmatch(runbook, -1) {
		links = append(links, strings.ReplaceAll(strings.ToLower(heading[1]), " ", "-"))
	}
	for _, alert := range alerts(t) {
		if link := alert.Annotations["runbook_section"]; !slices.Contains(links, link) {
			t.Errorf("%s links to %q, which is none of %q", alert.Alert, link, links)
		}
		if alert.Annotations["description"] == "" {
			t.Errorf("%s does not give the first step", alert.Alert)
		}
		if !strings.Contains(read(t, root+"/docs/monitoring.md"), "`"+alert.Alert+"`") {
			t.Errorf("docs/monitoring.md does not list %s", alert.Alert)
		}
	}
}

func TestValuesReachTheAlerts(t *testing.T) {
	t.Parallel()
	objects := render(t, `monitoring: {dashboard: {enabled: true}, alerts: {enabled: true, etcdQuota: 8Gi, `+
		`runbookURL: "https://wiki.example.com/p?a=1&b=2"}}`)
	rules := object[struct{ Spec ruleFile }](t, objects, "PrometheusRule/bundleguard").Spec.Groups[0].Rules
	if !strings.HasSuffix(rules[0].Expr, " or vector(8589934592)") {
		t.Errorf("the quota is %s", rules[0].Expr)
	}
	for _, r := range rules {
		if link := r.Annotations["runbook_url"]; r.Alert != "" &&
			link != "https://wiki.example.com/p?a=1&b=2#"+r.Annotations["runbook_section"] {
			t.Errorf("%s links to %q", r.Alert, link)
		}
	}
	if dashboard := objects["ConfigMap/bundleguard-dashboard"]; !strings.Contains(dashboard, "vector(8589934592)") ||
		strings.Contains(dashboard, "2147483648") {
		t.Error("the dashboard does not draw the raised quota")
	}
}

func TestEtcdQuotaIsOneSettingForTheGuardAndTheAlerts(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"{monitoring: {alerts: {enabled: true, etcdQuota: 8Gi}}}":                     "8589934592",
		"{monitoring: {alerts: {enabled: true, etcdQuota: 8Gi}}, etcd: {quota: 4Gi}}": "4294967296",
	} {
		objects := render(t, values)
		require.Contains(t, objects["PrometheusRule/bundleguard"], "vector("+want+")")
		require.Contains(t, objects["ConfigMap/bundleguard"], want)
	}
}

func TestNoQuotaReachesTheGuardAndTheAlerts(t *testing.T) {
	t.Parallel()
	const values = "{etcd: {quota: none}, monitoring: {alerts: {enabled: true}, dashboard: {enabled: true}}}"
	require.Equal(t, config.NoQuota, parse(t, configText(t, values)).EtcdQuota)
	objects := render(t, values)
	for _, key := range []string{"PrometheusRule/bundleguard", "ConfigMap/bundleguard-dashboard"} {
		require.Contains(t, objects[key], "vector(+Inf)")
		require.NotContains(t, objects[key], "2147483648")
	}
}

func TestAlertsHaveNoLinkWithoutAnAbsoluteURL(t *testing.T) {
	t.Parallel()
	for _, more := range []string{"", ", runbookURL: docs/runbook.md"} {
		rendered := object[struct{ Spec ruleFile }](t, render(t, "monitoring: {alerts: {enabled: true"+more+"}}"),
			"PrometheusRule/bundleguard").Spec
		require.Equal(t, decode[ruleFile](t, read(t, chart+"/files/alerts.yaml")), rendered)
		require.NotContains(t, fmt.Sprint(rendered), "runbook_url")
	}
}

func TestMonitoringIsWhereRancherLooks(t *testing.T) {
	t.Parallel()
	objects := render(t, everything)
	dashboard := object[corev1.ConfigMap](t, objects, "ConfigMap/bundleguard-dashboard")
	if dashboard.Namespace != "cattle-dashboards" || dashboard.Labels["grafana_dashboard"] != "1" {
		t.Errorf("the dashboard is in %s, with the labels %v", dashboard.Namespace, dashboard.Labels)
	}
	if strings.TrimSpace(
		dashboard.Data["bundleguard.json"],
	) != strings.TrimSpace(
		read(t, chart+"/files/dashboard.json"),
	) {
		t.Error("the ConfigMap does not hold files/dashboard.json")
	}

	service := object[corev1.Service](t, objects, "Service/bundleguard")
	monitor := object[struct {
		Spec struct {
			Selector  metav1.LabelSelector
			Endpoints []struct{ Port string }
		}
	}](t, objects, "ServiceMonitor/bundleguard").Spec
	scraped := func(port corev1.ServicePort) bool {
		return port.Name == monitor.Endpoints[0].Port && port.TargetPort.StrVal == "metrics"
	}
	if !labels.SelectorFromSet(monitor.Selector.MatchLabels).Matches(labels.Set(service.Labels)) ||
		!slices.ContainsFunc(service.Spec.Ports, scraped) {
		t.Errorf("the ServiceMonitor %+v does not find the Service's metrics", monitor)
	}
}

func TestDefaultsNeedNothingThatAClusterMayLack(t *testing.T) {
	t.Parallel()
	for key, text := range render(t, "") {
		for _, optional := range []string{
			"monitoring.coreos.com", "cert-manager.io", "cattle-dashboards", "PersistentVolumeClaim",
		} {
			if strings.Contains(text, optional) {
				t.Errorf("%s needs %s", key, optional)
			}
		}
	}
}
