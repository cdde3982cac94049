package audit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/review"
)

func decided(uid string, action string, second int64) *admission.Decision {
	return &admission.Decision{
		Time: time.Unix(second, 0), Judged: true, Outcome: admission.ParseOutcome(action), Bytes: 10,
		Result: dedupe.Result{Class: dedupe.Noise},
		Object: fleet.Object{Kind: fleet.Bundle, Name: uid, UID: uid}, Request: &review.Request{},
	}
}

func recordsIn(t *testing.T, text string) (records []Record) {
	t.Helper()
	for line := range strings.Lines(text) {
		decoder := json.NewDecoder(strings.NewReader(line))
		decoder.DisallowUnknownFields()
		var record Record
		if err := decoder.Decode(&record); err != nil {
			t.Fatalf("%s: %v", line, err)
		}
		records = append(records, record)
	}
	return records
}

// testdata/v1.jsonl is the released format. It never changes: a later format gets a file of its own.
func TestTheFirstFormatIsStillReadAndWritten(t *testing.T) {
	released, err := os.ReadFile("testdata/v1.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	var written bytes.Buffer
	log, records := NewLog(&written), recordsIn(t, string(released))
	for _, record := range records {
		log.write(record)
	}
	if written.String() != string(released) {
		t.Errorf("got:\n%s", &written)
	}

	// The fields that were added since are written alike by both, too.
	full := records[0]
	full.Commit, full.Until = "0123abc", full.Time
	full.Changed, full.Relabelled = []string{"shop-web"}, []string{"shop-api"}
	full.AvoidedBytes, full.AvoidableBytes = new(int64(0)), new(int64(1))
	written.Reset()
	log.write(full)
	if written.String() != savedLine(full)+"\n" {
		t.Errorf("got %s", &written)
	}

	page, err := os.ReadFile("../../docs/audit.md")
	for field, value := range reflect.ValueOf(full).Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if value.IsZero() || !bytes.Contains(page, []byte("`"+name+"`")) {
			t.Errorf("%s is missing from the first sample or from docs/audit.md (%v)", name, err)
		}
	}
}

func TestEveryRejectionIsWrittenAndNoneSampled(t *testing.T) {
	var out bytes.Buffer
	log := NewLog(&out)
	for range maxRecent {
		for _, action := range []string{"reject", "would_reject", "pass"} {
			log.OnDecision(decided("a\n\x1b[2J", action, 1))
		}
	}
	log.Flush()
	got := recordsIn(t, out.String())
	if len(got) != 2*maxRecent || got[0].Name != "a\n\x1b[2J" ||
		strings.Contains(out.String(), "\x1b") {
		t.Errorf("%d records, the first %+v", len(got), got[0])
	}

	recent, forgotten, next := log.Since(5)
	if len(recent) != maxRecent || forgotten != maxRecent-5 || next != 2*maxRecent ||
		recent[maxRecent-1].Action.String() != "would_reject" {
		t.Errorf("%d remembered, %d forgotten, next %d", len(recent), forgotten, next)
	}
	recent, forgotten, _ = log.Since(next)
	if recent != nil || forgotten != 0 {
		t.Errorf("from the end: %d remembered, %d forgotten", len(recent), forgotten)
	}
}

