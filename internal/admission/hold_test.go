package admission_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/rawjson"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/reviews"
)

type reach admission.WakeState

func (r reach) WakeState(*admission.Decision) admission.WakeState { return admission.WakeState(r) }

// store is one object behind an engine, which keeps what the engine lets through.
type store struct {
	t          *testing.T
	engine     *admission.Engine
	now        time.Time
	kind, user string
	object     []byte
	version    int
}

func newStore(t *testing.T, config string, object []byte) *store {
	s := &store{t: t, engine: newEngine(t, config), now: time.Unix(1e9, 0), object: object, version: 100}
	s.engine.Now, s.engine.Waker = func() time.Time { return s.now }, reach(admission.CanWake)
	return s
}

func (s *store) patched(patch string) []byte {
	decoded, err := jsonpatch.DecodePatch([]byte(patch))
	require.NoError(s.t, err)
	object, err := decoded.Apply(s.object)
	require.NoError(s.t, err)
	return object
}

func (s *store) write(status []byte) *admission.Decision {
	before, incoming := s.object, s.patched(`[{"op":"add","path":"/status","value":`+string(status)+`}]`)
	s.object = s.patched(`[{"op":"test","path":"/kind","value":"Bundle"}]`) // Spelled as the incoming one is.
	d := s.engine.Admit(request(s.t,
		reviews.Write{Kind: s.kind, User: s.user, Subresource: "status", Stored: s.object, Incoming: incoming}))
	s.object = incoming
	if d.Patch != nil {
		s.object = s.patched(string(d.Patch))
	}
	if d.Refused() {
		s.object = before
	} else if !jsonpatch.Equal(before, s.object) {
		s.version++
		s.object = s.patched(
			`[{"op":"add","path":"/metadata/resourceVersion","value":"` + strconv.Itoa(s.version) + `"}]`,
		)
	}
	return d
}

// outcomes writes each status, and returns what became of them.
func (s *store) outcomes(statuses ...string) string {
	var got []string
	for _, status := range statuses {
		got = append(got, s.write([]byte(status)).String())
	}
	return strings.Join(got, " ")
}

func counts(from, to int) (statuses []string) {
	for n := from; n <= to; n++ {
		statuses = append(statuses, fmt.Sprintf(`{"summary":{"ready":%d}}`, n))
	}
	return statuses
}

func bare() []byte { return fixture.JSON(reviews.Bundle("shop", 5000)) }

const gitJobController = "system:serviceaccount:cattle-fleet-system:gitjob"

func TestWhatBecomesOfProgressBeyondTheBudget(t *testing.T) {
	for _, c := range []struct {
		name, config, kind, user string
		reach                    admission.WakeState
		want                     string
	}{
		{name: "a Bundle", want: "defer"},
		{name: "a GitRepo", kind: "GitRepo", user: gitJobController, want: "defer"},
		{name: "a HelmOp", kind: "HelmOp", user: "system:serviceaccount:fleet-system:helmops", want: "defer"},
		{name: "a ClusterGroup", kind: "ClusterGroup", want: "defer"},
		{name: "a Cluster", kind: "Cluster", want: "pass"},
		{name: "by a writer that no wake reaches", user: "kubernetes-admin", want: "pass"},
		{name: "observed", config: "mode: observe", want: "would_defer"},
		{name: "a Bundle that cannot be woken", reach: admission.CannotWake, want: "reject"},
		{name: "a GitRepo that cannot", kind: "GitRepo", user: gitJobController, reach: admission.CannotWake,
			want: "pass"},
		{name: "on request", config: "---\nbudget: {action: reject}", want: "reject"},
		{name: "a GitRepo on request", config: "---\nbudget: {action: reject}", kind: "GitRepo", user: gitJobController,
			want: "pass"},
		{name: "while shutting down", reach: admission.WakerClosed, want: "pass"},
	} {
		s := newStore(t, tight+c.config, bare())
		s.kind, s.user, s.engine.Waker = c.kind, c.user, reach(c.reach)
		assert.Equal(t, "pass "+c.want+" "+c.want, s.outcomes(counts(1, 3)...), c.name)
	}
}

func TestMaxDelayOutranksTheBudgets(t *testing.T) {
	s := newStore(t, tight+"totalBudget: {bytes: 1Ki, bytesPerSecond: 1}", bare())
	start := s.now
	require.Equal(t, "pass", s.outcomes(counts(1, 1)...))
	s.now = start.Add(109 * time.Second)
	d := s.write([]byte(counts(2, 2)[0]))
	require.Equal(t, admission.Defer, d.Action)
	require.Equal(t, start.Add(110*time.Second), d.Deadline)
	require.JSONEq(t, counts(1, 1)[0], string(rawjson.Get(s.object, "status")))
	s.now = d.Deadline
	require.Equal(t, "pass defer", s.outcomes(counts(3, 4)...))
}

