package events

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/record"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/review"
)

// scene is a queue, and the recorder behind it.
type scene struct {
	*Queue
	record.EventRecorder
	now  time.Time
	sent []*corev1.Event
}

func newScene() *scene {
	s := &scene{now: time.Now()}
	s.Queue = NewQueue(s, budget.NewAllowance(8000, 1))
	return s
}

func (s *scene) Event(object runtime.Object, _, reason, message string) {
	e := &corev1.Event{InvolvedObject: *object.(*corev1.ObjectReference), Reason: reason, Message: message}
	s.sent = append(s.sent, e)
	s.allowance.Spend(s.now, e.Size())
}

func (s *scene) decision(rule admission.Rule, object fleet.Object) *admission.Decision {
	d := &admission.Decision{
		Time:    s.now,
		Judged:  true,
		Request: &review.Request{},
		Mode:    config.Enforce,
		Rule:    rule,
		Object:  object,
	}
	if rule == admission.RuleSizeLimit {
		d.Action, d.Message = admission.Reject, strings.Repeat("ö", 2000)
	} else if rule != "" {
		d.Warnings = []string{"large"}
	}
	return d
}

func bundle(name, commit string) fleet.Object {
	return fleet.Object{Kind: fleet.Bundle, Namespace: "prod", Name: name, GitRepo: "prod/apps", Commit: commit}
}

func (s *scene) seeRepo() {
	s.OnDecision(s.decision("", fleet.Object{Kind: fleet.GitRepo, Namespace: "prod", Name: "apps", UID: "u1"}))
}

// pass lets time go by, and returns what was sent meanwhile.
func (s *scene) pass(t *testing.T, length time.Duration) (sent []string) {
	t.Helper()
	s.sent = nil
	for end := s.now.Add(length); s.now.Before(end); s.now = s.now.Add(sendEvery) {
		s.sendNext(s.now)
	}
	for _, e := range s.sent {
		require.LessOrEqual(t, len(e.Message), maxMessage)
		sent = append(
			sent,
			fmt.Sprintf("%s %s/%s %s %.9s", e.Reason, e.InvolvedObject.Kind, e.InvolvedObject.Name,
				e.InvolvedObject.UID, e.Message),
		)
	}
	return sent
}

func TestAnEventWaitsForItsOwnersUIDButNotForEver(t *testing.T) {
	s := newScene()
	s.OnDecision(s.decision(admission.RuleSizeLimit, bundle("shop", "c1")))
	s.OnDecision(s.decision(admission.RuleSizeWarning,
		fleet.Object{Kind: fleet.Bundle, Name: "chart", HelmOp: "prod/chart"}))
	require.Empty(t, s.pass(t, uidWait/2))
	s.seeRepo()
	require.Equal(t, []string{"OverSizeLimit GitRepo/apps u1 Commit c1", "NearSizeLimit HelmOp/chart  large"},
		s.pass(t, uidWait))
}

func TestAnEventIsNotRepeated(t *testing.T) {
	s := newScene()
	s.seeRepo()
	for commit, want := range []int{2, 1, 1} {
		for range 5 {
			s.OnDecision(s.decision(admission.RuleSizeLimit, bundle("shop", fmt.Sprint(commit))))
			s.OnDecision(s.decision(admission.RuleSizeWarning, bundle("blog", fmt.Sprint(commit))))
		}
		require.Len(t, s.pass(t, time.Minute), want)
	}
	s.pass(t, repeatAfter)
	s.OnDecision(s.decision(admission.RuleSizeWarning, bundle("blog", "")))
	require.Len(t, s.pass(t, time.Minute), 1)

	dryRun, observed := s.decision(admission.RuleSizeLimit, bundle("a", "")),
		s.decision(admission.RuleSizeLimit, bundle("b", ""))
	dryRun.Request.DryRun, observed.Mode = true, config.Observe
	for _, d := range []*admission.Decision{
		dryRun, observed, s.decision(admission.RuleChurnBudget, bundle("c", "")),
		s.decision(admission.RuleSizeLimit, fleet.Object{Name: "ownerless"}),
	} {
		s.OnDecision(d)
	}
	require.Empty(t, s.pass(t, time.Minute))
}

func TestAFloodOfWarningsIsBoundedAndARefusalGoesFirst(t *testing.T) {
	s := newScene()
	s.seeRepo()
	for i := range 5000 {
		s.OnDecision(s.decision(admission.RuleSizeWarning, bundle(fmt.Sprint(i), "")))
	}
	s.OnDecision(s.decision(admission.RuleSizeLimit, bundle("shop", "c1")))
	require.Len(t, s.queued, maxQueued/2+1)
	require.Contains(t, s.pass(t, time.Minute)[0], "OverSizeLimit")
	require.Less(t, s.allowance.Spent(), int64(2*8000+500))
	require.NotEmpty(t, s.queued)
}
