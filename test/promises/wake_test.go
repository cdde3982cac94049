package promises

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/internal/kube"
	"github.com/bundleguard/bundleguard/internal/pause"
	"github.com/bundleguard/bundleguard/internal/wake"
	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
)

// object creates one of Fleet's kinds, and returns a function that patches its status as a user and reports whether
// that was stored.
func (s scene) object(t *testing.T, kind, user string) (*unstructured.Unstructured, func(status string) bool) {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(fixture.GVK(kind))
	object.SetName(s.namespace)
	if kind != "Content" {
		object.SetNamespace(s.namespace)
	}
	object.SetAnnotations(map[string]string{"ballast": fixture.ChartText(1, bundleSize)})
	if kind == "GitRepo" {
		require.NoError(t, unstructured.SetNestedField(object.Object, "https://git.invalid/apps", "spec", "repo"))
	}
	writer := s.cluster.As(t, user)
	require.NoError(t, writer.Create(t.Context(), object))
	return object, func(status string) bool {
		version := object.GetResourceVersion()
		patch := client.RawPatch(types.MergePatchType, []byte(`{"status":`+status+`}`))
		require.NoError(t, writer.Status().Patch(t.Context(), object, patch))
		caughtUp := &client.GetOptions{Raw: &metav1.GetOptions{ResourceVersion: object.GetResourceVersion()}}
		require.NoError(t, writer.Get(t.Context(), client.ObjectKeyFromObject(object), object.DeepCopy(), caughtUp))
		return object.GetResourceVersion() != version
	}
}

// awaitWake waits until the guard has written an object's status, and checks that nothing but its conditions changed.
func (s scene) awaitWake(t *testing.T, object client.Object) {
	t.Helper()
	before := fixture.Unstructured(object)
	after := before.DeepCopy()
	cluster.Eventually(t, waitLimit, func() error {
		err := s.cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(object), after)
		if err == nil && after.GetResourceVersion() == object.GetResourceVersion() {
			return fmt.Errorf("%s has not been woken", object.GetName())
		}
		return err
	})
	byGuard := func(m metav1.ManagedFieldsEntry) bool { return m.Manager == "bundleguard" }
	require.True(t, slices.ContainsFunc(after.GetManagedFields(), byGuard))
	meaning := func(u *unstructured.Unstructured) string {
		status, _, _ := unstructured.NestedMap(u.Object, "status")
		conditions, _, _ := unstructured.NestedSlice(status, "conditions")
		for _, condition := range conditions {
			delete(condition.(map[string]any), "lastUpdateTime")
		}
		delete(status, "conditions")
		return fmt.Sprint(status, conditions)
	}
	require.Equal(t, meaning(before), meaning(after))
	object.SetResourceVersion(after.GetResourceVersion())
}

func TestAGitRepoAHelmOpAndAClusterGroupAreWokenThroughTheirOwnStatus(t *testing.T) {
	t.Parallel()
	s := newScene(t, deferring)
	var objects []client.Object
	for kind, user := range map[string]string{
		"GitRepo": fixture.GitJobControllerUser, "HelmOp": fixture.HelmOpsUser, "ClusterGroup": fixture.ControllerUser,
	} {
		object, write := s.object(t, kind, user)
		require.True(t, write(`{"conditions":[{"type":"Ready","status":"False"}],"summary":{"ready":1}}`))
		require.True(t, write(`{"summary":{"ready":2}}`))
		require.False(t, write(`{"summary":{"ready":3}}`))
		switch kind {
		case "GitRepo":
			require.True(t, write(`{"lastPollingTriggered":"2026-01-01T00:00:00Z"}`))
		case "ClusterGroup":
			require.True(t, write(`{"clusterCount":2}`))
		}
		require.Equal(t, 1.0, s.guard.Sum(t, "bundleguard_behind_objects", "kind="+kind))
		objects = append(objects, object)
	}
	require.NoError(t, s.guard.SetConfig(deferring+"mode: observe"))
	for _, object := range objects {
		s.awaitWake(t, object)
	}
	s.awaitMetric(t, 0, "bundleguard_behind_objects")
}

