package cause_test

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/bundleguard/bundleguard/internal/cause"
	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/story"
)

const (
	controller = fixture.ControllerUser
	onBundle   = "Bundle"
	onCluster  = "BundleDeployment"
)

// padding makes an object large.
var padding = strings.Repeat("x", 60_000)

var agent = fixture.AgentUser("cluster-c0")

// scene is a Bundle that is ready on three clusters, and the story of what happens next.
type scene struct {
	*story.Story
	bundle *fixture.Bundle
	all    []*fixture.BundleDeployment
	first  *fixture.BundleDeployment
}

func newScene() scene {
	bundle, all := story.Deployed("shop", 5000, 3)
	return scene{story.New(), bundle, all, all[0]}
}

func (s scene) diagnose(t *testing.T, kind string) cause.Diagnosis {
	t.Helper()
	snapshot, _ := s.Replay(t, "", churn.Query{Kind: kind})
	if len(snapshot.Objects) == 0 {
		t.Fatalf("no %s was written", kind)
	}
	return snapshot.Objects[0].Diagnose()
}

type plot struct {
	kind string
	// turn is repeated twelve times.
	turn func(s scene, n int)
}

func (p plot) diagnose(t *testing.T, turns int) cause.Diagnosis {
	t.Helper()
	s := newScene()
	for n := range turns {
		p.turn(s, n)
	}
	return s.diagnose(t, p.kind)
}

