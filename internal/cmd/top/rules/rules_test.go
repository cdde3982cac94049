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

	"github.com/bundleguard/bundleguard/internal/cause"
	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/cmd/coverage"
	"github.com/bundleguard/bundleguard/internal/cmd/source"
	"github.com/bundleguard/bundleguard/internal/cmd/top"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/printers"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/story"
)

// proposal is what top makes of a story.
type proposal struct {
	findings []top.Finding
	// yaml is what -o rules prints, config what it means, and text its words on one line.
	yaml, text string
	config     *config.Config
}

// propose replays a story beside some installed entries. adjust may change what the source knows.
func propose(t *testing.T, s *story.Story, installed string, adjust ...func(*source.Answer)) proposal {
	t.Helper()
	stats, covered := s.Replay(t, "", churn.Query{})
	answer := &source.Answer{Churn: stats, Coverage: covered}
	for _, change := range adjust {
		change(answer)
	}
	ranking := top.Rank(answer, churn.Query{})
	printed := ranking.Propose()
	before, err := config.Parse([]byte(installed), nil)
	require.NoError(t, err)
	printed.Installed = before.Declared
	var out bytes.Buffer
	printed.Print(printers.NewPage(&out))
	after, err := config.Parse(out.Bytes(), nil)
	require.NoError(t, err, out.String())
	text := strings.Join(strings.Fields(strings.ReplaceAll(out.String(), "#", "")), " ")
	return proposal{ranking.Findings, out.String(), text, after}
}

// entry returns the one printed entry.
func (p proposal) entry(t *testing.T) config.Declaration {
	t.Helper()
	require.Len(t, p.config.Declared, 1, p.yaml)
	return p.config.Declared[0]
}

func (p proposal) expectNoRule(t *testing.T, reason string) {
	t.Helper()
	assert.Empty(t, p.config.Declared, p.yaml)
	assert.False(t, p.findings[0].Stoppable)
	assert.Contains(t, p.text, reason)
}

func stamp(n int) string { return story.Start.Add(time.Duration(n) * time.Second).Format(time.RFC3339) }

const widget = "Widget.example.com"

// bulk makes an object so large that a write a second is a threat to etcd.
var bulk = `"bulk":"` + strings.Repeat("x", 60_000) + `",`

// fill puts a new time in place of TIME, a rising number in place of COUNT, and 0 or 1 in place of FLIP.
func fill(fields string, n int) string {
	return strings.NewReplacer("TIME", stamp(n), "COUNT", fmt.Sprint(n), "FLIP", fmt.Sprint(n%2)).Replace(fields)
}

// every has some writers take turns at one object, whose name must stay inside a comment.
func every(interval time.Duration, writes int, kind, fields string, writers ...string) *story.Story {
	s := story.New()
	for n := range writes {
		s.Now = story.Start.Add(time.Duration(n) * interval)
		s.Put(writers[n%len(writers)], kind, "w\n- kind: Secret", fill(fields, n))
	}
	return s
}

func loop(kind, fields string, writers ...string) *story.Story {
	return every(time.Second, 30, kind, bulk+fields, writers...)
}

func TestOnlyAHotLoopOfTimesNumbersOrOrderGetsNoise(t *testing.T) {
	for fields, want := range map[string][]string{
		`"status":{"seen":"TIME","load":"1FLIP0m","bytes":COUNT}`: {"status.bytes", "status.load", "status.seen"},
		`"data":{"last.sync":"TIME"}`:                             {"data.last.sync"},
	} {
		p := propose(t, loop(widget, fields, "a"), "")
		assert.Equal(t, want, p.entry(t).Noise)
		assert.Equal(t, config.Observe, p.entry(t).Mode)
		assert.True(t, p.findings[0].Stoppable)
	}
	for reason, s := range map[string]*story.Story{
		"two writers change the field":         loop(widget, `"status":{"seen":"TIME"}`, "a", "b"),
		"something may act on":                 loop(widget, `"spec":{"renewTime":"TIME"}`, "a"),
		"No rule would help":                   loop(widget, `"spec":{"count":COUNT}`, "a"),
		"change more than timestamps":          loop("ConfigMap", `"data":{"state":"leader a at TIME"}`, "a"),
		"only custom resources and ConfigMaps": loop("Deployment.apps", `"status":{"seen":"TIME"}`, "a"),
		"which is no threat to etcd":           every(time.Second, 30, widget, `"status":{"seen":"TIME"}`, "a"),
	} {
		propose(t, s, "").expectNoRule(t, reason)
	}
}

