package admission_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/review"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/reviews"
)

// tight leaves room for one rewrite and no sample.
const tight = "budget: {samples: 0, bytes: 1Ki, bytesPerSecond: 1}\nsize: {limit: 20Ki, warn: 10Ki}\n"

func newEngine(t *testing.T, text string) *admission.Engine {
	t.Helper()
	parsed, err := config.Parse([]byte(text), nil)
	if err != nil {
		t.Fatal(err)
	}
	return &admission.Engine{
		Config: func() *config.Config { return parsed },
		Ledger: budget.NewLedger(10),
		Now:    func() time.Time { return time.Unix(1e9, 0) },
	}
}

func request(t *testing.T, w reviews.Write) *review.Request {
	t.Helper()
	r, err := review.Parse(w.JSON())
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func verdict(d *admission.Decision) string {
	return strings.TrimSpace(fmt.Sprintf("%s %s %s %s", d.Hook, d.Class, d.Outcome, d.Rule))
}

func stored() *fixture.Bundle { return reviews.Bundle("shop", 5000).Progress(1, 10) }

func edit(subresource string, change func(*fixture.Bundle)) reviews.Write {
	incoming := stored()
	change(incoming)
	return reviews.Write{Subresource: subresource, Stored: fixture.JSON(stored()), Incoming: fixture.JSON(incoming)}
}

func as(user string, w reviews.Write) reviews.Write { w.User = user; return w }

const gitJob = "system:serviceaccount:fleet-default:git-apps"

func deleting(w reviews.Write) reviews.Write {
	w.Stored = []byte(strings.Replace(string(w.Stored), `"metadata":{`,
		`"metadata":{"deletionTimestamp":"2026-01-01T00:00:00Z",`, 1))
	return w
}

func deployment(w reviews.Write) reviews.Write { w.Kind = "BundleDeployment"; return w }

func resample() reviews.Write {
	rng := rand.New(rand.NewPCG(1, 1))
	report := func() *fixture.Bundle {
		return stored().Summarize(fixture.NewBundleDeployment(stored(), "ns",
			"c").Report(fixture.Sample(rng, fixture.Drift(30)), nil))
	}
	return reviews.Status(report(), report())
}

func grow(b *fixture.Bundle) {
	b.Spec.Resources = []fixture.File{
		{Name: "small", Content: "x"},
		{Name: "big\n\x1b.yaml", Content: strings.Repeat("x", 30_000)},
	}
}

func create(name string, change func(*fixture.Bundle)) reviews.Write {
	b := reviews.Bundle(name, 5000)
	change(b)
	return reviews.Write{Incoming: fixture.JSON(b)}
}

var (
	identical = edit("status", func(*fixture.Bundle) {})
	unchanged = edit("", func(*fixture.Bundle) {})
	noise     = edit("status", func(b *fixture.Bundle) { fixture.Touch(b.Status.Conditions, time.Unix(1, 0)) })
	detail    = edit("status", func(b *fixture.Bundle) { b.Status.Conditions[0].Message = "other" })
	progress  = edit("status", func(b *fixture.Bundle) { b.Progress(2, 10) })
	finished  = edit("status", func(b *fixture.Bundle) { b.Progress(10, 10) })
	oversized = edit("", grow)
)

// spent returns an engine in which the Bundle has no budget left.
func spent(t *testing.T, text string) *admission.Engine {
	engine := newEngine(t, tight+text)
	engine.Admit(request(t, progress))
	return engine
}

func TestVerdictsWithBudgetSpent(t *testing.T) {
	const reject = "noop: {action: reject}"
	watched := noise
	watched.Kind = "Cluster"
	repo := noise
	repo.Kind = "GitRepo"

	for _, c := range []struct {
		name, config string
		write        reviews.Write
		want         string
	}{
		{"identical", "", identical, "mutate identical pass"},
		{"noise", "", noise, "mutate noise absorb noop"},
		{"resample", "", resample(), "mutate resample absorb sample-budget"},
		{"detail", "", detail, "mutate detail reject churn-budget"},
		{"progress", "", progress, "mutate progress reject churn-budget"},
		{"a state change", "", finished, "mutate change pass"},
		{"a BundleDeployment's detail", "", deployment(detail), "mutate detail pass"},
		{"a kind that is only watched", reject, watched, "validate change pass"},

		{"someone who would not retry", "", as("kubernetes-admin", progress), "mutate progress pass"},
		{"a restore from backup", "", as("system:serviceaccount:cattle-resources-system:rancher-backup", detail),
			"mutate detail pass"},

		{"warn mode", "mode: warn", progress, "mutate progress would_reject churn-budget"},
		{"observe mode", "mode: observe", noise, "mutate noise would_absorb noop"},
		{"a namespace's own mode", "namespaces: {fleet-default: {mode: observe}}", oversized,
			"validate change would_reject size-limit"},
		{"an exempt user", "exempt: {users: [ops]}", as("ops", oversized), "validate change pass exempt"},
		{"an exempt label", "exempt: {selectors: [fleet.cattle.io/repo-name=apps]}", noise, "mutate noise pass exempt"},
		{
			"a label that a status write only claims", "exempt: {selectors: [skip]}",
			edit("status", func(b *fixture.Bundle) { b.Progress(2, 10).Labels["skip"] = "" }), "mutate progress " +
				"reject churn-budget",
		},

		{"rejecting identical", reject, identical, "mutate identical reject noop"},
		{"but not a GitRepo's, whose polling would fail", reject, repo, "mutate noise absorb noop"},
		{"rejecting noise", reject, noise, "mutate noise reject noop"},
		{"rejecting a person's re-apply", reject, as("ops", unchanged), "validate identical reject noop"},
		{"but not a job's re-run", reject, as(gitJob, unchanged), "validate identical pass"},
		{"nor Rancher's", reject, as(fixture.RancherUser, unchanged), "validate identical pass"},
		{"nor a BundleDeployment's update", reject, as("ops", deployment(unchanged)), "validate identical pass"},
		{"nor an object being deleted", reject, deleting(noise), "mutate noise pass"},
	} {
		t.Run(c.name, func(t *testing.T) {
			engine, r := spent(t, c.config), request(t, c.write)
			first, second := engine.Decide(admission.Mutate, r), engine.Decide(admission.Validate, r)
			if first.Judged == second.Judged {
				t.Fatalf("judged by both hooks or by neither: %s; %s", verdict(first), verdict(second))
			}
			if second.Judged {
				first, second = second, first
			}
			if verdict(first) != c.want || second.Action != admission.Pass {
				t.Errorf("got %q, want %q; the other hook: %s", verdict(first), c.want, second.Action)
			}
			if (first.Patch != nil) != (first.Action == admission.Absorb && first.Enforced) {
				t.Errorf("patch %.100s with %s", first.Patch, first.Action)
			}
		})
	}
}

func TestMessages(t *testing.T) {
	const tooOften = "bundleguard: refused: Bundle fleet-default/shop is rewritten too often. " +
		"This progress update would store all 6.66 KiB of it " +
		"again, beyond its budget of 1.00 KiB and 1 B a second. No action is needed: " +
		"a retry will store the latest status. A smaller Bundle is held back less"
	if got := spent(t, "").Admit(request(t, progress)); got.Code != 429 || got.Message != tooOften {
		t.Errorf("%d %s", got.Code, got.Message)
	}
}

func TestBytesAreCountedAsSavedOnlyWhenTheyAre(t *testing.T) {
	newOwner := edit("status", func(b *fixture.Bundle) { b.ManagedFields[0].Manager = "other" })
	newTime := edit("status", func(b *fixture.Bundle) { b.ManagedFields[0].Time = new(metav1.Unix(1, 0)) })
	for _, c := range []struct {
		name, config    string
		writes          []reviews.Write
		stored, avoided bool
	}{
		{"identical", "", []reviews.Write{identical}, false, false},
		{"identical and refused", "noop: {action: reject}", []reviews.Write{identical}, false, false},
		{"identical but for a manager's time", "", []reviews.Write{newTime}, false, false},
		{"identical but for its owner", "", []reviews.Write{newOwner}, true, false},
		{"absorbed", "", []reviews.Write{noise}, false, true},
		{"refused", "", []reviews.Write{progress}, false, true},
		{"its retry", "", []reviews.Write{progress, progress}, false, false},
		{"the next state", "", []reviews.Write{progress, detail}, false, true},
		{"passed", "", []reviews.Write{finished}, true, false},
	} {
		engine := spent(t, c.config)
		var d *admission.Decision
		for _, w := range c.writes {
			d = engine.Admit(request(t, w))
		}
		if (d.StoredBytes > 0) != c.stored || (d.AvoidedBytes > 0) != c.avoided {
			t.Errorf("%s: %d stored, %d avoided", c.name, d.StoredBytes, d.AvoidedBytes)
		}
	}
}

func TestAWriteBoundToConflictIsLeftAlone(t *testing.T) {
	stale := edit("status",
		func(b *fixture.Bundle) { fixture.Touch(b.Status.Conditions, time.Unix(1, 0)); b.ResourceVersion = "99" })
	if d := spent(t, "noop: {action: reject}").Admit(request(t, stale)); d.Judged || d.Action != admission.Pass {
		t.Errorf("got %s", verdict(d))
	}
}

func TestReplicasShareTheRefusals(t *testing.T) {
	for c, want := range map[[2]int]int{{14, 1}: 14, {14, 2}: 7, {14, 3}: 4, {14, 15}: 0, {2, 3}: 1, {0, 3}: 0} {
		replicas := c[1]
		engine, refusals := spent(t, fmt.Sprintf("---\nbudget: {action: reject, maxRefusals: %d}", c[0])), 0
		engine.Replicas = replicas
		for engine.Admit(request(t, progress)).Action == admission.Reject {
			refusals++
		}
		if refusals != want {
			t.Errorf("one of %d replicas refused %d in a row, not %d", replicas, refusals, want)
		}
	}
}

func TestAPauseOverridesEveryNamespace(t *testing.T) {
	engine := spent(t, "namespaces: {fleet-default: {mode: enforce}}")
	engine.Paused = func() bool { return true }
	d := engine.Admit(
		request(t, oversized),
	)
	if d.Action != admission.Reject || d.Enforced ||
		d.Mode != config.Observe {
		t.Errorf("got %s in mode %s", verdict(d), d.Mode)
	}
}

func TestOnlyADryRunProbeIsAnswered(t *testing.T) {
	engine, probe := newEngine(t,
		"mode: observe\nexempt: {users: ['*']}"), create(admission.ProbeName, func(*fixture.Bundle) {})
	if got := engine.Admit(request(t, probe)).Warnings; got != nil {
		t.Errorf("a real write: %q", got)
	}
	probe.DryRun = true
	if got := engine.Admit(
		request(t, probe),
	).Warnings; !slices.Equal(
		got,
		[]string{"bundleguard: probe reached /validate in mode observe"},
	) {
		t.Errorf("a dry run: %q", got)
	}
}