// plots has, for each cause's ID, writes that show that cause.
var plots = map[string]plot{
	"sample-loop": {onBundle, func(s scene, _ int) { s.SampleLoop(s.bundle, s.all, 0, 1) }},
	"fan-out": {onBundle, func(s scene, n int) {
		s.bundle.Spec.DefaultNamespace = padding
		s.Status(controller, s.bundle, func() { s.bundle.Progress(n, 100) })
	}},
	"targeting-error": {onBundle, func(s scene, _ int) {
		s.Status(controller, s.bundle, func() { fixture.Touch(s.bundle.Status.Conditions, s.Now) })
	}},
	"wake-ups": {onCluster, func(s scene, n int) {
		s.Status(agent, s.first, func() { s.first.Status.SyncGeneration = new(int64(-100 * ((n + 1) % 2))) })
	}},
	"drift-fight": {onCluster, func(s scene, n int) {
		s.Status(agent, s.first, func() { s.first.Status.Release = fmt.Sprint("apps/shop:", n+2) })
	}},
	"unstable-values": {onCluster, func(s scene, n int) {
		s.Update(controller, s.first, func() { s.first.Spec.DeploymentID = fmt.Sprint("s-files:options", n) })
		s.Status(agent, s.first, func() { s.first.Report(nil, nil).Status.Release = fmt.Sprint("apps/shop:", n+2) })
	}},
	"busy-repo": {onBundle, func(s scene, n int) {
		s.Now = s.Now.Add(time.Hour)
		s.Update(fixture.GitJobUser("fleet-default", "apps"), s.bundle,
			func() { s.bundle.Labels[fixture.CommitLabel] = fmt.Sprint("commit", n) })
	}},
	"changes-every-commit": commitsTo("charts/common-1.0.0.tgz"),
	"rising-number": widget(
		func(n int) string { return fmt.Sprintf(`"status":{"bytesReceived":%d}`, 1_500_000_000+4096*n) },
	),
	"repeated-event": eventCountedFrom(100),
	"set-and-removed": widget(func(n int) string {
		return []string{`"spec":{"of":1}`, `"spec":{"of":1,"selector":{"team":"shop"}}`}[n%2]
	}),
	"growing-message": {onBundle, func(s scene, _ int) {
		s.Status(controller, s.bundle, func() { s.bundle.Status.Conditions[0].Message += "; failed again" })
	}},
	"resource-list": {onBundle, func(s scene, n int) {
		s.bundle.Spec.DefaultNamespace = padding
		s.Status(controller, s.bundle, func() {
			keys := s.bundle.Status.ResourceKey
			s.bundle.Progress(n, 100).Status.ResourceKey = append(keys,
				fixture.Resource{Kind: "ConfigMap", Name: "settings"})
		})
	}},
	"reinstall-loop": {onCluster, func(s scene, n int) {
		s.Status(agent, s.first, func() { s.first.Status.Release = fmt.Sprint("apps/shop:", 2-n%2) })
		s.Status(agent, s.first, func() { s.first.Status.Release = "" })
	}},
	"large-deployment": {onCluster, func(s scene, n int) {
		s.first.Spec.Options.DefaultNamespace = padding
		s.Status(agent, s.first, func() { s.first.Status.Resources = fixture.Deployed(n + 1)[n:] })
	}},
	"too-large": {"Bundle", func(s scene, n int) {
		if n > 0 {
			next := s.bundle.DeepCopy()
			s.Status(controller, next, func() { next.Status.Conditions[0].Reason = strings.Repeat("x", 1_600_000) })
		} else {
			s.Rollout(s.bundle, 1)
		}
	}},
	"resource-list-too-large": {onBundle, func(s scene, n int) {
		next := s.bundle.DeepCopy()
		s.Status(controller, next, func() {
			for range min(n, 1) * 1600 {
				next.Status.ResourceKey = append(next.Status.ResourceKey,
					fixture.Resource{Kind: "ConfigMap", Name: strings.Repeat("x", 1000)})
			}
		})
	}},
	"two-writers": {"Deployment", func(s scene, n int) {
		s.Put([]string{"autoscaler", "deployer"}[n%2], "Deployment.apps", "web",
			fmt.Sprintf(`"spec":{"replicas":%d,"revision":%d}`, 2+n%2, n))
	}},
	"back-and-forth": widget(func(n int) string {
		return fmt.Sprintf(`"spec":{"zone":"%c"},"status":{"observedGeneration":%d}`, 'a'+n%3, n)
	}),
	"state-flaps": widget(func(n int) string {
		return fmt.Sprintf(`"status":{"failures":%d,"conditions":[{"status":"%v","lastTransitionTime":%q}]}`, n/2,
			n%2 == 0, stamp(n))
	}),
	"list-order": widget(func(n int) string {
		return `"subjects":[` + strings.Join(slices.Concat(subjects[n%3:], subjects[:n%3]), ",") + `]`
	}),
	"timestamp-only": widget(func(n int) string {
		return fmt.Sprintf(`"status":{"checked":%q,"note":"as of %s, 3 nodes"}`, stamp(n), stamp(n))
	}),
	"growing-object": widget(func(n int) string { return `"data":{"log":"` + strings.Repeat("line;", 1000*n) + `"}` }),
	"rotating-message": widget(func(n int) string {
		return fmt.Sprintf(`"status":{"conditions":[{"message":"dial from port %d: refused","at":%q}]}`, 40000+n*7,
			stamp(n))
	}),
	"large-status": widget(func(n int) string {
		return `"status":{"nodes":[` + strings.Repeat(`{"phase":"Synced"},`, n) + strings.Repeat(`{"phase":"Behind"},`,
			5000-n) + `{}]}`
	}),
	"recreate-loop": {onBundle, func(s scene, _ int) {
		s.Create(controller, s.bundle)
		s.Update(controller, s.bundle, func() { s.bundle.Finalizers = append(s.bundle.Finalizers, "f") })
	}},
}

func eventCountedFrom(first int) plot {
	return single("Event", func(n int) string {
		return fmt.Sprintf(`"reason":"SyncFailed","count":%d,"lastTimestamp":%q`, first+n, stamp(n))
	})
}

// commitsTo has a GitRepo's job change some files at each commit.
func commitsTo(files ...string) plot {
	return plot{onBundle, func(s scene, n int) {
		s.Update(fixture.GitJobUser("fleet-default", "apps"), s.bundle, func() {
			s.bundle.Labels[fixture.CommitLabel], s.bundle.Spec.Resources = fmt.Sprint("commit", n),
				[]fixture.File{{Name: "values.yaml"}}
			for _, file := range files {
				s.bundle.Spec.Resources = append(s.bundle.Spec.Resources,
					fixture.File{Name: file, Content: fmt.Sprint("secret", n)})
			}
		})
	}}
}

