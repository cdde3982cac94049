package audit_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/cmd/cmdtest"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/review"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/reviews"
	"github.com/bundleguard/bundleguard/test/story"
)

// jobWrite is an update of a Bundle that reaches one of two replicas. They come a minute apart.
type jobWrite struct {
	replica        int
	bundle, commit string
	refused        bool
}

// auditOf returns the lines that the replicas write. With forget, only refusals stay among their kept records.
func auditOf(t *testing.T, forget bool, writes ...jobWrite) string {
	var lines bytes.Buffer
	var kept []audit.Record
	logs := []*audit.Log{audit.NewLog(&lines), audit.NewLog(&lines)}
	for _, log := range logs {
		log.Keep = func(r audit.Record) {
			if !forget || r.IsWrite() {
				kept = append(kept, r)
			}
		}
	}
	for i, w := range writes {
		now, b := story.Start.Add(time.Duration(i)*time.Minute), reviews.Bundle(w.bundle, 2000)
		stored := fixture.JSON(b)
		b.Labels[fleet.CommitLabel], b.Spec = w.commit, reviews.Bundle(w.bundle, 30_000).Spec
		request, err := review.Parse(reviews.Write{User: "job", Stored: stored, Incoming: fixture.JSON(b)}.JSON())
		require.NoError(t, err)
		settings := config.Defaults()
		if w.refused {
			settings, err = config.Parse([]byte("size: {limit: 20Ki}"), nil)
			require.NoError(t, err)
		}
		engine := admission.Engine{
			Config: func() *config.Config { return settings }, Ledger: budget.NewLedger(1),
			Now: func() time.Time { return now },
		}
		logs[w.replica].OnDecision(engine.Admit(request))
		for tick := range 6 {
			logs[tick%2].RecordHalfApplied(kept, now.Add(time.Duration(tick)*time.Millisecond))
		}
	}
	return lines.String()
}

func TestACommitIsHalfAppliedOnlyUntilItIsMended(t *testing.T) {
	const is, was = "Commit %s of the GitRepo fleet-default/apps is half applied.",
		"Commit c1 of the GitRepo fleet-default/apps was half applied until 2026-03-01T12:0%d:00Z."
	start := []jobWrite{{0, "api", "c0", false}, {0, "api", "c1", false}, {1, "web", "c1", true}, {1, "db", "c1", true}}
	for name, c := range map[string]struct {
		then []jobWrite
		want []string
	}{
		"nothing follows":      {nil, []string{fmt.Sprintf(is, "c1")}},
		"a later commit":       {[]jobWrite{{1, "api", "c2", false}}, []string{fmt.Sprintf(was, 4)}},
		"a rollback":           {[]jobWrite{{0, "api", "c0", false}}, []string{fmt.Sprintf(was, 4)}},
		"one of two is let in": {[]jobWrite{{0, "web", "c1", false}}, []string{fmt.Sprintf(is, "c1")}},
		"both are let in": {
			[]jobWrite{{0, "web", "c1", false}, {1, "db", "c1", false}}, []string{fmt.Sprintf(was, 5)},
		},
		"the next is refused too": {
			[]jobWrite{{0, "web", "c2", true}, {1, "api", "c2", false}},
			[]string{fmt.Sprintf(was, 5), fmt.Sprintf(is, "c2")},
		},
		"it is tried again": {
			[]jobWrite{{0, "api", "c2", false}, {1, "web", "c1", true}}, []string{fmt.Sprintf(is, "c1")},
		},
	} {
		t.Run(name, func(t *testing.T) {
			log := auditOf(t, false, append(start[:4:4], c.then...)...)
			cmdtest.Run(t, log, "bundleguard audit - --object web").Expect(t, 0, c.want...)
			cmdtest.Run(t, cmdtest.Run(t, log, "bundleguard audit - -o json").Out, "bundleguard audit -").Expect(t, 0,
				c.want...)
		})
	}

	log := auditOf(t, true, append(start, jobWrite{0, "api", "c2", false}, jobWrite{0, "web", "c2", false})...)
	assert.Equal(t, 1, strings.Count(log, `"action":"resolved"`), "a displaced record is not written again")
}