func TestRefreshIsTheShortestThatSavesNineTenths(t *testing.T) {
	for _, interval := range []time.Duration{200 * time.Millisecond, time.Second, 2 * time.Second} {
		s := every(interval, 240, widget, bulk+`"status":{"seen":"TIME"}`, "a")
		p := propose(t, s, "")
		refresh, err := time.ParseDuration(p.entry(t).Refresh)
		require.NoError(t, err)
		assert.GreaterOrEqual(t, refresh, 10*interval)
		assert.LessOrEqual(t, refresh, 11*interval+time.Second)
		guarded, _ := s.Replay(t, p.yaml, churn.Query{})
		assert.InDelta(t, 0.91, float64(guarded.Saved())/float64(guarded.WrittenBytes), 0.025, interval)
	}
}

// KEDA scales a workload to zero once its lastActiveTime is old.
func TestAClockThatIsStampedEveryHalfMinuteIsNeverNoise(t *testing.T) {
	const clock = `"status":{"lastActiveTime":"TIME"}`
	propose(t, every(30*time.Second, 20, widget, clock, "keda"), "").expectNoRule(t, "B/min, which is no threat")

	many := story.New()
	for n := range 8 * 20 {
		many.Now = story.Start.Add(time.Duration(n) * 30 * time.Second / 20)
		many.Put("keda", widget, fmt.Sprint("queue-", n%20), bulk+fill(clock, n))
	}
	propose(t, many, "").expectNoRule(t, "MiB/min, but this field changes too seldom to be a hot loop")

	besideALoop := story.New()
	for n := range 200 {
		besideALoop.Put("keda", widget, "queue",
			bulk+fmt.Sprintf(`"status":{"seen":%q,"lastActiveTime":%q}`, stamp(n), stamp(n/30)))
	}
	assert.Equal(t, []string{"status.seen"}, propose(t, besideALoop, "").entry(t).Noise)
}

func TestManyObjectsWithOneNewTimeEachHaveOneCauseAndNoRule(t *testing.T) {
	applications := func(fields string) *story.Story {
		s := story.New()
		for n := range 60 {
			s.Put("argocd", widget, fmt.Sprint("app-", n), bulk+fill(fields, 0))
		}
		s.Steps = nil // The objects were there before the sample.
		for n := range 60 {
			s.Put("argocd", widget, fmt.Sprint("app-", n), bulk+fill(fields, 180))
		}
		return s
	}
	p := propose(t, applications(`"status":{"reconciledAt":"TIME"}`), "")
	require.Len(t, p.findings, 1)
	found := p.findings[0]
	assert.Equal(t, []string{"60 objects of kind " + widget + " in apps", cause.ManyTimestamps, "status.reconciledAt"},
		[]string{found.Subject, found.Cause.ID, found.MainPath})
	p.expectNoRule(t, "It may be a clock that something acts on")

	rollout := propose(t, applications(`"status":{"reconciledAt":"TIME","revision":"vCOUNT"}`), "")
	assert.Equal(t, cause.Unknown, rollout.findings[0].Cause.ID)
}

// growing adds a step to an object's status at each write.
func growing(interval time.Duration) *story.Story {
	s := story.New()
	for n := range 40 {
		s.Now = story.Start.Add(time.Duration(n) * interval)
		s.Put("argo", widget, "nightly", bulk+`"status":{"log":"`+strings.Repeat("step;", 200*n)+`"}`)
	}
	return s
}

func TestALoopOfRealChangesGetsUpdatesAndNeverASize(t *testing.T) {
	for name, s := range map[string]*story.Story{
		"a fight":          loop(widget, `"spec":{"replicas":FLIP}`, "a", "b"),
		"a flapping state": loop(widget, `"status":{"phase":"pFLIP","seen":"TIME"}`, "a"),
		"fast growth":      growing(time.Second),
	} {
		p := propose(t, s, "")
		entry := p.entry(t)
		assert.Equal(t, config.ByteBudget{Bytes: "8Mi", BytesPerSecond: "4Ki"}, entry.Updates, name)
		assert.Empty(t, entry.Noise, name)
		assert.Empty(t, entry.Size.Limit, name)
		assert.True(t, p.findings[0].Stoppable, name)
	}
	propose(t, growing(10*time.Second), "").expectNoRule(t, "which is no threat to etcd")
}

func TestNoBudgetIsOfferedThatWouldCostALeaderItsLock(t *testing.T) {
	s := story.New()
	for n := range 30 {
		s.Put([]string{"a", "b"}[n%2], "ConfigMap", "fought", bulk+fill(`"data":{"mode":"mFLIP"}`, n))
		s.Put("leader", "ConfigMap", "lock", fill(`"data":{"leader":"pod-a, renewed at TIME"}`, n))
	}
	propose(t, s, "").expectNoRule(t, "hold back the time that ConfigMap apps/lock keeps renewing")
}

// leak creates 60 objects, of which every tenth belongs to a healthy volume. In metadata, VOLUME stands for its name.
func leak(metadata string) *story.Story {
	s := story.New()
	for n := range 60 {
		volume := "leaky"
		if n%10 == 0 {
			volume = fmt.Sprint("healthy", 'a'+n)
		}
		s.PutWith("longhorn", widget, fmt.Sprintf("%s-r-%06d", volume, n),
			strings.ReplaceAll(metadata, "VOLUME", volume), bulk+`"spec":{}`)
	}
	return s
}