func TestALockThatIsNewAtEachCommitIsNamedAndItsContentIsNot(t *testing.T) {
	got := commitsTo("web/Chart.lock").daily().diagnose(t, 5).Cause
	assert.Equal(t, "Chart.lock is not committed", got.Name)
	assert.Equal(t, "5 of the last 5 writes were commits, and each changed web/Chart.lock.", got.Evidence)
}

func TestANumberIsATimeOnlyIfItIsNearTheWritesOrSoNamed(t *testing.T) {
	for field, want := range map[string]string{
		`"size":15000000%02d`: "rising-number", `"size":"15000000%02d"`: "rising-number",
		`"note":"15000000%02d bytes"`:                      cause.Unknown,
		`"syncedAt":15000000%02d`:                          "timestamp-only",
		fmt.Sprintf(`"last":%d0%%02d`, story.Start.Unix()): "timestamp-only",
		`"observedGeneration":1%02d`:                       cause.Unknown,
	} {
		assert.Equal(t, want,
			widget(func(n int) string { return `"status":{` + fmt.Sprintf(field, n) + `}` }).diagnose(t, 12).Cause.ID,
			field)
	}
}

func TestAConfigMapThatGainsKeysNearItsLimitIsToldSoEarly(t *testing.T) {
	got := single("ConfigMap", func(n int) string {
		return `"data":{"bulk":"` + strings.Repeat("x",
			1_009_000) + `"` + strings.Join([]string{`,"a":""`, `,"b":""`, `,"c":""`, `,"d":""`}[:n], "") + "}"
	}).diagnose(t, 5).Cause
	assert.Equal(t, "growing-object", got.ID)
	assert.Contains(t, got.Evidence, "it is near its kind's limit of 1.00 MiB")
}

func TestAnObjectIsNearTheLimitThatItsClusterHas(t *testing.T) {
	evidence := func(size, etcdLimit int64) string {
		h := cause.History{
			Object: fleet.Object{Kind: "Widget.example.com"}, Size: size, EtcdLimit: etcdLimit,
			Recent: 4, Patterns: map[cause.Pattern]int{"grew": 4},
		}
		return h.Diagnose().Cause.Evidence
	}
	assert.Contains(t, evidence(1400<<10, 0), "limit of 1.50 MiB")
	assert.Empty(t, evidence(1400<<10, 2<<20))
	assert.Contains(t, evidence(1900<<10, 2<<20), "limit of 2.00 MiB")
}

var subjects = []string{`{"name":"ann"}`, `{"name":"bo"}`, `{"name":"cy"}`}

func stamp(n int) string { return story.Start.Add(time.Duration(n) * time.Second).Format(time.RFC3339) }

// widget is a kind that the guard knows nothing of, with one writer.
func widget(fields func(n int) string) plot { return single("Widget.example.com", fields) }

func single(kind string, fields func(n int) string) plot {
	return plot{kind, func(s scene, n int) { s.Put("operator", kind, "w", fields(n)) }}
}

// daily leaves a day between the turns.
func (p plot) daily() plot {
	return plot{p.kind, func(s scene, n int) {
		s.Now = s.Now.Add(24 * time.Hour)
		p.turn(s, n)
	}}
}

// settle takes a cluster through the states that follow any new deployment.
func (s scene) settle(n int) {
	s.Report(s.bundle, s.all, 0,
		func() { s.first.Report(nil, fixture.Starting(1)).Status.Release = fmt.Sprint("apps/shop:", n+2) })
	s.Report(s.bundle, s.all, 0, func() { s.first.Report(nil, nil).Status.Release = fmt.Sprint("apps/shop:", n+2) })
}

