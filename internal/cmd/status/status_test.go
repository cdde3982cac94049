package status

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/bundleguard/bundleguard/internal/adminapi"
	"github.com/bundleguard/bundleguard/internal/apimetrics"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/history"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func sized(after time.Duration, bytes int64) history.Reading {
	return history.Reading{Reading: apimetrics.Reading{At: noon.Add(after), StorageBytes: bytes}}
}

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
		{511 * mi, 512 * mi, time.Minute, OK,
			"512 MiB, 25% of a quota of 2.00 GiB; grew at 1.00 MiB/min over 1m, which leaves 1d1h if it goes on"},
		{512*mi - 1, 512 * mi, time.Minute, OK,
			"512 MiB, 25% of a quota of 2.00 GiB; grew at 1 B/min over 1m, which leaves over a year if it goes on"},
		{448 * mi, 512 * mi, 30 * time.Second, Problem,
			"512 MiB, 25% of a quota of 2.00 GiB; grew at 128 MiB/min over 30s, which leaves 12m if it goes on. " +
				"The API server that was asked counted no write. " +
				"`bundleguard top --sample 60s --resource all` finds a writer that is still at it"},
		{1700 * mi, 1700 * mi, 0, Problem,
			"1.66 GiB, 83% of a quota of 2.00 GiB. Only defragmenting shrinks the file: " +
				"follow \"etcd is heading for its quota\" in the runbook"},
	} {
		_, state, detail := judgeEtcd(sized(0, c.before), sized(c.span, c.after), 2048*mi, false)
		if state != c.state || detail != c.detail {
			t.Errorf("got %s: %s\nwant %s: %s", state, detail, c.state, c.detail)
		}
	}
}

func TestKineHasNoQuotaToWarnOf(t *testing.T) {
	for _, c := range []struct {
		quota config.Quota
		kine  bool
		want  string
	}{
		{8 << 30, true, "4.00 GiB in k3s's kine, which has no quota; grew at 1.00 GiB/min over 1m"},
		{config.NoQuota, false, "4.00 GiB, with no quota; grew at 1.00 GiB/min over 1m"},
	} {
		etcd, state, detail := judgeEtcd(sized(0, 3<<30), sized(time.Minute, 4<<30), c.quota, c.kine)
		if state != OK || detail != c.want || etcd.SecondsLeft != nil || etcd.QuotaBytes != 0 {
			t.Errorf("got %s: %s", state, detail)
		}
	}
}

func TestAlarmIsInferredOnlyFromOneServerWhoseWritesAllFail(t *testing.T) {
	counted := func(started float64, writes, failed int64) *history.Reading {
		reading := apimetrics.Reading{Started: started, EtcdWrites: writes, FailedEtcdWrites: failed}
		return &history.Reading{Reading: reading}
	}
	for last, want := range map[*history.Reading]State{
		counted(1, 104, 9): Problem, counted(1, 104, 8): "", counted(1, 100, 5): Unknown, counted(2, 104, 9): Unknown,
	} {
		var r Report
		r.inferAlarm(*counted(1, 100, 5), *last)
		if got := append(r.Checks, Check{})[0].State; got != want {
			t.Errorf("%+v: got %q, want %q", last, got, want)
		}
	}
}

func TestReplicasThatDifferAreNamed(t *testing.T) {
	healthy := adminapi.Status{Now: noon, Mode: config.Enforce, CertificateExpiry: noon.AddDate(0, 2, 0)}
	ailing := healthy
	ailing.Paused, ailing.PausedUntil, ailing.ConfigProblem, ailing.CertificateExpiry = true, noon.Add(time.Hour),
		"line 1: bad", noon.Add(-time.Hour)
	r := &Report{Complete: true}
	r.checkReplicas(
		[]adminapi.Answer[adminapi.Status]{
			{Replica: "a", Value: healthy},
			{Replica: "b", Value: ailing},
			{Replica: "c", Err: errors.New("down")},
		},
		nil,
	)

	for _, want := range []Check{
		{"replicas", Problem, "c did not answer: down"},
		{"mode", OK, "b: paused, and afterwards enforce"},
		{"pause", OK, "a: not paused"},
		{"pause", Problem,
			"b: paused until 2026-03-01T13:00:00Z, so every write passes; `bundleguard resume` ends the pause"},
		{"config", Problem, "b: the last good config stays in force, since the new one is invalid: line 1: bad"},
		{"certificate", Problem,
			"b: expired on 2026-03-01, so the API server cannot call the guard; " +
				"see the guard's log for why it was not renewed"},
	} {
		if !slices.Contains(r.Checks, want) {
			t.Errorf("no %+v in %+v", want, r.Checks)
		}
	}
	if r.Problems != 4 || r.Complete {
		t.Errorf("%d problems, complete: %v", r.Problems, r.Complete)
	}
}