func TestAbsorbedWritesAreSummedPerObject(t *testing.T) {
	var out bytes.Buffer
	log := NewLog(&out)
	dryRun := decided("a", "absorb", 9)
	dryRun.Request.DryRun = true
	for _, d := range []*admission.Decision{
		decided("a", "absorb", 1), decided("b", "absorb", 2), decided("a", "absorb", 3), dryRun,
	} {
		log.OnDecision(d)
	}
	if out.Len() > 0 || len(log.Pending()) != 2 {
		t.Fatalf("before the flush: %d pending, and written: %s", len(log.Pending()), &out)
	}
	log.Flush()
	log.Flush()
	var got []string
	for _, r := range recordsIn(t, out.String()) {
		got = append(got, fmt.Sprint(r.Name, " ", r.Count, r.Bytes, r.Since.Unix(), r.Time.Unix()))
	}
	if want := []string{"b 1 10 2 2", "a 2 20 1 3"}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestSumsAreBoundedAndNoneIsLost(t *testing.T) {
	var out bytes.Buffer
	log := NewLog(&out)
	for i := range maxSums + 7 {
		log.OnDecision(decided(fmt.Sprint(i), "absorb", 1))
	}
	if written := len(recordsIn(t, out.String())); written != maxSums || len(log.Pending()) != 7 {
		t.Errorf("%d written, %d pending", written, len(log.Pending()))
	}
}

func TestTheFileIsAppendedToAndRotated(t *testing.T) {
	name := filepath.Join(t.TempDir(), "audit.jsonl")
	if err := os.WriteFile(name, []byte("whole\ntorn"), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := OpenFile(name)
	if err != nil {
		t.Fatal(err)
	}
	line := strings.Repeat("x", 1<<20) + "\n"
	for range rotateAtMegabytes {
		if _, err := file.Write([]byte(line)); err != nil {
			t.Fatal(err)
		}
	}
	older, _ := filepath.Glob(strings.TrimSuffix(name, ".jsonl") + "-*.jsonl")
	if len(older) != 1 {
		t.Fatalf("rotated files: %q", older)
	}
	if text, err := os.ReadFile(older[0]); err != nil || !bytes.HasPrefix(text, []byte("whole\ntorn\nxxx")) {
		t.Errorf("the rotated file starts %.20q: %v", text, err)
	}
	_, err = OpenFile(
		filepath.Join(name, "below-a-file"),
	)
	if err == nil ||
		!strings.Contains(err.Error(), "cannot open the audit file") {
		t.Errorf("an impossible path: %v", err)
	}
}

func TestWarningsAreSummedAndEachExceptionIsKept(t *testing.T) {
	var out bytes.Buffer
	var kept []admission.Rule
	log := NewLog(&out)
	log.Keep = func(r Record) { kept = append(kept, r.Rule) }
	for _, rule := range []admission.Rule{
		admission.RuleSizeWarning, admission.RuleSizeException, admission.RuleExempt, admission.RuleSizeLimit,
	} {
		for _, dryRun := range []bool{false, false, true} {
			d := decided("a", "pass", 1)
			d.Rule, d.Object.Commit, d.Warnings, d.Request.DryRun = rule, "0123abc", []string{"large"}, dryRun
			if rule == admission.RuleSizeLimit {
				d.Action = admission.Reject
			}
			log.OnDecision(d)
		}
	}
	log.Flush()
	var got []string
	for _, r := range recordsIn(t, out.String()) {
		got = append(got, fmt.Sprint(r.Action, " ", r.Rule, " ", r.Commit, " ", r.Message, " x", r.Count))
	}
	exception, refusal := "warn size-exception 0123abc large x1", "would_reject size-limit 0123abc  x1"
	require.Equal(t, []string{exception, exception, refusal, refusal, refusal, "warn size-warning 0123abc large x2"},
		got)
	require.Equal(t, "[size-exception size-exception size-limit size-limit]", fmt.Sprint(kept))
}

func TestAFloodDisplacesOnlyItsOwn(t *testing.T) {
	var records []Record
	add := func(n int, rule admission.Rule, name func(int) (name, bundle string)) {
		for i := range n {
			r := Record{Time: time.Unix(int64(len(records)), 0), Rule: rule, Fingerprint: fmt.Sprint(len(records))}
			r.Name, r.Bundle = name(i)
			records = append(records, r)
		}
	}
	count := func(records []Record) map[string]int {
		counts := map[string]int{}
		for _, r := range records {
			counts[cmp.Or(r.Bundle, strings.TrimRight(r.Name, "0123456789"))]++
		}
		return counts
	}
	add(3, RulePause, func(int) (string, string) { return "pause", "" })
	add(1, admission.RuleSizeLimit, func(int) (string, string) { return "once", "" })
	add(100, admission.RuleSizeLimit, func(int) (string, string) { return "retried", "" })
	add(100, admission.RuleSizeLimit, func(i int) (string, string) { return fmt.Sprint(i), "on every cluster" })

	left, dropped := Trim(slices.Concat(records, records), 10)
	require.Equal(t, map[string]int{"pause": 3, "once": 1, "retried": 3, "on every cluster": 3}, count(left))
	require.Equal(t, 194, dropped)
	require.Equal(t, records[len(records)-1], left[9])

	add(100, admission.RuleSizeLimit, func(i int) (string, string) { return fmt.Sprint("many", i), "" })
	left, _ = Trim(records, 10)
	require.Equal(t, map[string]int{"pause": 3, "many": 7}, count(left))
}
