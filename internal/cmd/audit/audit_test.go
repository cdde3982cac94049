package audit_test

import (
	"bytes"
	"context"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/internal/cmd"
	auditcmd "github.com/bundleguard/bundleguard/internal/cmd/audit"
	"github.com/bundleguard/bundleguard/internal/cmd/cmdtest"
	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
	"github.com/bundleguard/bundleguard/internal/printers"
	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/story"
)

func auditLine(hour int, name, writer string, action string, rule admission.Rule) string {
	line, _ := json.Marshal(audit.Record{
		Format: audit.Format, Time: story.Start.Add(time.Duration(hour) * time.Hour),
		Action: admission.ParseOutcome(action), Rule: rule,
		Kind: "Bundle", Namespace: "fleet-default", Name: name, Writer: writer, Count: 1, Bytes: 2048,
	})
	return string(line) + "\n"
}

var podLog = `{"level":"info","msg":"serving"}` + "\n" +
	auditLine(2, "c", "controller", "would_reject", admission.RuleChurnBudget) +
	auditLine(0, "a", "controller", "reject", admission.RuleChurnBudget) +
	auditLine(1, "b", "=cmd|'/c calc'\x1b[2J", "reject", admission.RuleSizeLimit) +
	auditLine(3, "d", "agent", "absorb", admission.RuleNoop)

func TestAuditFiltersAFile(t *testing.T) {
	file := cmdtest.SaveFile(t, "pod.log", podLog)
	for flags, want := range map[string]string{
		"": "abc", "--action all": "abcd", "--action absorb": "d", "--tail 1": "c", "--rule size-limit,noop": "b",
		"--writer contr":               "ac",
		"--since 2026-03-01T13:00:00Z": "bc", "--until 2026-03-01T14:30:00+02:00": "a", "--since 2026-03-02": "",
		"--object b": "b", "--object bundle/b": "b", "--object fleet-default/b": "b", "bundle/b": "b",
		"--object bd/b":             "",
		"--rule sample-budget,noop": "d", "--rule noop": "", "--action defer": "", "--since 5000w": "abc",
		"-n other": "", "-n other -A": "abc", file: "abc",
	} {
		got := ""
		for _, record := range cmdtest.Decode[auditcmd.Listing](t, cmdtest.Run(t, "", "bundleguard audit "+
			"-o json "+file+" "+flags)).Records {
			got += record.Name
		}
		if got != want {
			t.Errorf("%q: %q, want %q", flags, got, want)
		}
	}
}

func TestAuditFindsADeclaredKindByAnyOfItsNames(t *testing.T) {
	log := strings.Replace(auditLine(0, "a", "w", "reject", admission.RuleCreateBudget),
		`"Bundle","namespace":"fleet-default"`, `"Token.management.cattle.io","namespace":""`, 1)
	for _, flags := range []string{
		"--object token/a", "--object tokens.management.cattle.io/a", "Token.management.cattle.io/a", "--object a",
	} {
		cmdtest.Run(t, log, "bundleguard audit - "+flags).Expect(t, 0, "token.management.cattle.io/a")
	}
	cmdtest.Run(t, log, "bundleguard audit - --object token.ext.cattle.io/a").Expect(t, 0, "No record matches.")
}

func TestAuditFormatsKeepTextAsText(t *testing.T) {
	cmdtest.Run(t, podLog, "bundleguard audit -").Expect(t, 0,
		"From standard input, 2026-03-01T12:00:00Z to 2026-03-01T15:00:00Z (3h).", `bundle/b =cmd|'/c calc'\x1b[2J`)

	got := cmdtest.Run(t, podLog, "bundleguard audit - -o csv").Expect(t, 0)
	rows, err := csv.NewReader(strings.NewReader(got.Out)).ReadAll()
	if err != nil || len(rows) != 4 || rows[0][16] != "writer" || rows[2][16] != `'=cmd|'/c calc'\x1b[2J` ||
		!strings.HasPrefix(got.ErrOut, "From standard input") {
		t.Errorf("%v in:\n%s%s", err, got.Out, got.ErrOut)
	}
	saved := cmdtest.Run(t, podLog, "bundleguard audit - -o json").Out
	if again := cmdtest.Run(t, saved, "bundleguard audit - -o csv"); again.Out != got.Out {
		t.Errorf("its own JSON reads back as:\n%s", again.Out)
	}
}

func TestAuditSumsRecordsUp(t *testing.T) {
	for by, want := range map[string]string{
		"rule": "churn-budget,reject,2026-03-01T12:00:00Z,2026-03-01T12:00:00Z,1,2048,kept-out\n" +
			"churn-budget,would_reject,2026-03-01T14:00:00Z,2026-03-01T14:00:00Z,1,2048,avoidable\n",
		"action":  "reject,reject,2026-03-01T12:00:00Z,2026-03-01T13:00:00Z,2,4096,kept-out\nabsorb,absorb,",
		"writer":  "'=cmd",
		"object":  "bundle/fleet-default/a,reject,2026-03-01T12:00:00Z,2026-03-01T12:00:00Z,1,2048,kept-out\n",
		"gitrepo": ",\"absorb,reject\",2026-03-01T12:00:00Z,2026-03-01T15:00:00Z,3,6144,kept-out\n,would_reject,",
	} {
		got := cmdtest.Run(t, podLog, "bundleguard audit - --action all -o csv --group-by "+by).Out
		if !strings.HasPrefix(got, by+",actions,first,last,count,bytes,outcome\n"+want) {
			t.Errorf("by %s:\n%s", by, got)
		}
	}
	cmdtest.Run(
		t,
		podLog,
		"bundleguard audit - --group-by gitrepo",
	).Expect(t, 0, "GITREPO ACTIONS FIRST LAST COUNT BYTES OUTCOME", "(Bundle with no gitrepo) reject",
		"2 4.00 KiB avoided",
		"--action all adds")
	cmdtest.Run(t, podLog, "bundleguard audit - --group-by rule -f").Expect(t, cmdutil.ExitFailed)
}