func TestAGitReposPollingDoesNotPutOffItsCounts(t *testing.T) {
	s := newStore(t, tight, bare())
	s.kind, s.user = "GitRepo", gitJobController
	status := func(poll, ready int) []byte {
		return fmt.Appendf(nil, `{"lastPollingTriggered":"%d","summary":{"ready":%d}}`, poll, ready)
	}
	require.True(t, s.write(status(0, 2)).CaughtUp)
	// The count moves every two seconds, so it never stalls, and is stored when the hold of 110 seconds ends.
	for poll := 1; poll <= 55; poll++ {
		s.now = s.now.Add(2 * time.Second)
		d := s.write(status(poll, 2))
		require.True(t, d.Action == admission.Pass && !d.CaughtUp)
		require.Equal(t, poll == 55, s.write(status(poll, 2+poll)).CaughtUp, "after %d polls", poll)
	}
}

func TestAGitRepoOfAFleetThatIgnoresWakesIsNotDeferred(t *testing.T) {
	for shape, want := range map[string]string{
		`"conditions":[{"type":"Ready","message":"NotReady(1) [Bundle shop]"}]`: "pass pass pass",
		// v0.10.8 to v0.11
		`"conditions":[{"type":"Ready","message":"NotReady(1) [Cluster fleet/east]"}]`: "pass pass pass",
		`"perClusterResourceCounts":{"a":{}},"conditions":[{"type":"Ready"}]`:          "pass defer defer",
	} {
		s := newStore(t, tight, bare())
		s.kind, s.user = "GitRepo", gitJobController
		status := func(n int) string { return fmt.Sprintf(`{%s,"resourceCounts":{"orphaned":0,"ready":%d}}`, shape, n) }
		assert.Equal(t, want, s.outcomes(status(1), status(2), status(3)), shape)
	}
}

func TestDeferringSavesAllButTheWriteThatFollowsTheWake(t *testing.T) {
	s := newStore(t, tight, bare())
	var avoided []bool
	for _, status := range append(counts(1, 4), counts(4, 4)...) {
		avoided = append(avoided, s.write([]byte(status)).AvoidedBytes > 0)
	}
	require.Equal(t, []bool{false, false, true, true, false}, avoided)
}

// state is a Bundle's status in an overall state. Ready has the empty name.
func state(generation int, name string) string {
	const status = `{"observedGeneration":%d,"display":{"state":%q},"summary":{"ready":%d},` +
		`"conditions":[{"type":"Ready","status":%q}]}`
	return fmt.Sprintf(status, generation, name, len(name), map[bool]string{true: "True", false: "False"}[name == ""])
}

func TestANewStateSpendsTheBudget(t *testing.T) {
	s := newStore(t, "budget: {bytes: 8Ki, bytesPerSecond: 100}", bare())
	rollout := func(ready int) string {
		return fmt.Sprintf(`{"display":{"state":"WaitApplied"},"summary":{"ready":%d}}`, ready)
	}
	require.Equal(t, "pass defer", s.outcomes(rollout(0), rollout(1)))
	s.now = s.now.Add(time.Minute)
	require.Equal(t, "pass", s.outcomes(rollout(2)))
}

func TestARolloutsReturnToAnUnreadyStateIsBudgetedAtOnce(t *testing.T) {
	waiting, notReady := state(1, "WaitApplied"), state(1, "NotReady")
	s := newStore(t, tight, bare())
	require.Equal(t, "pass pass defer", s.outcomes(waiting, notReady, waiting))
	failed := strings.Replace(waiting, `"summary":{`, `"summary":{"errApplied":1,`, 1)
	require.Equal(t, "pass pass pass", s.outcomes(state(1, "Modified"), failed, state(1, "")),
		"a new state, a first failure, and Ready")

	s = newStore(t, tight+"---\nbudget: {flaps: 0}", bare())
	require.Equal(t, "pass pass pass", s.outcomes(waiting, notReady, waiting))
}

func TestAStateWhoseWriteFailedIsStillNew(t *testing.T) {
	s := newStore(t, tight, bare())
	s.outcomes(state(1, "WaitApplied"))
	before := s.object
	s.outcomes(state(1, "NotReady"))
	s.object = before
	s.object = s.patched(`[{"op":"add","path":"/metadata/resourceVersion","value":"200"}]`)
	require.Equal(t, "pass", s.outcomes(state(1, "NotReady")))
}

