package status

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bundleguard/bundleguard/internal/admission/config"
	"github.com/bundleguard/bundleguard/internal/kube"
	"github.com/bundleguard/bundleguard/internal/server/admin"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func TestEtcdVerdict(t *testing.T) {
	const mi = 1 << 20
	for _, c := range []struct {
		before, after int64
		span          time.Duration
		state         State
		detail        string
	}{
		{512 * mi, 512 * mi, 0, OK, "512 MiB, 25% of a quota of 2.00 GiB"},
		{600 * mi, 512 * mi, time.Minute, OK, "512 MiB, 25% of a quota of 2.00 GiB; no growth in 1m"},
		{511 * mi, 512 * mi, time.Minute, OK, "512 MiB, 25% of a quota of 2.00 GiB; grew at 1.00 MiB/min over 1m, which leaves 1d1h if it goes on"},
		{512*mi - 1, 512 * mi, time.Minute, OK, "512 MiB, 25% of a quota of 2.00 GiB; grew at 1 B/min over 1m, which leaves over a year if it goes on"},
		{448 * mi, 512 * mi, 30 * time.Second, Problem,
			"512 MiB, 25% of a quota of 2.00 GiB; grew at 128 MiB/min over 30s, which leaves 12m if it goes on. `bundleguard top` says who is writing"},
		{1700 * mi, 1700 * mi, 0, Problem, "1.66 GiB, 83% of a quota of 2.00 GiB. Only defragmenting shrinks the file; pass --quota if yours is larger"},
	} {
		_, state, detail := judgeEtcd(reading{at: noon, size: c.before}, reading{at: noon.Add(c.span), size: c.after}, 2048*mi)
		if state != c.state || detail != c.detail {
			t.Errorf("got %s: %s\nwant %s: %s", state, detail, c.state, c.detail)
		}
	}
}

func TestKineHasNoQuotaToWarnOf(t *testing.T) {
	etcd, state, detail := judgeEtcd(reading{at: noon, size: 3 << 30}, reading{at: noon.Add(time.Minute), size: 4 << 30}, 0)
	if want := "4.00 GiB in k3s's kine, which has no quota; grew at 1.00 GiB/min over 1m"; state != OK || detail != want || etcd.SecondsLeft != nil {
		t.Errorf("got %s: %s", state, detail)
	}
}

func TestAlarmIsInferredOnlyFromOneServerWhoseWritesAllFail(t *testing.T) {
	first := reading{at: noon, started: 1, writes: 100, failedWrites: 5}
	for last, want := range map[reading]State{
		{started: 1, writes: 104, failedWrites: 9}: Problem,
		{started: 1, writes: 104, failedWrites: 8}: "",
		{started: 1, writes: 100, failedWrites: 5}: Unknown,
		{started: 2, writes: 104, failedWrites: 9}: Unknown,
	} {
		var r Report
		r.inferAlarm(first, last)
		if got := append(r.Checks, Check{})[0].State; got != want {
			t.Errorf("%+v: got %q, want %q", last, got, want)
		}
	}
}

func TestMetricsGiveTheLargestStoreAndOnlyOurHooks(t *testing.T) {
	metrics, err := kube.ParseMetrics(strings.NewReader(`# HELP apiserver_storage_size_bytes in 1
apiserver_storage_size_bytes{storage_cluster_id="etcd-0"} 1.2e+07
apiserver_storage_size_bytes{storage_cluster_id="etcd-1"} 4096
apiserver_admission_webhook_fail_open_count{name="bundles.mutate.bundleguard.internal",type="admit"} 3
apiserver_admission_webhook_fail_open_count{name="other.example",type="admit"} 50
process_start_time_seconds 17
etcd_requests_total{operation="update",resource="leases"} 7
etcd_requests_total{operation="get",resource="leases"} 70
etcd_request_errors_total{operation="create",resource="pods"} 2
kine_sql_total{error_code=""} 38
`))
	if got, want := newReading(metrics, noon), (reading{at: noon, size: 12_000_000, failedOpen: 3, started: 17, writes: 7, failedWrites: 2, kine: true}); err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestReplicasThatDifferAreNamed(t *testing.T) {
	healthy := admin.Status{Now: noon, Mode: config.Enforce, CertificateExpiry: noon.AddDate(0, 2, 0)}
	ailing := healthy
	ailing.Paused, ailing.PausedUntil, ailing.ConfigProblem, ailing.CertificateExpiry = true, noon.Add(time.Hour), "line 1: bad", noon.Add(-time.Hour)
	r := &Report{Complete: true}
	r.checkReplicas([]admin.Answer[admin.Status]{{Replica: "a", Value: healthy}, {Replica: "b", Value: ailing}, {Replica: "c", Err: errors.New("down")}}, nil)

	for _, want := range []Check{
		{"replicas", Problem, "c did not answer: down"},
		{"mode", OK, "enforce"},
		{"pause", OK, "a: not paused"},
		{"pause", Problem, "b: paused until 2026-03-01T13:00:00Z, so every write passes; `bundleguard resume` ends the pause"},
		{"config", Problem, "b: the last good config stays in force, since the new one is invalid: line 1: bad"},
		{"certificate", Problem, "b: expired on 2026-03-01, so the API server cannot call the guard; see the guard's log for why it was not renewed"},
	} {
		if !slices.Contains(r.Checks, want) {
			t.Errorf("no %+v in %+v", want, r.Checks)
		}
	}
	if r.Problems != 4 || r.Complete {
		t.Errorf("%d problems, complete: %v", r.Problems, r.Complete)
	}
}
