package audit

import (
	"encoding/json"
	"errors"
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
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/review"
)

func savedRecord(name string) Record {
	return Record{
		Format: Format, Time: time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC),
		Action: admission.Outcome{Action: admission.Reject, Enforced: true}, Rule: admission.RuleChurnBudget,
		Kind: "BundleDeployment", Namespace: "cluster-x", Name: name, Bundle: "fleet-default/shop",
		Writer: "system:serviceaccount:a:b",
		Paths:  []string{"status.x"}, Message: `a "quoted" {brace}`, Count: 1,
	}
}

func savedLine(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func readNames(t *testing.T, text string) (string, ReadCounts) {
	t.Helper()
	var names []string
	counts, err := Read(strings.NewReader(text), func(r Record) error { names = append(names, r.Name); return nil })
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(names, " "), counts
}

func TestReadFindsRecordsHoweverTheyWereSaved(t *testing.T) {
	a, b := savedLine(savedRecord("a")), savedLine(savedRecord("b"))
	indented, _ := json.MarshalIndent(map[string]any{
		"replicas": []map[string]string{{"name": "x"}}, "records": []Record{savedRecord("a"), savedRecord("b")},
	}, "", "  ")
	for name, text := range map[string]string{
		"an audit file":       a + "\n" + b + "\n",
		"CRLF, no last break": a + "\r\n\r\n" + b,
		"a pod's log":         `{"level":"info","msg":"serving"}` + "\n" + a + "\npanic: {\n{\n" + b + "\n",
		"kubectl's prefixes":  "[pod/g-1/guard] 2026-03-01T12:00:00Z " + a + "\n2026-03-01T12:00:00Z stdout F " + b,
		"Docker's log driver": savedLine(map[string]string{"log": a + "\n"}) + "\n" +
			savedLine(map[string]string{"log": b}),
		"audit -o json":          string(indented),
		"a compact array":        "[" + a + "," + b + "]",
		"after a very long line": a + "\n" + strings.Repeat("x", 3*maxLine) + "\n" + b,
	} {
		if got, counts := readNames(t, text); got != "a b" || counts.Damaged > 0 {
			t.Errorf("%s: read %q, %+v", name, got, counts)
		}
	}
}

func TestReadCountsTornRecordsAndGoesOn(t *testing.T) {
	a := savedLine(savedRecord("a"))
	got, counts := readNames(t, "other\n"+a[:60]+"\n"+a+"\n"+a[:90])
	if want := (ReadCounts{Records: 1, Damaged: 2, FirstDamagedLine: 2, OtherLines: 1}); got != "a" || counts != want {
		t.Errorf("read %q, %+v", got, counts)
	}
}

func TestReadDoesNotPassOverALaterFormatInSilence(t *testing.T) {
	later := savedRecord("a")
	later.Format = "bundleguard/v2"
	_, counts := readNames(t, savedLine(later)+"\n"+`{"userAgent":"bundleguard/v1.2.0"}`)
	if counts.Damaged != 1 ||
		counts.OtherLines != 1 {
		t.Errorf("%+v", counts)
	}
}

func TestFilter(t *testing.T) {
	sum := savedRecord("shop")
	sum.Since = sum.Time.Add(-time.Minute)
	for i, c := range []struct {
		filter Filter
		want   bool
	}{
		{Filter{}, true},
		{Filter{Since: sum.Time}, true}, {Filter{Since: sum.Time.Add(1)}, false},
		{Filter{Until: sum.Since}, true}, {Filter{Until: sum.Since.Add(-1)}, false},
		{Filter{Namespace: "cluster-x"}, true}, {Filter{Namespace: "fleet-default"}, true},
		{Filter{Namespace: "fleet"}, false},
		{Filter{Kind: "bundledeployment", Name: "shop"}, true}, {Filter{Kind: "Bundle"}, false},
		{Filter{Name: "sho"}, false},
		{Filter{Writer: "a:b"}, true}, {Filter{Writer: "admin"}, false},
		{Filter{Rules: []admission.Rule{admission.RuleNoop, admission.RuleChurnBudget}}, true},
		{Filter{Rules: []admission.Rule{admission.RuleNoop}}, false},
		{Filter{Actions: admission.Outcomes(admission.Absorb)}, false},
	} {
		if got := c.filter.Matches(&sum); got != c.want {
			t.Errorf("%d: %+v matches: %v", i, c.filter, got)
		}
	}
}

func TestReadFilesTakesBackupsOldestFirstAndNothingElse(t *testing.T) {
	dir := t.TempDir()
	for file, name := range map[string]string{
		"audit.jsonl": "c", "audit-2026-03-01T11-00-00.000.jsonl": "b", "audit-2026-02-01T11-00-00.000.jsonl": "a",
		"audit-copy.jsonl": "x",
	} {
		if err := os.WriteFile(filepath.Join(dir, file), []byte(savedLine(savedRecord(name))), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var names []string
	kept, err := ReadFiles(filepath.Join(dir, "audit.jsonl"),
		func(r Record) error { names = append(names, r.Name); return nil })
	if err != nil || kept != (FileState{Readable: true}) || !slices.Equal(names, []string{"a", "b", "c"}) {
		t.Errorf("read %v, %+v, %v", names, kept, err)
	}
	if kept, err := ReadFiles(os.DevNull, nil); err != nil || kept.Readable {
		t.Errorf("a device: %+v, %v", kept, err)
	}
}

func FuzzReadAgreesWithEncodingJSON(f *testing.F) {
	f.Add(savedLine(savedRecord("a")) + "\n{\n\"audit\": \"" + Format + "\"\n}")
	f.Fuzz(func(t *testing.T, text string) {
		seen := 0
		counts, err := Read(strings.NewReader(text), func(r Record) error {
			seen++
			if r.Format != Format {
				t.Errorf("took %+v for a record", r)
			}
			return nil
		})
		if err != nil || counts.Records != seen {
			t.Errorf("%+v, %v after %d records", counts, err, seen)
		}

		// Whatever came before it, and whatever it holds, a record on a line of its own reads as encoding/json reads
		// it.
		line, err := json.Marshal(
			Record{Format: Format, Time: time.Unix(1, 0).UTC(), Message: text[:min(len(text), 1000)]},
		)
		var want, last Record
		if err := errors.Join(err, json.Unmarshal(line, &want)); err != nil {
			t.Fatal(err)
		}
		_, err = Read(strings.NewReader(text+"\n"+string(line)), func(r Record) error { last = r; return nil })
		if err != nil || !reflect.DeepEqual(last, want) {
			t.Errorf("%s was read as %+v: %v", line, last, err)
		}
	})
}

func TestReadTakesTheAPIServersAuditLog(t *testing.T) {
	const hook = "bundles.validate.bundleguard.internal"
	want := savedRecord("shop")
	want.Operation, want.Code, want.DryRun, want.Size, want.Commit = "CREATE", 413, true, 7, "0123abc"
	annotations := map[string]string{"authorization.k8s.io/decision": "allow", "another.example/fingerprint": "x"}
	decision := &admission.Decision{
		Request: &review.Request{}, Outcome: want.Action, Rule: want.Rule, Size: want.Size, Mode: config.Enforce,
		Object: fleet.Object{Kind: want.Kind, Name: want.Name, Bundle: want.Bundle, Commit: want.Commit},
		Result: dedupe.Result{Class: dedupe.Change, Paths: want.Paths, After: 0xaa},
	}
	want.Class, want.Mode, want.Fingerprint = "change", "enforce", decision.After.String()
	for key, value := range decision.AuditAnnotations() {
		annotations[hook+"/"+key] = value
	}
	event := func(stage, message string, objectSize int) string {
		return `{"kind":"Event","apiVersion":"audit.k8s.io/v1","auditID":"1",` +
			`"stage":"` + stage + `","requestURI":"/apis/x?dryRun=All",` +
			`"user":{"username":"admin"},"impersonatedUser":{"username":"system:serviceaccount:a:b"},` +
			`"userAgent":"bundleguard/v1.0.0",` +
			`"objectRef":{"resource":"bundledeployments","namespace":"cluster-x","name":"shop",` +
			`"apiGroup":"fleet.cattle.io"},` +
			`"responseStatus":{"code":413,"message":` + savedLine(
			message,
		) + `},"requestObject":"` + strings.Repeat("x", objectSize) + `",` +
			`"requestReceivedTimestamp":"2026-03-01T12:00:00.000000Z","annotations":` + savedLine(
			annotations,
		) + "}"
	}
	refusal := `admission webhook "` + hook + `" denied the request: ` + want.Message
	text := strings.Join([]string{
		event("RequestReceived", refusal, 0), event("ResponseComplete", refusal, 0),
		"prefix " + event("ResponseComplete", refusal, 2<<20),
		`{"kind":"EventList","apiVersion":"audit.k8s.io/v1","items":[` + event("ResponseComplete", refusal, 0) + "]}",
		event("ResponseComplete", "Invalid value: s3cret", 0), event("ResponseComplete", refusal, maxEvent),
		strings.TrimSuffix(event("ResponseComplete", refusal, 0), "}"),
	}, "\r\n")

	var got []Record
	counts, err := Read(strings.NewReader(text), func(r Record) error { got = append(got, r); return nil })
	require.NoError(t, err)
	failedElsewhere := want
	failedElsewhere.Code, failedElsewhere.Message = 0, ""
	require.Equal(t, []Record{want, want, want, failedElsewhere}, got)
	require.Equal(t, ReadCounts{Records: 4, Damaged: 2, FirstDamagedLine: 6, OtherLines: 1}, counts)
}