func TestABundleIsWokenWhateverEndsItsWait(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		config string
		event  func(*testing.T, scene)
	}{
		"maxDelay": {spareWith + "  maxDelay: 20s", func(*testing.T, scene) {}},
		"pause": {deferring, func(t *testing.T, s scene) {
			admin, err := kube.NewCluster(shared.Config, s.guard.Namespace)
			require.NoError(t, err)
			require.NoError(t, pause.Set(t.Context(), admin, pause.Pause{Until: time.Now().Add(time.Hour)}))
		}},
		"shutdown": {deferring, func(t *testing.T, s scene) {
			require.NoError(t, s.guard.Signal(syscall.SIGTERM))
			require.NoError(t, s.guard.Wait())
			require.Empty(t, s.record(t))
		}},
		"successor": {deferring, func(t *testing.T, s scene) {
			cluster.Eventually(t, waitLimit, func() error {
				if len(s.record(t)) == 0 {
					return fmt.Errorf("%s is empty", wake.ConfigMapName)
				}
				return nil
			})
			require.NoError(t, s.guard.Restart(t.Context()))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, c.config)
			w := s.writer(t, mergePatch)
			b := w.newBundle("held")
			d := w.newDeployment(b)
			require.False(t, w.heldBack(b))
			require.True(t, w.heldBack(b))
			c.event(t, s)
			s.awaitWake(t, d)
			require.False(t, w.heldBack(b), "the write that answers the wake")
		})
	}
}

func (s scene) record(t *testing.T) map[string]string {
	record, err := shared.Clientset.CoreV1().ConfigMaps(s.guard.Namespace).Get(t.Context(), wake.ConfigMapName,
		metav1.GetOptions{})
	require.NoError(t, client.IgnoreNotFound(err))
	return record.Data
}

func TestABundleWhoseAgentsHaveNotReportedCanBeWokenAgainAndAgain(t *testing.T) {
	t.Parallel()
	s := newScene(t, deferring)
	w := s.writer(t, mergePatch)
	b := w.spentBundle("early")
	d := &fixture.BundleDeployment{}
	require.NoError(t,
		shared.Client.Get(t.Context(), client.ObjectKey{Namespace: s.namespace, Name: b.Name + "-west"}, d))
	for round := range 3 {
		require.NoError(t, s.guard.SetConfig(fmt.Sprint(deferring, "# ", round)))
		s.awaitWake(t, d)
		require.True(t, w.heldBack(b))
	}
}

func TestWithNoWayToWakeABundleGetsA429AndAGitRepoPasses(t *testing.T) {
	t.Parallel()
	powerless, err := shared.UnprivilegedConfig("powerless")
	require.NoError(t, err)
	require.NoError(t, shared.CreateNamespace(t.Context(), "powerless"))
	rule := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"*"}}
	meta := metav1.ObjectMeta{Namespace: "powerless", Name: "powerless"}
	require.NoError(t,
		shared.Client.Create(t.Context(), &rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{rule}}))
	require.NoError(t, shared.Client.Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: meta.Name},
		Subjects: []rbacv1.Subject{{Kind: "User", Name: meta.Name}},
	}))

	for name, options := range map[string]cluster.GuardOptions{
		"no cluster": {Config: deferring, NoCluster: true},
		"no right":   {Config: deferring, Credentials: powerless, Namespace: meta.Namespace},
	} {
		s := newSceneIn(t, shared, options)
		w := s.writer(t, mergePatch)
		w.spentBundle("refused")
		_, write := s.object(t, "GitRepo", fixture.GitJobControllerUser)
		for n := range 5 {
			require.True(t, write(fmt.Sprintf(`{"readyClusters":%d}`, 1+n)), name)
		}
		require.Positive(t, s.guard.Sum(t, "bundleguard_rejections_total", "kind=Bundle"), name)
		require.Zero(t, s.guard.Sum(t, "bundleguard_can_wake"), name)
		require.Positive(t, s.guard.Sum(t, "bundleguard_unwakeable_writes_total", "kind=GitRepo"), name)
	}
}

func TestObserveModeAndDryRunsLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	s := newScene(t, deferring+"mode: observe")
	w := s.writer(t, update)
	b := w.newBundle("watched")
	w.newDeployment(b)
	for range 3 {
		require.False(t, w.heldBack(b))
	}
	s.awaitMetric(t, 2, "bundleguard_writes_total", "action=would_defer")
	require.NoError(t, s.guard.SetConfig(deferring))
	s.awaitMetric(t, 1, "bundleguard_mode", "mode=enforce")

	answer := b.DeepCopy()
	require.NoError(t, w.dryRun().writeStatus(answer, advanced(b)))
	require.Equal(t, b.Status, answer.Status, "the real answer is the stored status")
	require.Zero(t, s.guard.Sum(t, "bundleguard_behind_objects")+s.guard.Sum(t, "bundleguard_wakes_total"))
	require.Empty(t, s.record(t))
}

func TestAContentsCountIsStoredOnlyWhenItLeavesOrReachesZero(t *testing.T) {
	s := newSceneIn(t, shared, cluster.GuardOptions{Hooks: cluster.HookOptions{Contents: true}})
	_, write := s.object(t, "Content", fixture.ControllerUser)
	took := shared.EtcdTook(t, func() {
		for count := range 20 {
			require.Equal(t, count == 0, write(fmt.Sprintf(`{"referenceCount":%d}`, 1+count)))
		}
		require.True(t, write(`{"referenceCount":null}`))
	})
	require.Equal(t, int64(2), took.PutBytes/bundleSize)
}

func TestEachWriteIsCountedOnceHoweverTheHooksAreRegistered(t *testing.T) {
	t.Parallel()
	for both, callsEach := range map[bool]float64{false: 1, true: 2} {
		s := newSceneIn(t, shared, cluster.GuardOptions{Config: deferring, Hooks: cluster.HookOptions{BothHooks: both}})
		w := s.writer(t, update)
		b := w.spentBundle("counted")
		calls := func() (n uint64) {
			metrics, err := s.guard.Metrics(t.Context())
			require.NoError(t, err)
			for _, series := range metrics["bundleguard_decision_seconds"].GetMetric() {
				n += series.GetHistogram().GetSampleCount()
			}
			return n
		}
		writesBefore, callsBefore := s.guard.Sum(t, "bundleguard_writes_total"), calls()
		require.True(t, w.heldBack(b))
		require.NoError(t, w.writeStatus(b, touched(b)))
		lands(w, "a label", w.write, b, func(b *fixture.Bundle) { b.Labels["a"] = "b" })
		lands(w, "the end", w.writeStatus, b, func(b *fixture.Bundle) { b.Progress(100, 100) })
		require.Equal(t, 4.0, s.guard.Sum(t, "bundleguard_writes_total")-writesBefore)
		require.Equal(t, 4*callsEach, float64(calls()-callsBefore))
	}
}

func TestEtcdsOwnErrorIsNeverHiddenAndDuplicatesAreDroppedToFit(t *testing.T) {
	s := newScene(t, spare+"exempt: {users: [author]}")
	w := s.writer(t, mergePatch)
	b := fixture.NewBundle(s.namespace, "wide", 1_000_000)
	require.NoError(t, w.as("author").create(b))
	withKeys := func(clusters, objects int) *fixture.Bundle {
		next := b.DeepCopy().Progress(1, 100)
		next.Status.ResourceKey = nil
		for _, r := range slices.Repeat(fixture.Deployed(objects), clusters) {
			next.Status.ResourceKey = append(next.Status.ResourceKey, r.Resource)
		}
		return next
	}

	require.NoError(t, w.writeStatus(b, withKeys(90, 100)))
	require.Len(t, b.Status.ResourceKey, 100)
	counted := s.guard.Sum(t, "bundleguard_stored_bytes_total")
	took := shared.EtcdTook(t, func() {
		require.NoError(t, w.writeStatus(b, withKeys(91, 100)))
		for range 3 {
			require.ErrorContains(t, w.writeStatus(b, withKeys(1, 9000)), "request is too large")
		}
	})
	require.Less(t, took.PutBytes, int64(bundleSize))
	require.Equal(t, counted, s.guard.Sum(t, "bundleguard_stored_bytes_total"))
	require.Contains(t, fmt.Sprint(w.warnings.Take()), `The largest part of the status is "resourceKey"`)
}
