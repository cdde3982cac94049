package guardhistory_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/bundleguard/bundleguard/internal/adminapi"
	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/churn"
	auditcmd "github.com/bundleguard/bundleguard/internal/cmd/audit"
	"github.com/bundleguard/bundleguard/internal/cmd/source/guardhistory"
	"github.com/bundleguard/bundleguard/internal/cmstore/cmstoretest"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/history"
	"github.com/bundleguard/bundleguard/internal/review"
)

const historyKey, auditKey = "history.json.gz", "audit.jsonl.gz"

// site is two replicas, their two ConfigMaps, a clock, and the truth of what was written.
type site struct {
	t   *testing.T
	rng *rand.Rand
	now time.Time

	history, audit *cmstoretest.Server
	processes      [2]*process
	replicas       []*adminapi.Replica
	writes         []*admission.Decision
	// laterFormat has the value that a later release wrote under each key.
	laterFormat map[string][]byte
	events      []string
}

type process struct {
	recorder *history.Recorder
	store    *audit.Store
	log      *audit.Log
	handler  http.Handler
}

func newSite(t *testing.T, seed uint64) *site {
	s := &site{
		t: t, rng: rand.New(rand.NewPCG(seed, 1)), now: time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC),
		history: &cmstoretest.Server{}, audit: &cmstoretest.Server{}, laterFormat: map[string][]byte{},
	}
	var oneAtATime sync.Mutex
	for i := range s.processes {
		s.start(i)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			oneAtATime.Lock()
			defer oneAtATime.Unlock()
			s.processes[i].handler.ServeHTTP(w, r)
		}))
		t.Cleanup(server.Close)
		replica, err := adminapi.AtURL(server.URL)
		require.NoError(t, err)
		s.replicas = append(s.replicas, replica)
	}
	return s
}

// start replaces a process without letting it save, as a kill does.
func (s *site) start(i int) {
	now := func() time.Time { return s.now }
	p := &process{
		store: audit.NewStore(s.audit, budget.NewAllowance(budget.ForAudit, 2), now, zap.NewNop()),
		log:   audit.NewLog(io.Discard),
		recorder: history.NewRecorder(history.Options{
			ConfigMaps: s.history, Allowance: budget.NewAllowance(budget.ForHistory, 2), Now: now, Log: zap.NewNop(),
			State: func() history.State { return history.State(config.Enforce) },
		}),
	}
	p.log.Keep = p.store.Add
	p.handler = adminapi.NewHandler(adminapi.Sources{
		Status:  func() adminapi.Status { return adminapi.Status{} },
		History: p.recorder.View, Tracker: churn.New(1, now), Audit: p.log, Kept: p.store,
	})
	s.processes[i] = p
	s.save(p, false)
}

func (s *site) save(p *process, last bool) {
	p.store.SaveIfDue(s.t.Context(), last)
	p.recorder.SaveIfDue(s.t.Context(), last)
}

// pass lets up to ten seconds go by. The stand-in has no watch, so each process is made to look at the ConfigMaps.
func (s *site) pass(d time.Duration) {
	s.now = s.now.Add(d)
	for _, p := range s.processes {
		p.recorder.View(s.t.Context())
		p.store.Read(s.t.Context())
		s.save(p, false)
	}
}

func (s *site) refuse(p *process) {
	d := &admission.Decision{
		Time: s.now, Judged: true, Request: &review.Request{}, Mode: config.Enforce, Rule: admission.RuleSizeLimit,
		Outcome: admission.Outcome{Action: admission.Reject, Enforced: true}, AvoidedBytes: 1 + s.rng.Int64N(1e6),
		Object: fleet.Object{Kind: fleet.Bundle, Name: fmt.Sprint("bundle-", len(s.writes))},
	}
	p.recorder.OnDecision(d)
	p.log.OnDecision(d)
	s.writes = append(s.writes, d)
}

func (s *site) damage(api *cmstoretest.Server, key, laterText string) string {
	if api.Stored == nil || len(api.Stored.BinaryData[key]) == 0 || s.laterFormat[key] != nil {
		return "nothing"
	}
	value := api.Stored.BinaryData[key]
	switch s.rng.IntN(7) {
	case 0, 1:
		api.Stored = nil
		return "delete"
	case 2:
		value[len(value)/2] ^= 0x10
		return "flip a bit of"
	case 3:
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		_, err := io.WriteString(packer, laterText)
		require.NoError(s.t, errors.Join(err, packer.Close()))
		api.Stored.BinaryData[key], s.laterFormat[key] = packed.Bytes(), packed.Bytes()
		return "upgrade"
	case 4:
		api.Stored.BinaryData[key] = value[:max(0, len(value)-4)]
		return "cut the trailer of"
	}
	api.Stored.BinaryData[key] = value[:s.rng.IntN(len(value))]
	return "truncate"
}

