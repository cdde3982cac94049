package install_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/tools"
)

const (
	alertsFile    = "../../charts/bundleguard/files/alerts.yaml"
	dashboardFile = "../../charts/bundleguard/files/dashboard.json"
)

// A scrape may take no longer than its interval, so these leave room for a busy machine.
const prometheusConfig = `
global: {scrape_interval: 2s, evaluation_interval: 2s}
rule_files: [%q]
scrape_configs:
  - job_name: bundleguard
    static_configs: [{targets: [%q, %q]}]
  - job_name: etcd
    scrape_interval: 5s
    static_configs: [{targets: [%q]}]
  - job_name: apiserver
    scrape_interval: 10s
    scheme: https
    tls_config: {ca_file: ca.crt, cert_file: client.crt, key_file: client.key}
    static_configs: [{targets: [%q]}]
    metric_relabel_configs:
      - {action: keep, source_labels: [__name__], regex: "apiserver_(admission_webhook|storage)_.*"}
`

type prometheus struct {
	*cluster.Process
	url string
}

// startPrometheus returns once it has a sample from both pods and from the API server, so that it sees what follows as
// an increase.
func (s *site) startPrometheus(t *testing.T) *prometheus {
	t.Helper()
	alerts, err := filepath.Abs(alertsFile)
	require.NoError(t, err)
	dir, pods := t.TempDir(), s.running()
	project(t, dir, map[string][]byte{
		"ca.crt": s.Config.CAData, "client.crt": s.Config.CertData, "client.key": s.Config.KeyData,
		"prometheus.yaml": fmt.Appendf(nil, prometheusConfig, alerts, pods[0].addrs["metrics"],
			pods[1].addrs["metrics"],
			strings.TrimPrefix(s.EtcdURL(), "http://"), strings.TrimPrefix(s.Config.Host, "https://")),
	})
	address, err := cluster.FreeAddr()
	require.NoError(t, err)
	cmd := exec.Command(tools.Must(t, "prometheus"), "--web.listen-address="+address,
		"--config.file="+filepath.Join(dir, "prometheus.yaml"), "--storage.tsdb.path="+filepath.Join(dir, "data"))
	p := &prometheus{url: "http://" + address}
	p.Process, err = s.StartProcess(cmd, filepath.Join(dir, "log"))
	require.NoError(t, err)
	t.Cleanup(p.Kill)
	require.NoError(
		t,
		p.WaitUntil(t.Context(),
			func(ctx context.Context) error { return p.hasData(ctx, "sum(max_over_time(up[5m])) == 4") }),
	)
	return p
}

// hasData fails for a query that gives no number. A quantile of no observations is NaN.
func (p *prometheus) hasData(ctx context.Context, query string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet,
		p.url+"/api/v1/query?query="+url.QueryEscape("("+query+") >= 0"), nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var answer struct {
		Error string
		Data  struct{ Result []json.RawMessage }
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || len(answer.Data.Result) == 0 {
		return errors.Join(fmt.Errorf("no data for %s %s", query, answer.Error), err)
	}
	return nil
}

func (p *prometheus) waitForData(t *testing.T, queries ...string) {
	t.Helper()
	cluster.Eventually(t, waitLimit, func() (err error) {
		queries = slices.DeleteFunc(queries, func(query string) bool {
			missing := p.hasData(t.Context(), query)
			err = errors.Join(err, missing)
			return missing == nil
		})
		return err
	})
}

func (p *prometheus) checkDashboard(t *testing.T) {
	t.Helper()
	text, err := os.ReadFile(dashboardFile)
	require.NoError(t, err)
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	require.NoError(t, json.Unmarshal(text, &dashboard))
	// A query's fallback to zero is taken off, since it would give data for any name.
	grafana := strings.NewReplacer("$__rate_interval", "5m", "$__range", "3h", " or vector(0)", "")
	var queries []string
	for _, panel := range dashboard.Panels {
		if len(panel.Targets) == 0 {
			t.Errorf("the panel %q has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			queries = append(queries, grafana.Replace(target.Expr))
		}
	}
	if len(queries) == 0 {
		t.Error("found no queries in the dashboard")
	}
	p.waitForData(t, append(queries, "sum(rate(bundleguard_avoided_bytes_total[5m])) > 0")...)
}

// selectors finds each metric in a rule, with its label matchers.
var selectors = regexp.MustCompile(`\b(bundleguard[_:]|apiserver_|etcd_server_)[a-z_:]+(\{[^}]*\})?`)

// checkAlerts requires that every series which a rule names exists. promtool's tests make up their own, and so
// would not notice a metric that was renamed.
func (p *prometheus) checkAlerts(t *testing.T) {
	t.Helper()
	text, err := os.ReadFile(alertsFile)
	require.NoError(t, err)
	const onlyBefore128 = "apiserver_storage_db_total_size_in_bytes"
	named := slices.DeleteFunc(selectors.FindAllString(string(text), -1),
		func(selector string) bool { return selector == onlyBefore128 })
	if len(named) == 0 {
		t.Error("found no metrics in the alerts")
	}
	p.waitForData(t, append(named, fmt.Sprint("bundleguard:etcd_quota:bytes == ", etcdQuota))...)
}