func TestAFloodIsCappedByItsLabelOrElseOnlyNearTheQuota(t *testing.T) {
	const owner = `"ownerReferences":[{"kind":"Volume","name":"VOLUME"}],`
	sampled := func(answer *source.Answer) { answer.Coverage.Source = coverage.Sample }
	for _, c := range []struct {
		name, metadata  string
		adjust          []func(*source.Answer)
		selector, above string
	}{
		{"the owner's name", owner + `"labels":{"app":"longhorn","volume":"VOLUME"},`, nil, "volume=leaky", ""},
		{"a label that all have", owner + `"labels":{"app":"longhorn"},`, nil, "", "70%"},
		{"no owner", `"labels":{"disk":"d-VOLUME"},`, []func(*source.Answer){sampled}, "disk=d-leaky", ""},
		{"what may be a trace's filler", `"labels":{"disk":"d-VOLUME"},`, nil, "", "70%"},
	} {
		p := propose(t, leak(c.metadata), "", c.adjust...)
		assert.Equal(t, c.selector, p.entry(t).Creates.Selector, c.name)
		assert.Equal(t, c.above, p.entry(t).Above, c.name)
	}

	p := propose(t, leak(owner), "")
	assert.Contains(t, p.text, "Volume leaky owns 54 of the 60.")
	assert.Contains(t, p.findings[0].Cause.Evidence, "All are owned by Volume leaky.")
	propose(t, leak(owner), "", func(answer *source.Answer) { answer.NoQuota = true }).
		expectNoRule(t, "with no etcd.quota")
}

func TestNoRuleIsOfferedInTheGuardsOwnNamespace(t *testing.T) {
	s := loop(widget, `"status":{"seen":"TIME"}`, "a")
	propose(t, s, "", func(answer *source.Answer) { answer.GuardNamespace = "apps" }).
		expectNoRule(t, "writes in apps are never sent to the guard")
}

func TestInstalledEntriesAreKeptAndAnEnforcedOneIsNotWidened(t *testing.T) {
	const installed = `kinds:
- {kind: ConfigMap, resource: configmaps, refresh: 0, noise: [data.at], size: {limit: 1e5}, creates: {bytes: 1M}}
- {group: example.com, kind: Widget, resource: widgets, noise: [status.old], refresh: 5m, mode: %s}`
	for mode, want := range map[string]string{"observe": "[status.old status.seen] 12s", "enforce": "[status.old] 5m"} {
		before, err := config.Parse(fmt.Appendf(nil, installed, mode), nil)
		require.NoError(t, err)
		p := propose(t, loop(widget, `"status":{"seen":"TIME"}`, "a"), fmt.Sprintf(installed, mode))
		require.Len(t, p.config.Declared, 2)
		assert.Equal(t, before.Declared[0], p.config.Declared[0])
		assert.Equal(t, want, fmt.Sprint(p.config.Declared[1].Noise, " ", p.config.Declared[1].Refresh))
		assert.Contains(t, p.text, "status.seen")
	}

	const enforced = "kinds: [{group: example.com, kind: Widget, resource: widgets, noise: [a], mode: enforce}]"
	assert.Contains(t, propose(t, leak(""), enforced).text,
		"add creates: {bytes: 8Mi, bytesPerSecond: 2Ki} and above: 70%.")
}

func TestObjectsThatComeAndGoAreOneFindingForTheirKind(t *testing.T) {
	s := story.New()
	for n := range 40 {
		name := fmt.Sprintf("%c%c-report", 'a'+n/20, 'a'+n%20)
		s.Put("scanner", widget, name, bulk+`"spec":{}`)
		s.Delete(widget, name)
	}
	p := propose(t, s, "")
	require.Len(t, p.findings, 1)
	assert.Equal(t, "come-and-go scanner 40 were created, and 40 seen to be deleted.",
		p.findings[0].Cause.ID+" "+p.findings[0].Writer+" "+p.findings[0].Cause.Evidence)
	assert.Equal(t, "1Ki", p.entry(t).Creates.BytesPerSecond, "a twentieth of 60 KB every two seconds, rounded down")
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
	p := propose(t, s, "")
	findings := p.findings
	require.Len(t, findings, 1)
	assert.Equal(t, "GitRepo fleet-default/apps", findings[0].Subject)
	assert.InEpsilon(t, 2*perCommit, findings[0].WrittenBytes, 0.02)
	assert.Contains(t, findings[0].Cause.Evidence,
		"Each commit stores about "+printers.Bytes(findings[0].WrittenBytes/2))
	assert.Contains(t, findings[0].Cause.Remedy, "--set noop.commits=absorb")
	assert.Equal(t, config.Absorb, p.config.Commits)
}
