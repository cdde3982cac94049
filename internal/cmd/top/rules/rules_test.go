package rules_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/cmd/source"
	"github.com/bundleguard/bundleguard/internal/cmd/top"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/printers"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/story"
)

// propose returns the findings in a story, and the rules printed for it beside some installed ones.
func propose(t *testing.T, s *story.Story, installed string) ([]top.Finding, *config.Config, string) {
	t.Helper()
	snapshot, covered := s.Replay(t, "", churn.Query{})
	answer := &source.Answer{Churn: snapshot, Coverage: covered}
	ranking := top.Rank(answer, churn.Query{})
	proposal := ranking.Propose(answer)
	before, err := config.Parse([]byte(installed), nil)
	require.NoError(t, err)
	proposal.Installed = before.Declared
	var text bytes.Buffer
	proposal.Print(printers.NewPage(&text))
	after, err := config.Parse(text.Bytes(), nil)
	require.NoError(t, err, text.String())
	return ranking.Findings, after, strings.Join(strings.Fields(strings.ReplaceAll(text.String(), "#", "")), " ")
}

func stamp(n int) string { return story.Start.Add(time.Duration(n) * time.Second).Format(time.RFC3339) }

// repeat has some writers take turns at one object. In fields, TIME is a new time on each write, COUNT a rising number,
// and FLIP 0 or 1.
func repeat(kind, fields string, writers ...string) *story.Story {
	s := story.New()
	for n := range 30 {
		s.Put(writers[n%len(writers)], kind, "w\n- kind: Secret",
			strings.NewReplacer("TIME", stamp(n), "COUNT", fmt.Sprint(n), "FLIP", fmt.Sprint(n%2)).Replace(fields))
	}
	return s
}

const widget = "Widget.example.com"

func TestOnlyWhatIsSafeToHoldGetsARule(t *testing.T) {
	for _, c := range []struct {
		kind, fields string
		writers      int
		noise        []string
		why          string
	}{
		{widget, `"status":{"seen":"TIME","load":"1FLIP0m","bytes":COUNT}`, 1,
			[]string{"status.bytes", "status.load", "status.seen"}, ""},
		{"ConfigMap", `"data":{"last.sync":"TIME"}`, 1, []string{"data.last.sync"}, ""},
		{widget, `"status":{"seen":"TIME"}`, 2, nil, "two writers"},
		{widget, `"spec":{"replicas":FLIP}`, 2, nil, "two writers"},
		{widget, `"status":{"phase":"pFLIP","seen":"TIME"}`, 1, nil, "the field is a state"},
		{widget, `"status":{"readyReplicas":FLIP}`, 1, nil, "the field is a state"},
		{widget, `"spec":{"renewTime":"TIME"}`, 1, nil, "something may act on"},
		{widget, `"spec":{"count":COUNT}`, 1, nil, ""},
		{"ConfigMap", `"data":{"state":"leader a at TIME"}`, 1, nil, "change more than timestamps"},
		{"Deployment.apps", `"status":{"seen":"TIME"}`, 1, nil, "only custom resources and ConfigMaps"},
	} {
		findings, after, text := propose(t, repeat(c.kind, c.fields, []string{"a", "b"}[:c.writers]...), "")
		assert.Contains(t, text, c.why, c.fields)
		assert.Equal(t, c.noise != nil, findings[0].Stoppable, c.fields)
		if c.noise == nil {
			assert.Empty(t, after.Declared, c.fields)
		} else if assert.Len(t, after.Declared, 1, c.fields) {
			assert.Equal(t, c.noise, after.Declared[0].Noise)
			assert.Equal(t, config.Observe, after.Declared[0].Mode)
		}
	}
}

func TestInstalledEntriesAreKeptAndAnEnforcedOneIsNotWidened(t *testing.T) {
	const installed = "kinds: [{kind: ConfigMap, resource: configmaps, refresh: 0, noise: [data.at], size: {limit: " +
		"1e5}, creates: {bytes: 1M}}, " +
		"{group: example.com, kind: Widget, resource: widgets, noise: [status.old], mode: %s}]"
	for mode, want := range map[string][]string{"observe": {"status.old", "status.seen"}, "enforce": {"status.old"}} {
		before, err := config.Parse(fmt.Appendf(nil, installed, mode), nil)
		require.NoError(t, err)
		_, after, text := propose(t, repeat(widget, `"status":{"seen":"TIME"}`, "a"), fmt.Sprintf(installed, mode))
		require.Len(t, after.Declared, 2)
		assert.Equal(t, before.Declared[0], after.Declared[0])
		assert.Equal(t, want, after.Declared[1].Noise)
		assert.Contains(t, text, "status.seen")
	}
}

func TestObjectsThatComeAndGoAreOneFindingForTheirKind(t *testing.T) {
	s := story.New()
	for n := range 40 {
		name := fmt.Sprintf("%c%c-report", 'a'+n/20, 'a'+n%20)
		s.Put("scanner", widget, name, `"text":"`+strings.Repeat("x", 30_000)+`"`)
		s.Delete(widget, name)
	}
	findings, after, _ := propose(t, s, "")
	require.Len(t, findings, 1)
	assert.Equal(t, "come-and-go scanner 40 were created, and 40 seen to be deleted.",
		findings[0].Cause.ID+" "+findings[0].Writer+" "+findings[0].Cause.Evidence)
	assert.Equal(t, "768", after.Declared[0].Creates.BytesPerSecond, "a twentieth of 30 KB every two seconds")
}

func TestCommitsAreOneFindingForTheirGitRepo(t *testing.T) {
	s := story.New()
	var perCommit int
	for _, name := range []string{"shop-web", "shop-db"} {
		bundle, deployments := story.Deployed(name, 100_000, 10)
		bundle.Status.ObservedGeneration = bundle.Generation
		for commit := range 2 {
			relabel := func(user string, o client.Object) {
				s.Update(user, o, func() { o.GetLabels()[fixture.CommitLabel] = fmt.Sprint("commit", commit) })
				perCommit += commit * len(fixture.JSON(o))
			}
			relabel("fleet", bundle)
			for _, d := range deployments {
				relabel("fleetcontroller", d)
			}
		}
	}
	findings, after, _ := propose(t, s, "")
	require.Len(t, findings, 1)
	assert.Equal(t, "GitRepo fleet-default/apps", findings[0].Subject)
	assert.InEpsilon(t, 2*perCommit, findings[0].WrittenBytes, 0.02)
	assert.Contains(t, findings[0].Cause.Evidence,
		"Each commit stores about "+printers.Bytes(findings[0].WrittenBytes/2))
	assert.Contains(t, findings[0].Cause.Remedy, "--set noop.commits=absorb")
	assert.Equal(t, config.Absorb, after.Commits)
}
