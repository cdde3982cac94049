package admission_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stretchr/testify/assert"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/reviews"
)

const absorbing = "noop: {commits: absorb}\n"

// relabel is a job's update of a settled Bundle from one commit to the next, after prepare has had its way with what is
// stored.
func relabel(from, to string, prepare, change func(*fixture.Bundle)) reviews.Write {
	b := stored()
	b.Labels[fixture.CommitLabel], b.Status.ObservedGeneration = from, b.Generation
	prepare(b)
	next := b.DeepCopy()
	next.Labels[fixture.CommitLabel] = to
	change(next)
	return reviews.Write{User: gitJob, Stored: fixture.JSON(b), Incoming: fixture.JSON(next)}
}

func asIs(*fixture.Bundle) {}

func failedInController(b *fixture.Bundle) {
	b.Status.Conditions = []fixture.Condition{
		{Type: "Ready", Status: "False", Reason: "Error", Message: "no such Secret"},
	}
}

func TestOnlyAJobsLabelAloneOnASettledBundleIsAbsorbed(t *testing.T) {
	plain := relabel("a", "b", asIs, asIs)
	for _, c := range []struct {
		name, config string
		write        reviews.Write
		want         string
		avoidable    bool
	}{
		{"the setting on, with clusters unready", absorbing, plain, "mutate relabel absorb relabel", false},
		{"for its namespace", "namespaces: {fleet-default: {noop: {commits: absorb}}}", plain,
			"mutate relabel absorb relabel", false},
		{"but for its namespace", absorbing + "namespaces: {fleet-default: {noop: {commits: pass}}}", plain,
			"validate relabel would_absorb relabel", true},
		{"the default", "", plain, "validate relabel would_absorb relabel", true},
		{"the default, on a large Bundle", "size: {warn: 5000}", plain, "validate relabel pass size-warning", true},
		{"observe mode", absorbing + "mode: observe", plain, "validate relabel would_absorb relabel", true},
		{"an exempt job", absorbing + "exempt: {users: ['*']}", plain, "validate relabel pass exempt", false},
		{"a person", absorbing, as("ops", plain), "validate relabel pass", false},
		{"another namespace's job", absorbing, as("system:serviceaccount:other:git-apps", plain),
			"validate relabel pass", false},
		{"a Bundle being deleted", absorbing,
			relabel("a", "b", func(b *fixture.Bundle) { b.DeletionTimestamp = new(metav1.Unix(1, 0)) }, asIs),
			"validate relabel pass", false},
		{"a generation not yet observed", absorbing,
			relabel("a", "b", func(b *fixture.Bundle) { b.Generation++ }, asIs), "validate relabel pass", false},
		{"a failing Bundle", absorbing,
			relabel("a", "b", func(b *fixture.Bundle) { b.Status.Summary.ErrApplied = 1 }, asIs),
			"validate relabel pass", false},
		{"one that the controller failed on", absorbing, relabel("a", "b", failedInController, asIs),
			"validate relabel pass", false},
		{"a first label", absorbing, relabel("", "b", asIs, asIs), "validate change pass", false},
		{"another label too", absorbing, relabel("a", "b", asIs, func(b *fixture.Bundle) { b.Labels["team"] = "x" }),
			"validate change pass", false},
		{"an oversized payload too", absorbing + "size: {limit: 20Ki, warn: 10Ki}", relabel("a", "b", asIs, grow),
			"validate change reject size-limit", false},
	} {
		t.Run(c.name, func(t *testing.T) {
			d := newEngine(t, c.config).Admit(request(t, c.write))
			assert.Equal(t, c.want, verdict(d))
			assert.Equal(t, c.avoidable, d.AvoidedBytes > 0 && !d.Enforced)
			assert.Equal(t, d.Hook == admission.Mutate, d.Patch != nil)
			assert.Equal(t, d.Rule == admission.RuleSizeWarning, d.Warnings != nil, "%q", d.Warnings)
		})
	}
}

func TestAnAbsorbedLabelIsCountedOnceAndOneThatMissedMutateAsStored(t *testing.T) {
	engine := newEngine(t, absorbing)
	assert.False(t, engine.Decide(admission.Validate, request(t, relabel("a", "a", asIs, asIs))).Judged)
	d := engine.Decide(admission.Validate, request(t, relabel("a", "b", asIs, asIs)))
	assert.Equal(t, "validate relabel would_absorb relabel", verdict(d))
	assert.Nil(t, d.Patch)
	assert.Equal(t, d.Bytes, d.StoredBytes)
}

func TestADeploymentsLabelIsAvoidableUnlessItsBundleChanged(t *testing.T) {
	at := func(commit string) []byte {
		d := fixture.NewBundleDeployment(stored(), "cluster-1", "east")
		d.Labels[fixture.CommitLabel] = commit
		return fixture.JSON(d)
	}
	for _, c := range []struct {
		config    string
		change    func(*fixture.Bundle)
		avoidable bool
	}{{"", asIs, true}, {"", grow, false}, {absorbing, asIs, false}} {
		engine := newEngine(t, c.config)
		engine.Admit(request(t, relabel("a", "b", asIs, c.change)))
		d := engine.Admit(request(t, reviews.Write{Kind: "BundleDeployment", Stored: at("a"), Incoming: at("b")}))
		assert.Equal(t, "validate relabel pass", verdict(d))
		assert.Equal(t, c.avoidable, d.AvoidedBytes > 0 && d.AwaitsSetting)
	}
}

func TestAJobsRefusalSaysThatTheCommitMayBeHalfApplied(t *testing.T) {
	assert.Contains(t, newEngine(t, tight).Admit(request(t, as(gitJob, oversized))).Message, "may be half applied")
}