func TestAuditNamesTheBundlesThatTookARefusedCommit(t *testing.T) {
	line := func(r audit.Record, action, commit string) string {
		r.Format, r.Time, r.Action, r.Namespace, r.GitRepo, r.Commit = audit.Format, story.Start,
			admission.ParseOutcome(action), "fleet-default", "fleet-default/shop", commit
		text, _ := json.Marshal(r)
		return string(text) + "\n"
	}
	took := func(commit, changed string, relabelled ...string) string {
		return line(
			audit.Record{
				Rule:        audit.RuleRefusedCommit,
				Kind:        "GitRepo",
				Name:        "shop",
				Fingerprint: changed,
				Changed:     []string{changed},
				Relabelled:  relabelled,
			},
			"half_applied",
			commit,
		)
	}
	log := line(audit.Record{Rule: admission.RuleSizeLimit, Kind: "Bundle", Name: "shop-web"}, "reject", "c1") +
		took("c1", "shop-db", "shop-docs", "shop-api") + took("c1", "shop-api") + took("c2", "shop-other")
	const want = "Commit c1 of the GitRepo fleet-default/shop is half applied. 2 Bundles took it and changed: " +
		"shop-api and shop-db. 1 Bundle took it with no change but for the commit label: shop-docs."
	for _, flags := range []string{"", "--object bundle/shop-web", "--rule size-limit", "--action all"} {
		cmdtest.Run(t, log, "bundleguard audit - "+flags).Expect(t, 0, want)
	}
	cmdtest.Run(t, log, "bundleguard audit - --object shop-db").Expect(t, 0, "No record matches.")
	cmdtest.Run(t, cmdtest.Run(t, log, "bundleguard audit - -o json").Out, "bundleguard audit -").Expect(t, 0, want)
	out := cmdtest.Run(t, log, "bundleguard audit - -f").Expect(t, 0,
		"commit c1: 1 Bundle took it and changed: shop-db.").Out
	if strings.Contains(out, "shop-other") {
		t.Errorf("a commit whose refusal is not listed is in:\n%s", out)
	}
}

func TestAuditStreamsTheSameYAML(t *testing.T) {
	for _, records := range []int{0, 1, 130} {
		var log, want strings.Builder
		for i := range records {
			log.WriteString(auditLine(i, "a", "records:\n- x", "reject", admission.RuleNoop))
		}
		whole := cmdtest.Decode[auditcmd.Listing](t, cmdtest.Run(t, log.String(), "bundleguard audit - -o json"))
		if err := printers.YAML(&want, whole); err != nil {
			t.Fatal(err)
		}
		if got := cmdtest.Run(t, log.String(), "bundleguard audit - -o yaml").Out; got != want.String() {
			t.Errorf("%d records:\n%.2000s", records, got)
		}
	}
}

func TestAuditSaysWhatAFileLacks(t *testing.T) {
	torn := auditLine(4, "e", "w", "reject", admission.RuleNoop)[:70]
	cmdtest.Run(t, podLog+torn, "bundleguard audit -").Expect(t, 0,
		"PARTIAL: standard input has 1 unreadable record, the first on line 6.", "bundle/a")
	cmdtest.Run(t, "hello\n", "bundleguard audit -").Expect(t, 0, "holds no audit record, only 1 other line")
	cmdtest.Run(t, "", "bundleguard audit -").Expect(t, 0, "standard input is empty")
	cmdtest.Run(t, torn, "bundleguard audit -").Expect(t, cmdutil.ExitFailed)
	cmdtest.Run(t, podLog, "bundleguard audit - --since 2026-02-01").Expect(t, 0,
		"PARTIAL: The first record is from 2026-03-01T12:00:00Z")
}

type sharedBuffer struct {
	sync.Mutex
	text bytes.Buffer
}

func (b *sharedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(p)
}

func TestAuditFollowsAFileThroughRotation(t *testing.T) {
	line := func(name string) string { return auditLine(0, name, "w", "reject", admission.RuleNoop) }
	file := cmdtest.SaveFile(t, "audit.jsonl", line("a"))
	ctx, stop := context.WithCancel(t.Context())
	var out sharedBuffer
	code := make(chan int, 1)
	go func() {
		code <- cmd.Run(ctx, []string{"bundleguard", "audit", "-f", "-o", "json", file}, nil, &out, &out)
	}()
	await := func(want string) {
		t.Helper()
		cluster.Eventually(t, time.Minute, func() error {
			out.Lock()
			defer out.Unlock()
			if got := out.text.String(); got != want {
				return fmt.Errorf("printed:\n%s", got)
			}
			return nil
		})
	}

	await(line("a"))
	old, err := os.OpenFile(file, os.O_APPEND|os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer old.Close()
	fmt.Fprint(old, line("b"))
	if err := os.Rename(cmdtest.SaveFile(t, "next", line("c")), file); err != nil {
		t.Fatal(err)
	}
	await(line("a") + line("b") + line("c"))
	stop()
	if <-code != 0 {
		t.Error("an interrupt is how following ends, and no failure")
	}
}