func TestFlaps(t *testing.T) {
	ready, modified := state(1, ""), state(1, "Modified")
	flapping := func(config, kind string) (*store, string) {
		s := newStore(t, tight+config, bare())
		s.kind = kind
		return s, s.outcomes(ready, modified, ready, modified, ready, modified, ready)
	}

	// Each state returns twice.
	s, got := flapping("---\nbudget: {flaps: 2}", "")
	require.Equal(t, "pass pass pass pass pass pass defer", got)
	require.Equal(t, admission.RuleFlapping, s.write([]byte(ready)).Rule)
	require.Equal(t, "pass", s.outcomes(state(1, "ErrApplied")), "a state not seen lately")
	require.Equal(t, "defer", s.outcomes(ready))
	require.Equal(t, "pass", s.outcomes(strings.Replace(ready, "{", `{"ociReference":"new",`, 1)),
		"with a change beside it")
	require.Equal(t, "pass pass", s.outcomes(state(2, "Modified"), state(2, "")), "a new generation")

	s, _ = flapping("---\nbudget: {flaps: 2}", "")
	s.engine.Waker = reach(admission.CannotWake)
	require.Equal(t, "pass", s.outcomes(ready), "a state is never refused")

	s, _ = flapping("---\nbudget: {flaps: 2, maxDelay: 1h}", "")
	s.now = s.now.Add(6 * time.Minute)
	require.Equal(t, "pass", s.outcomes(ready), "after a quiet time")

	for kind, config := range map[string]string{"Bundle": "{flaps: 0}", "BundleDeployment": "{flaps: 1}"} {
		_, got = flapping("---\nbudget: "+config, kind)
		require.NotContains(t, got, "defer", kind)
	}
}

func TestASortedListThatMovesIsNews(t *testing.T) {
	report := func(drift []fixture.Modified, sorted bool) *fixture.BundleDeployment {
		d := fixture.NewBundleDeployment(stored(), "ns", "c").Report(drift, nil)
		d.Status.IncompleteState = sorted
		return d
	}
	copyOf := func(d *fixture.BundleDeployment) []byte { return fixture.JSON(stored().Summarize(d).Status) }
	drift := fixture.Drift(25)

	for _, kind := range []string{"Bundle", "BundleDeployment"} {
		s := newStore(t, tight, bare())
		s.kind = kind
		for _, repaired := range []int{0, 1, 2, 5, 8, 7, 3} {
			status := fixture.JSON(report(drift[repaired:repaired+10], false).Status)
			if kind == "Bundle" {
				status = copyOf(report(drift[repaired:repaired+10], false))
			}
			require.GreaterOrEqual(t, s.write(status).Class, dedupe.Detail, "%s, %d repaired", kind, repaired)
		}
	}

	// Repairs and new drift in one report look random, unless the BundleDeployment says that its agent sorts.
	for sorted, want := range map[bool]dedupe.Class{false: dedupe.Resample, true: dedupe.Detail} {
		s, rng := newStore(t, tight, bare()), rand.New(rand.NewPCG(1, 1))
		a, b := report(fixture.Sample(rng, drift), sorted), report(fixture.Sample(rng, drift), sorted)
		s.write(copyOf(a))
		s.engine.Admit(
			request(
				t,
				reviews.Write{
					Kind:        "BundleDeployment",
					Subresource: "status",
					Stored:      fixture.JSON(a),
					Incoming:    fixture.JSON(b),
				},
			),
		)
		require.Equal(t, want, s.write(copyOf(b)).Class)
	}
}

func TestAStatusThatWouldNotFitInEtcd(t *testing.T) {
	status := func(clusters, resources int) []byte {
		b := stored()
		for range clusters {
			for _, r := range fixture.Deployed(resources) {
				b.Status.ResourceKey = append(b.Status.ResourceKey, r.Resource)
			}
		}
		return fixture.JSON(b.Status)
	}
	large := fixture.JSON(reviews.Bundle("shop", 1_000_000))

	s := newStore(t, "budget: {action: reject, bytes: 1Ki, bytesPerSecond: 1}", large)
	require.Equal(t, admission.RuleEtcdLimit, s.write(status(90, 100)).Rule)
	require.JSONEq(t, string(status(1, 100)), string(rawjson.Get(s.object, "status")))
	version := s.version
	require.Zero(t, s.write(status(91, 100)).StoredBytes)
	require.Equal(t, version, s.version, "the duplicates, sent again, start no loop")

	for range 20 {
		s.object = large
		d := s.write(status(1, 9000))
		require.Equal(t, admission.Pass, d.Action, "etcd's own error must reach the writer")
		require.Zero(t, d.StoredBytes+d.AvoidedBytes)
		require.Contains(t, strings.Join(d.Warnings, ""), `The largest part of the status is "resourceKey"`)
	}

	d := newStore(t, "mode: observe", large).write(status(90, 100))
	require.Nil(t, d.Patch)
	require.Zero(t, d.StoredBytes)
}

func TestAKindThatTheLastReleaseOnlyWatchedIsCountedOnceHoweverItIsRegistered(t *testing.T) {
	w := progress
	w.Kind = "GitRepo"
	engine := newEngine(t, tight)
	require.True(t, engine.Decide(admission.Validate, request(t, w)).Judged, "with /validate alone")
	require.True(t, engine.Decide(admission.Mutate, request(t, w)).Judged)
	require.False(t, engine.Decide(admission.Validate, request(t, w)).Judged, "with both")
}