// step does one thing at random, and reports whether that was a fault.
func (s *site) step(faults bool) (fault bool) {
	i, roll, event := s.rng.IntN(2), s.rng.IntN(30), "write"
	outage := s.history.WriteError != nil
	// A process that can never write to the ConfigMap leaves no trace, so no answer can tell that it ran.
	traceable := !outage && s.laterFormat[historyKey] == nil
	switch {
	case roll < 3 && traceable:
		event = "restart"
		s.save(s.processes[i], true)
		s.start(i)
	case roll < 5 && outage:
		event = "end the outage"
		s.history.WriteError, s.audit.WriteError = nil, nil
		s.pass(10 * time.Second)
		s.pass(10 * time.Second)
	case !faults || roll > 9:
		s.refuse(s.processes[i])
	case roll == 5 && s.laterFormat[historyKey] == nil:
		event, fault = "kill, which ends any outage", true
		s.refuse(s.processes[i])
		s.history.WriteError, s.audit.WriteError = nil, nil
		s.start(i)
	case roll == 6:
		event, fault = "begin an outage", true
		s.history.WriteError, s.audit.WriteError = errors.New("etcd is full"), errors.New("etcd is full")
	case roll == 7:
		event, fault = "lose an answer", true
		s.history.LoseAnswer, s.audit.LoseAnswer = true, true
	case roll == 8:
		event, fault = s.damage(s.history, historyKey, `{"format":"bundleguard-history/v2"}`)+" the history", true
	case roll == 9:
		event, fault = s.damage(s.audit, auditKey, `{"audit":"bundleguard/v2"}`+"\n")+" the audit", true
	}
	s.events = append(s.events, s.now.Format(time.TimeOnly)+fmt.Sprint(" ", i, " ", event))
	s.pass(time.Duration(1+s.rng.IntN(9)) * time.Second)
	return fault
}

// check asks both commands, and reports whether both answers were complete.
func (s *site) check(since time.Time) (complete bool) {
	period, err := guardhistory.Ask(s.t.Context(), s.replicas, nil, guardhistory.Question{Since: since})
	require.NoError(s.t, err)
	filter := audit.Filter{Since: since, Rules: []admission.Rule{admission.RuleSizeLimit}}
	listing, err := auditcmd.FromGuards(s.t.Context(), s.replicas, filter)
	require.NoError(s.t, err)

	var avoided int64
	var want, got []string
	for _, d := range s.writes {
		if !d.Time.Before(period.Since) {
			avoided += d.AvoidedBytes
		}
		if !d.Time.Before(since) {
			want = append(want, d.Object.Name)
		}
	}
	for _, record := range listing.Records {
		got = append(got, record.Name)
	}
	require.LessOrEqual(s.t, period.AvoidedBytes, avoided, "a write counted twice: %q", s.events)
	if period.Coverage.Complete {
		require.Equal(s.t, avoided, period.AvoidedBytes, "%q", s.events)
	}
	if listing.Complete {
		require.Equal(s.t, want, got, "%q", s.events)
	}
	return period.Coverage.Complete && listing.Complete
}

func TestAnAnswerIsRightOrPartialThroughKillsOutagesAndDamage(t *testing.T) {
	var completeAfterFaults int
	for seed := range uint64(24) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := newSite(t, seed)
			began, faulted := s.now, false
			for step := range 40 {
				faulted = s.step(seed%8 != 0 && step > 5) || faulted
				since := []time.Time{{}, began, began.Add(s.now.Sub(began) / 2).Truncate(time.Second)}[step%3]
				complete := s.check(since)
				require.True(t, complete || faulted, "partial with no fault: %q", s.events)
				if complete && faulted {
					completeAfterFaults++
				}
			}
			for key, api := range map[string]*cmstoretest.Server{historyKey: s.history, auditKey: s.audit} {
				later := s.laterFormat[key]
				require.True(t, later == nil || slices.Equal(later, api.Stored.BinaryData[key]), "%s was overwritten",
					key)
			}
		})
	}
	require.Greater(t, completeAfterFaults, 20, "calling everything partial is no answer")
}