func TestEveryKnownCauseIsNamedFromItsWritesAndNotFromOne(t *testing.T) {
	for _, known := range cause.Known() {
		if known.ID == "" || known.ID == cause.ManyTimestamps || slices.Contains(cause.Floods, known.ID) {
			continue // A variant of the cause before it, or one that only a family or a kind has.
		}
		t.Run(known.ID, func(t *testing.T) {
			p, ok := plots[known.ID]
			if !ok {
				t.Fatal("this cause has no plot")
			}
			got := p.diagnose(t, 12)
			if got.Cause.ID != known.ID || got.Cause.Remedy == "" ||
				!strings.Contains(got.Cause.Evidence, " of the last ") {
				t.Errorf("got %+v", got.Cause)
			}
			// A longer resourceKey comes with a rollout, so there both are true.
			if len(got.Also) > 0 && known.ID != "resource-list" {
				t.Errorf("also blamed %+v", got.Also)
			}
			if once := p.diagnose(t, 1); once.Cause.ID != cause.Unknown {
				t.Errorf("a single turn was called %s", once.Cause.ID)
			}
		})
	}
}

func TestLookAlikesAreUnknown(t *testing.T) {
	for name, p := range map[string]plot{
		"someone edits a label": {onBundle, func(s scene, n int) {
			s.Update("admin", s.bundle, func() { s.bundle.Labels["team"] = fmt.Sprint(n) })
		}},
		"commits that change the files": {onBundle, func(s scene, n int) {
			s.Update("admin", s.bundle, func() {
				s.bundle.Labels[fixture.CommitLabel], s.bundle.Spec.Resources[0].Content = fmt.Sprint(n), fmt.Sprint(n)
			})
		}},
		"deployments of new commits": {onCluster, func(s scene, n int) {
			s.Update(controller, s.first, func() {
				s.first.Labels[fixture.CommitLabel], s.first.Spec.DeploymentID = fmt.Sprint(n),
					fmt.Sprint("s-", n, ":o")
			})
			s.Status(agent, s.first, func() { s.first.Report(nil, nil).Status.Release = fmt.Sprint("apps/shop:", n+2) })
		}},
		"new files applied by hand, with no commit label": {onCluster, func(s scene, n int) {
			delete(s.first.Labels, fixture.CommitLabel)
			s.Update(controller, s.first, func() { s.first.Spec.DeploymentID = fmt.Sprint("s-", n, ":o") })
		}},
		"forced syncs, which count up": {onCluster, func(s scene, n int) {
			s.Status(agent, s.first, func() { s.first.Status.SyncGeneration = new(int64(n + 1)) })
		}},
		"Force Update": {onCluster, func(s scene, n int) {
			s.Update(controller, s.first, func() {
				id := fmt.Sprint("s-files:options", n)
				s.first.Spec.DeploymentID, s.first.Spec.StagedDeploymentID, s.first.Spec.Options.DefaultNamespace = id,
					id, fmt.Sprint(n)
			})
			s.settle(n)
		}},
		"a staged rollout of each commit": {onCluster, func(s scene, n int) {
			id := fmt.Sprint("s-files:values", n)
			s.Update(controller, s.first, func() {
				s.first.Labels[fixture.CommitLabel], s.first.Spec.StagedDeploymentID = fmt.Sprint(n), id
			})
			s.Update(controller, s.first, func() { s.first.Spec.DeploymentID = id })
			s.settle(n)
		}},
		"the Bundle of many commits in a row": {onBundle, func(s scene, n int) {
			s.Update("admin", s.bundle, func() { s.bundle.Spec.Resources[0].Content = fmt.Sprint(n) })
			s.Update(controller, s.first, func() { s.first.Spec.DeploymentID = fmt.Sprint("s-", n, ":o") })
			s.settle(n)
		}},
		"a small rollout": {onBundle, func(s scene, n int) {
			s.Status(controller, s.bundle, func() { s.bundle.Progress(n, 12) })
		}},
		"a daily commit to another Bundle":     plots["busy-repo"].daily(),
		"a daily commit to one file":           commitsTo("templates/web.yaml").daily(),
		"a daily bump of a dependency":         commitsTo("Chart.yaml", "Chart.lock").daily(),
		"values edited once a day":             plots["unstable-values"].daily(),
		"drift corrected once a day":           plots["drift-fight"].daily(),
		"scaled up by day and down by night":   plots["two-writers"].daily(),
		"an Event that repeats a few times":    eventCountedFrom(0),
		"a daily check":                        plots["timestamp-only"].daily(),
		"a chart that grows with each release": plots["growing-object"].daily(),
		"a Lease": single("Lease.coordination.k8s.io", func(n int) string {
			return fmt.Sprintf(`"spec":{"renewTime":%q}`, stamp(n))
		}),
		"a rolling update": widget(func(n int) string {
			return fmt.Sprintf(`"status":{"updatedReplicas":%d,"readyReplicas":%d,"phase":"%v"}`, n/2, 9+n%2, n%2 == 0)
		}),
		"endpoints in a rolling update": widget(func(n int) string {
			var more string
			if n%3 == 2 {
				more = fmt.Sprintf(`,{"ip":"%d"}`, n)
			}
			return fmt.Sprintf(`"endpoints":[{"serving":%v}%s]`, n%3 == 1, more)
		}),
		"a request and its answer": {"Widget", func(s scene, n int) {
			s.Put("admin", "Widget.example.com", "w", fmt.Sprintf(`"spec":{},"operation":"sync-%d"`, n))
			s.Put("operator", "Widget.example.com", "w", `"spec":{}`)
		}},
		"a CronJob": widget(func(n int) string {
			return []string{`"status":{}`, fmt.Sprintf(`"status":{"active":[{"name":"job-%d"}]}`, n)}[n%2]
		}),
		"a counter in a text": widget(func(n int) string {
			return fmt.Sprintf(`"data":{"state":"%d jobs at %s"}`, n, stamp(n))
		}),
		"creates that fail, each followed by an update": {onBundle, func(s scene, n int) {
			s.Create("admin", s.bundle.DeepCopy())
			s.Update("admin", s.bundle, func() { s.bundle.Labels["team"] = fmt.Sprint(n) })
		}},
		"made anew once a day": {onBundle, func(s scene, _ int) {
			s.Now = s.Now.Add(24 * time.Hour)
			s.Create("admin", s.bundle)
			s.Update(controller, s.bundle, func() { s.bundle.Finalizers = append(s.bundle.Finalizers, "f") })
		}},
	} {
		if got := p.diagnose(t, 12).Cause; got.ID != cause.Unknown || got.Remedy != "" {
			t.Errorf("%s: called %s: %s", name, got.ID, got.Evidence)
		}
	}
}

