package rules

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/internal/cmd/top"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/command"
)

// Each printed budget is tried on its fault, and on the healthy use that looks most like it.

// isThrottled reports whether a write got a 429, and fails the test for any other error.
func (s *scene) isThrottled(err error) bool {
	if !apierrors.IsTooManyRequests(err) {
		require.NoError(s.t, err)
	}
	return err != nil
}

// spendBudget repeats a write until it gets a 429.
func (s *scene) spendBudget(write func(n int) error) {
	for n := range 1000 {
		throttled := s.isThrottled(write(n))
		if throttled {
			return
		}
	}
	s.t.Fatal("the budget is never spent")
}

// expectWithinBudget checks that some writes store no more than a spent budget of the default's rate or less earns in
// that time, and so many objects of that size.
func (s *scene) expectWithinBudget(writes int, write func(n int) error, objects, size int64) {
	start := time.Now()
	stored := s.stored(func() {
		for n := range writes {
			s.isThrottled(write(n))
		}
	})
	periods := 1 + int64(time.Since(start)/config.DefaultRefresh)
	earned := int64(time.Since(start).Seconds() * float64(config.DefaultKindBudget.BytesPerSecond))
	s.t.Logf("etcd stored %d bytes of %d writes of %d bytes", stored, writes, size)
	assert.LessOrEqual(s.t, stored, earned+periods*objects*size*11/10)
}

func TestAFightIsSlowedAndAWorkflowBesideItRecordsThatItFinished(t *testing.T) {
	s := newScene(t, cluster.Custom{Kind: "Workflow", StatusSubresource: true})
	const size, writes = 200_000, 40
	fought, healthy := s.create("fought", size), s.create("nightly", 1000)
	rivals := []client.Client{s.writer, client.WithFieldOwner(shared.As(t, operator+"-too"), "rival")}
	fight := func(n int) error {
		patch := fmt.Appendf(nil, `{"spec":{"parallelism":%d}}`, n%2)
		return rivals[n%2].Patch(t.Context(), fought, client.RawPatch(types.MergePatchType, patch))
	}
	progress := func(steps int, phase string) string {
		return fmt.Sprintf(`{"status":{"phase":%q,"nodes":%q}}`, phase, strings.Repeat("x", 1250*steps))
	}

	rules, _ := s.sample(2*writes, func() {
		for n := range writes {
			require.NoError(t, fight(n))
			require.NoError(t, verbs["patch"](s, healthy, progress(n, "Running")))
		}
	})
	require.Contains(t, rules, "updates: {bytes: 8Mi, ")
	require.NotContains(t, rules, "size:")

	s.enforce(rules)
	s.spendBudget(fight)
	s.expectWithinBudget(writes, fight, int64(len(rivals))+1, size)
	require.NoError(t, verbs["patch"](s, healthy, progress(60, "Succeeded")))
	s.expectStored(healthy, progress(60, "Succeeded"))
}

// After longhorn/longhorn 5613.
func TestOneVolumesLeakIsCappedWhileOthersRebuild(t *testing.T) {
	s := newScene(t, cluster.Custom{Kind: "Replica"})
	const size, writes = 200_000, 40
	create := func(volume string) error {
		replica := s.object(volume+"-r-"+string(uuid.NewUUID())[:8], size)
		replica.SetLabels(map[string]string{"app": "storage", "volume": volume})
		replica.SetOwnerReferences([]metav1.OwnerReference{
			{APIVersion: group + "/v1alpha1", Kind: "Volume", Name: volume, UID: types.UID(volume)},
		})
		return s.writer.Create(t.Context(), replica)
	}
	leak := func(int) error { return create("leaky") }

	rules, _ := s.sample(writes, func() {
		for n := range writes {
			require.NoError(t, leak(n))
		}
	})
	require.Contains(t, rules, "selector: volume=leaky}")
	require.Contains(t, rules, "Volume leaky owns")

	s.enforce(rules)
	s.spendBudget(leak)
	s.expectWithinBudget(writes, leak, 1, size)
	for n := range 10 {
		require.NoError(t, create(fmt.Sprint("healthy-", n)))
	}
}

// After kyverno/kyverno 8974.
func TestAFloodWithNoLabelIsCappedOnlyOnceEtcdIsNearlyFull(t *testing.T) {
	s := newScene(t, cluster.Custom{Kind: "Report"})
	const size, writes = 200_000, 60
	namespaces := make([]string, 20)
	for i := range namespaces {
		namespaces[i] = shared.Namespace(t)
	}
	kept := s.create("kept", size)
	report := func(n int) error {
		s.namespace = namespaces[n%len(namespaces)]
		return s.writer.Create(t.Context(), s.object(string(uuid.NewUUID()), size))
	}
	burst := func() {
		for n := range writes {
			require.NoError(t, report(n))
		}
	}

	rules, trace := s.sample(writes, burst)
	require.Contains(t, rules, "above: 70%")
	found := command.Decode[top.Ranking](shared.Command(t, "", "replay", trace, "-o", "json").Wait()).Findings
	require.Len(t, found, 1)
	assert.Equal(t, "60 new objects of kind Report."+group+" by manager", found[0].Subject+" by "+found[0].Writer)

	// A healthy scan looks just the same. It is larger than the budget, and passes while etcd has room.
	s.enforce(rules)
	burst()

	require.NoError(t, s.guard.Hooks.Unregister(t.Context()))
	s.guard = shared.Guard(t, cluster.GuardOptions{Config: "etcd: {quota: 16Mi}\n" + enforced(rules)})
	s.spendBudget(report)
	s.expectWithinBudget(writes, report, 1, size)
	require.NoError(t, verbs["patch"](s, kept, `{"summary":{"fail":1}}`))
	s.expectStored(kept, `{"summary":{"fail":1}}`)
	assert.Positive(t, s.guard.Sum(t, "bundleguard_rejections_total", "kind=Report."+group, "rule=create-budget"))
}
