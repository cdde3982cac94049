package adminapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/review"
)

func serve(t *testing.T, handler http.Handler) *Replica {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	replica, err := AtURL(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	return replica
}

// process is one life of a guard, as far as its audit goes.
func process(t *testing.T, file string) (*audit.Log, *Replica) {
	t.Helper()
	out := io.Discard
	if file != "" {
		var err error
		out, err = audit.OpenFile(file)
		if err != nil {
			t.Fatal(err)
		}
	}
	log := audit.NewLog(out)
	kept := audit.NewStore(nil, nil, time.Now, zap.NewNop())
	log.Keep = kept.Add
	return log, serve(t, NewHandler(Sources{Tracker: churn.New(1, time.Now), Audit: log, Kept: kept, AuditFile: file}))
}

func record(log *audit.Log, action admission.Action, names ...string) {
	for _, name := range names {
		log.OnDecision(
			&admission.Decision{
				Time:    time.Now(),
				Judged:  true,
				Outcome: admission.Outcome{Action: action, Enforced: true},
				Request: &review.Request{},
				Object:  fleet.Object{Name: name, UID: name},
			},
		)
	}
}

func ask(t *testing.T, replica *Replica, query AuditQuery) (string, AuditEnd) {
	t.Helper()
	page, err := replica.Audit(t.Context(), query)
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, r := range page.Records {
		names = append(names, r.Name)
	}
	return strings.Join(names, " "), page.AuditEnd
}

func TestAuditFileOutlastsARestart(t *testing.T) {
	file := filepath.Join(t.TempDir(), "audit.jsonl")
	before, _ := process(t, file)
	record(before, admission.Reject, "old")
	log, replica := process(t, file)
	record(log, admission.Reject, "new")
	record(log, admission.Absorb, "growing")

	got, end := ask(t, replica, AuditQuery{Pending: true})
	if got != "old new growing" || !end.FromFile || end.Gone || !end.Since.Before(end.Cursor.Started) {
		t.Errorf("read %q, %+v", got, end)
	}
	got, _ = ask(t, replica,
		AuditQuery{Filter: audit.Filter{Name: "old", Actions: admission.Outcomes(admission.Reject)}})
	if got != "old" {
		t.Errorf("filtered: %q", got)
	}

	for hour := range 4 {
		err := os.WriteFile(strings.Replace(file, ".jsonl", fmt.Sprintf("-2026-01-01T0%d-00-00.000.jsonl", hour), 1),
			nil, 0o600)
		if err != nil {
			t.Fatal(err)
		}
	}
	if _, end := ask(t, replica, AuditQuery{}); !end.Gone {
		t.Error("with all backups in use, older records must count as gone")
	}
}

func TestAuditSaysWhenMemoryHasForgotten(t *testing.T) {
	log, replica := process(t, "")
	log.Write(audit.Record{Time: time.Now(), Rule: admission.RuleSizeLimit, Name: "oversized"})
	for i := range 3000 {
		record(log, admission.Reject, fmt.Sprint(i))
	}
	got, end := ask(t, replica, AuditQuery{Kept: true, Filter: audit.Filter{Name: "oversized"}})
	if got != "oversized" ||
		end.Kept.Full {
		t.Errorf("routine records displaced a size refusal: %q, %+v", got, end.Kept)
	}
	got, end = ask(t, replica, AuditQuery{})
	if !end.Gone || end.FromFile || !strings.HasSuffix(got, " 2999") ||
		!end.Since.After(end.Cursor.Started) {
		t.Errorf("%+v", end)
	}
}

func TestCursorGivesEachRecordOnceAndSurvivesARestart(t *testing.T) {
	log, replica := process(t, "")
	record(log, admission.Reject, "a", "b")
	_, end := ask(t, replica, AuditQuery{})
	record(log, admission.Reject, "c")
	if got, _ := ask(t, replica, AuditQuery{After: &end.Cursor}); got != "c" {
		t.Errorf("after the cursor: %q", got)
	}
	log, replica = process(t, "")
	record(log, admission.Reject, "d")
	if got, _ := ask(t, replica, AuditQuery{After: &end.Cursor}); got != "d" {
		t.Errorf("after a restart: %q", got)
	}
}

func TestHandlerAnswersOnlyReadsOnLoopback(t *testing.T) {
	handler := NewHandler(Sources{Tracker: churn.New(1, time.Now)})
	for _, c := range []struct {
		method, target, peer string
		want                 int
	}{
		{http.MethodGet, "http://localhost/v1/churn", "127.0.0.1:9", http.StatusOK},
		{http.MethodGet, "http://[::1]:8081/v1/churn", "[::1]:9", http.StatusOK},
		{http.MethodGet, "http://localhost/v1/churn", "192.0.2.7:9", http.StatusForbidden},
		{http.MethodGet, "http://rebound.example/v1/churn", "127.0.0.1:9", http.StatusForbidden},
		{http.MethodPost, "http://localhost/v1/churn", "127.0.0.1:9", http.StatusMethodNotAllowed},
		{http.MethodGet, "http://localhost/v1/churn?limit=many", "127.0.0.1:9", http.StatusBadRequest},
		{http.MethodGet, "http://localhost/v1/audit?since=then", "127.0.0.1:9", http.StatusBadRequest},
	} {
		request, response := httptest.NewRequest(c.method, c.target, nil), httptest.NewRecorder()
		request.RemoteAddr = c.peer
		handler.ServeHTTP(response, request)
		if response.Code != c.want {
			t.Errorf("%+v: %d", c, response.Code)
		}
	}
}

func TestURLMustBeOnLoopback(t *testing.T) {
	for address, fine := range map[string]bool{
		"http://127.0.0.1:8081/": true, "localhost:8081": true, "http://192.0.2.7:8081": false,
		"https://127.0.0.1:9443": false, "": false,
	} {
		if _, err := AtURL(address); (err == nil) != fine {
			t.Errorf("%q: %v", address, err)
		}
	}
}

func TestHalfAnAnswerIsAnError(t *testing.T) {
	cut := serve(t,
		http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, `{"record":{"name":"a"}}`) }))
	if _, err := cut.Audit(t.Context(), AuditQuery{}); err == nil || !strings.Contains(err.Error(), "broke off") {
		t.Errorf("an audit with no end: %v", err)
	}
	stuck := serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	stuck.timeout = 50 * time.Millisecond
	if _, err := stuck.Status(context.Background()); !errors.Is(err, errSilent) {
		t.Errorf("a stuck guard: %v", err)
	}
}