func TestAnOldPatternGivesWayToANewOne(t *testing.T) {
	s := newScene()
	s.Rollout(s.bundle, 300)
	for n := range 200 {
		plots["targeting-error"].turn(s, n)
	}
	if got := s.diagnose(t, onBundle); got.Cause.ID != "targeting-error" || len(got.Also) > 0 {
		t.Errorf("got %+v", got)
	}
}

func TestBundleEchoesTheDeploymentThatSamples(t *testing.T) {
	s := newScene()
	for n := range 9 { // Another cluster is busier, but does not sample.
		s.Status(fixture.AgentUser("cluster-c2"), s.all[2],
			func() { s.all[2].Status.Resources = fixture.Deployed(n + 1) })
	}
	s.Now = story.Start
	s.SampleLoop(s.bundle, s.all, 1, 5)
	want := cause.Echo{
		Namespace: "cluster-c1", Name: "shop", Cluster: "fleet-default/c1", Only: true,
		Writer: fixture.AgentUser("cluster-c1"), Path: "status.modifiedStatus",
	}
	if got := s.diagnose(t, onBundle).Echo; got == nil || *got != want {
		t.Fatalf("got %+v, want %+v", got, want)
	}

	s.SampleLoop(s.bundle, s.all, 0, 3)
	if got := s.diagnose(t, onBundle).Echo; got == nil || got.Only || got.Namespace != "cluster-c1" {
		t.Errorf("with two loops, got %+v", got)
	}
}

