package cause_test

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bundleguard/bundleguard/internal/fleet/cause"
	"github.com/bundleguard/bundleguard/internal/record/churn"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/story"
)

const (
	controller = fixture.ControllerUser
	onBundle   = "Bundle"
	onCluster  = "BundleDeployment"
)

var agent = fixture.AgentUser("cluster-c0")

// scene is a Bundle that is ready on three clusters, and the story of what happens next.
type scene struct {
	*story.Story
	bundle *fixture.Bundle
	all    []*fixture.BundleDeployment
	first  *fixture.BundleDeployment
}

func newScene() scene {
	bundle, all := story.Deployed("shop", 20_000, 3)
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

var plots = map[string]plot{
	"sample-loop": {onBundle, func(s scene, _ int) { s.SampleLoop(s.bundle, s.all, 0, 1) }},
	"fan-out": {onBundle, func(s scene, n int) {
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
		s.Update(fixture.GitJobUser("fleet-default", "apps"), s.bundle, func() { s.bundle.Labels[fixture.CommitLabel] = fmt.Sprint("commit", n) })
	}},
	"growing-message": {onBundle, func(s scene, _ int) {
		s.Status(controller, s.bundle, func() { s.bundle.Status.Conditions[0].Message += "; failed again" })
	}},
	"resource-list": {onBundle, func(s scene, n int) {
		s.Status(controller, s.bundle, func() {
			keys := s.bundle.Status.ResourceKey
			s.bundle.Progress(n, 100).Status.ResourceKey = append(keys, fixture.Resource{Kind: "ConfigMap", Name: "settings"})
		})
	}},
	"recreate-loop": {onBundle, func(s scene, _ int) {
		s.Create(controller, s.bundle)
		s.Update(controller, s.bundle, func() { s.bundle.Finalizers = append(s.bundle.Finalizers, "f") })
	}},
}

func TestEveryKnownCauseIsNamedFromItsWritesAndNotFromOne(t *testing.T) {
	for _, known := range cause.Known() {
		t.Run(known.ID, func(t *testing.T) {
			p, ok := plots[known.ID]
			if !ok {
				t.Fatal("this cause has no plot")
			}
			got := p.diagnose(t, 12)
			if got.Cause.ID != known.ID || got.Cause.Remedy == "" || !strings.Contains(got.Cause.Evidence, " of the last ") {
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
				s.first.Labels[fixture.CommitLabel], s.first.Spec.DeploymentID = fmt.Sprint(n), fmt.Sprint("s-", n, ":o")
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
		"a message that comes and goes": {onBundle, func(s scene, n int) {
			s.Status(controller, s.bundle, func() { s.bundle.Status.Conditions[0].Message = strings.Repeat("x", 9-n%2) })
		}},
		"a deployment's timestamps": {onCluster, func(s scene, _ int) {
			s.Status(agent, s.first, func() { fixture.Touch(s.first.Status.Conditions, s.Now) })
		}},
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
		s.Status(fixture.AgentUser("cluster-c2"), s.all[2], func() { s.all[2].Status.Resources = fixture.Deployed(n + 1) })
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
	if got := s.diagnose(t, onBundle); got.Cause.ID != "sample-loop" || got.Echo == nil || got.Echo.Path != "status.modifiedStatus" {
		t.Errorf("got %+v", got)
	}
}

func TestBundleTakesTheCauseOfTheDeploymentThatItEchoes(t *testing.T) {
	s := newScene()
	for n := range 12 {
		s.Report(s.bundle, s.all, 0, func() { s.first.Report(fixture.Drift((n+1)%2), nil).Status.Release = fmt.Sprint("apps/shop:", n+2) })
	}
	got := s.diagnose(t, onBundle)
	if got.Cause.ID != "drift-fight" || got.Echo == nil || !got.Echo.Only || !strings.HasPrefix(got.Cause.Evidence, "In that BundleDeployment, 12 of") {
		t.Errorf("got %+v, echoing %+v", got.Cause, got.Echo)
	}
}

func TestRolloutEchoesNoSingleDeployment(t *testing.T) {
	s := newScene()
	for n := range 24 {
		s.Report(s.bundle, s.all, n%3, func() { s.all[n%3].Report(nil, fixture.Starting((n/3+1)%2)) })
	}
	if got := s.diagnose(t, onBundle).Echo; got != nil {
		t.Errorf("got %+v", got)
	}
}

func TestDocsListEveryCause(t *testing.T) {
	page, err := os.ReadFile("../../../docs/causes.md")
	if err != nil {
		t.Fatal(err)
	}
	text := strings.ReplaceAll(string(page), "`", "")
	for _, known := range cause.Known() {
		for _, want := range []string{"| " + known.ID + " |", known.Why, known.Remedy} {
			if !strings.Contains(text, strings.ReplaceAll(want, "`", "")) {
				t.Errorf("docs/causes.md lacks %q", want)
			}
		}
	}
}