func TestLoopThatEndedBeforeTheBundleShowedItIsStillNamed(t *testing.T) {
	s := newScene()
	s.Report(s.bundle, s.all, 1, func() { s.all[1].Status.Release = "other" })
	s.SampleLoop(s.bundle, s.all, 0, 1)
	s.SampleLoop(s.bundle.DeepCopy(), s.all, 0, 4)
	s.Steps = slices.DeleteFunc(s.Steps, func(step story.Step) bool { // The controller had no turn meanwhile.
		return step.Time.After(story.Start.Add(3*time.Second)) && bytes.Contains(step.Review, []byte(`"kind":"Bundle"`))
	})
	got := s.diagnose(t, onBundle)
	if got.Cause.ID != "sample-loop" || got.Echo == nil || got.Echo.Path != "status.modifiedStatus" {
		t.Errorf("got %+v", got)
	}
}

func TestBundleTakesTheCauseOfTheDeploymentThatItEchoes(t *testing.T) {
	s := newScene()
	for n := range 12 {
		s.Report(s.bundle, s.all, 0,
			func() { s.first.Report(fixture.Drift((n+1)%2), nil).Status.Release = fmt.Sprint("apps/shop:", n+2) })
	}
	got := s.diagnose(t, onBundle)
	if got.Cause.ID != "drift-fight" || got.Echo == nil || !got.Echo.Only ||
		!strings.HasPrefix(got.Cause.Evidence, "In that BundleDeployment, 11 of") {
		t.Errorf("got %+v, echoing %+v", got.Cause, got.Echo)
	}
}

func TestRolloutEchoesNoSingleDeployment(t *testing.T) {
	s := newScene()
	for n := range 12 {
		s.Report(s.bundle, s.all, n%3, func() { s.all[n%3].Report(nil, fixture.Starting((n/3+1)%2)) })
	}
	if got := s.diagnose(t, onBundle).Echo; got != nil {
		t.Errorf("got %+v", got)
	}
}

func TestBundleTakesTheCauseThatAllItsBusiestDeploymentsShare(t *testing.T) {
	s := newScene()
	for n := range 30 {
		s.Report(s.bundle, s.all, n%3, func() { s.all[n%3].Report(nil, fixture.Starting((n/3+1)%2)) })
	}
	if got := s.diagnose(t, onBundle); got.Cause.ID != "state-flaps" || got.Echo == nil || got.Echo.Only {
		t.Errorf("got %+v, echoing %+v", got.Cause, got.Echo)
	}
}

func TestRepairingDriftOnAFleetThatSortsIsNoSampleLoop(t *testing.T) {
	s := newScene()
	for repaired := range 9 {
		s.Report(s.bundle, s.all, 0, func() { s.first.Report(fixture.Drift(25)[repaired:][:10], nil) })
	}
	for _, kind := range []string{onBundle, onCluster} {
		if got := s.diagnose(t, kind).Cause; got.ID != cause.Unknown {
			t.Errorf("the %s was called %s: %s", kind, got.ID, got.Evidence)
		}
	}
}

func TestWriterIsOneThatWroteTheField(t *testing.T) {
	s := newScene()
	for n := range 12 { // The controller writes more, and follows.
		plots["drift-fight"].turn(s, n)
		s.Status(controller, s.first, func() { s.first.Status.Display.State = fixture.StateModified })
		s.Status(controller, s.first, func() { s.first.Status.Display.State = fixture.StateReady })
	}
	got := s.diagnose(t, onCluster)
	if got.Cause.ID != "drift-fight" || got.Writer != agent || got.MainPath != "status.release" {
		t.Errorf("got %+v", got)
	}
}

func TestSpecOutranksTheStatusThatFollows(t *testing.T) {
	s := newScene()
	for n := range 9 {
		s.Update("rancher", s.bundle, func() { s.bundle.Spec.Resources[0].Content = fmt.Sprint("order ", n%2) })
		s.settle(n)
	}
	got := s.diagnose(t, onBundle)
	if got.Cause.ID != "back-and-forth" || got.MainPath != "spec.resources[].content" || got.Writer != "rancher" ||
		got.Echo != nil {
		t.Errorf("got %+v", got)
	}
}

func TestBothOwnersOfABundleAreNamed(t *testing.T) {
	s := newScene()
	for n := range 8 {
		s.Update([]string{"git-apps", "helmops"}[n%2], s.bundle, func() {
			s.bundle.Labels[fixture.CommitLabel], s.bundle.Spec.Resources[0].Content = fmt.Sprint(n), fmt.Sprint(n%2)
		})
	}
	got := s.diagnose(t, onBundle).Cause
	if got.Name != "Two owners overwrite one Bundle" ||
		!strings.HasSuffix(got.Evidence, "between git-apps and helmops.") {
		t.Errorf("got %+v", got)
	}
}

func TestFightIsSeenWhereOneSideWantsANewValueEachTime(t *testing.T) {
	s := newScene()
	s.Put("deployer", "Deployment.apps", "web", `"spec":{}`)
	var many []string // More than an object's record has places for.
	for n := range 30 {
		many = append(many, fmt.Sprintf(`"f%d":1`, n))
	}
	status := `"status":{` + strings.Join(many, ",") + `}`
	s.Put("controller", "Deployment.apps", "web", `"spec":{},`+status)
	for n := range 6 {
		s.Put("deployer", "Deployment.apps", "web", `"spec":{"replicas":1},`+status)
		s.Put("autoscaler", "Deployment.apps", "web", fmt.Sprintf(`"spec":{"replicas":%d},`, 5+n)+status)
	}
	got := s.diagnose(t, "Deployment").Cause
	if !strings.HasSuffix(got.Evidence, "of spec.replicas, between autoscaler and deployer.") {
		t.Errorf("got %+v", got)
	}
}

func TestOnlyALargeNumberOfSomeObjectsIsAPile(t *testing.T) {
	for _, c := range []struct {
		kind       string
		created    int
		manyOwners bool
		want       string
	}{
		{"Job.batch", 40, false, cause.PileUp}, {"Job.batch", 20, false, cause.Unknown},
		{"Pod", 40, false, cause.Unknown}, {"Event", 40, false, cause.Unknown},
		{"ClusterRegistration", 40, true, cause.Unknown}, {"ClusterRegistration", 400, true, cause.PileUp},
	} {
		if got := (cause.Family{Kind: c.kind, Names: "a-*"}).Diagnose(c.created, 0, c.manyOwners).ID; got != c.want {
			t.Errorf("%+v: %s", c, got)
		}
	}
}

func TestRemedyNamesFleetYAMLOnlyWhereThereIsOne(t *testing.T) {
	for want, own := range map[string]func(*fixture.BundleDeployment){
		"in fleet.yaml": func(*fixture.BundleDeployment) {},
		"in the HelmOp's spec": func(d *fixture.BundleDeployment) {
			d.Labels = map[string]string{fleet.HelmOpLabel: "shop"}
		},
		"in the Bundle's spec":       func(d *fixture.BundleDeployment) { d.Labels, d.Name = nil, "fleet-agent-c0" },
		"in the ManagedChart's spec": func(d *fixture.BundleDeployment) { d.Labels, d.Name = nil, "mcc-monitoring" },
	} {
		s := newScene()
		own(s.first)
		for n := range 5 {
			plots["drift-fight"].turn(s, n)
		}
		if got := s.diagnose(t, onCluster).Cause.Remedy; !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}

func TestFamilies(t *testing.T) {
	for name, want := range map[string]string{
		"request-x7k2p": "request-*", "request-bcdfg": "request-*", "request-": "request-*",
		"backup-29123456-k2p9x": "backup-*", "cm17": "cm*",
		"sh.helm.release.v1.shop.v12": "sh.helm.release.v1.shop.v*", "web.17f3a9c0d2e1": "web.*",
		"grafana-dashboard-nodes": "",
	} {
		family, belongs := cause.FamilyOf(fleet.Object{Kind: "Secret", Name: name})
		if belongs != (want != "") || belongs && family.Names != want {
			t.Errorf("%s: %q, %v; want %q", name, family.Names, belongs, want)
		}
	}
}

func TestDocsListEveryCause(t *testing.T) {
	page, err := os.ReadFile("../../docs/causes.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, known := range cause.Known() {
		if known.ID != "" && !strings.Contains(string(page), "`"+known.ID+"`") {
			t.Errorf("docs/causes.md lacks %s", known.ID)
		}
	}
}
