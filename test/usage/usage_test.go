package usage

import (
	"encoding/base64"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/command"
	"github.com/bundleguard/bundleguard/test/fixture"
)

const bundles = "bundles.fleet.cattle.io"

// held is the size of the values that etcd says it has below a prefix.
func held(t *testing.T, prefix string) (bytes int64) {
	encode := func(key string) string { return base64.StdEncoding.EncodeToString([]byte(key)) }
	request := fmt.Sprintf(`{"key": %q, "range_end": %q}`, encode(prefix+"/"), encode(prefix+"0"))
	for _, kv := range callEtcd[struct{ Kvs []struct{ Value []byte } }](t, "kv/range", request)[0].Kvs {
		bytes += int64(len(kv.Value))
	}
	return bytes
}

func configMaps(t *testing.T, namespace string, n, size int) {
	for i := range n {
		require.NoError(t, shared.Client.Create(t.Context(), &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint("settings-", i)},
			Data:       map[string]string{marker: marker + strings.Repeat("x", size)},
		}))
	}
}

func TestClusterAndSnapshotAgreeWithEtcd(t *testing.T) {
	ctx, namespace := t.Context(), shared.Namespace(t)
	configMaps(t, namespace, 130, 100)
	require.NoError(t, shared.Client.Create(ctx, fixture.NewBundle(namespace, "monitoring", 1_400_000)))
	for revision := range 12 {
		require.NoError(t, shared.Client.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: namespace,
				Name:      fmt.Sprint("sh.helm.release.v1.shop.v", revision),
			},
			StringData: map[string]string{marker: marker},
		}))
	}
	content := &unstructured.Unstructured{
		Object: map[string]any{"metadata": map[string]any{"name": "s-left-behind"}, "content": "aGk="},
	}
	content.SetGroupVersionKind(fixture.GVK("Content"))
	require.NoError(t, shared.Client.Create(ctx, content))
	require.NoError(t, shared.Client.Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: namespace, Name: "e"},
		InvolvedObject: corev1.ObjectReference{Namespace: namespace},
	}))

	file := snapshot(t)
	live, saved := report(t, shared.Kubeconfig, "-n", namespace), report(t, "", "-n", namespace, file)
	for resource, folder := range map[string]string{
		bundles: "fleet.cattle.io/bundles", "configmaps": "configmaps", "events": "events",
	} {
		want := held(t, "/registry/"+folder+"/"+namespace)
		assert.Equal(t, want, row(live.Resources, resource).Bytes, resource)
		assert.Equal(t, want, row(saved.Resources, resource).Bytes, resource)
	}
	assert.EqualValues(t, 130+1+12+1+1, live.Total.Objects, "the last is the ServiceAccount")
	assert.EqualValues(t, 12, saved.File.Encrypted)

	// Every resource goes by the same name in both, with the same count and size.
	live, saved = report(t, shared.Kubeconfig), report(t, "", file)
	assert.True(t, live.Complete, live.Gaps)
	for _, listed := range live.Resources {
		assert.Equal(t, listed.Objects, row(saved.Resources, listed.Name).Objects, listed.Name)
		// Encryption pads Secrets, CRDs are stored in an older version than they are served in, and the API server may
		// have renewed its lease between the two.
		if listed.Name != "secrets" && listed.Name != "leases.coordination.k8s.io" &&
			!strings.HasPrefix(listed.Name, "customresourcedefinitions") {
			assert.Equal(t, listed.Bytes, row(saved.Resources, listed.Name).Bytes, listed.Name)
		}
	}

	findings := []string{
		bundles + " " + namespace + "/monitoring is at 89% of the 1.50 MiB",
		"The Helm release " + namespace + "/shop keeps 12 revisions",
		"kubectl delete contents.fleet.cattle.io -- s-left-behind", "Nothing was deleted.",
	}
	listed := run(t, shared.Kubeconfig, "usage").Expect(0, append(findings, "etcd's file takes")...)
	assert.Contains(t, listed.ErrOut.String(), "Listing ")
	run(t, "", "usage", file, "-o", "wide").Expect(0, append(findings, "(12 encrypted, 0 in an unknown encoding)")...)
	run(t, "", "usage", filepath.Join(shared.Dir, "etcd", "member", "snap", "db")).Fails("is in use by a running etcd")
	run(t, "", "usage", shared.Kubeconfig).Fails(shared.Kubeconfig + " is not an etcd snapshot")
}

func TestCompactingTurnsHistoryIntoFreePages(t *testing.T) {
	namespace := shared.Namespace(t)
	bundle := fixture.NewBundle(namespace, "busy", 500_000)
	require.NoError(t, shared.Client.Create(t.Context(), bundle))
	took := shared.EtcdTook(t, func() {
		for ready := range 20 {
			require.NoError(t, shared.Client.Status().Update(t.Context(), bundle.Progress(ready, 20)))
		}
	})
	file := snapshot(t)
	before := report(t, "", file)
	assert.InEpsilon(t, took.PutBytes, before.MostHistory[0].Bytes, 0.01)
	run(t, "", "usage", file).Expect(0, "Overhead aside, the largest part is the history",
		"HISTORY "+bundles+" "+namespace+" busy")

	callEtcd[struct{}](t, "kv/compaction", fmt.Sprintf(`{"revision": %d, "physical": true}`, before.File.Revision))
	file = snapshot(t)
	after := report(t, "", file)
	assert.Zero(t, after.Fleet.HistoryBytes)
	run(t, "", "usage", file).Expect(0, "Overhead aside, the largest part is the free pages")

	callEtcd[struct{}](t, "maintenance/defragment", "{}")
	defragmented := callEtcd[struct {
		DBSize int64 `json:"dbSize,string"`
	}](t, "maintenance/status", "{}")[0].DBSize
	assert.InEpsilon(t, after.File.Bytes-defragmented, after.File.FreeBytes, 0.05,
		"defragmenting gives back the free pages")
}

func TestWhatIsNotListedIsEstimatedAndSaidToBe(t *testing.T) {
	configMaps(t, shared.Namespace(t), 60, 50_000)
	whole := row(report(t, shared.Kubeconfig).Resources, "configmaps")
	listContents := rbacv1.PolicyRule{
		APIGroups: []string{fixture.Group},
		Resources: []string{"contents"},
		Verbs:     []string{"list"},
	}
	nobody, reader := userWith(t), userWith(t, readMetrics, listContents)
	cluster.Eventually(t, waitLimit, func() error {
		ran := run(t, reader, "usage", "--read-limit", "0")
		if !strings.Contains(strings.Join(strings.Fields(ran.Out.String()), " "),
			fmt.Sprint("configmaps ", whole.Objects, " ~")) {
			return fmt.Errorf("the metrics have not caught up:\n%s%s", &ran.ErrOut, &ran.Out)
		}
		return nil
	})

	partial := report(t, reader)
	assert.False(t, partial.Complete)
	assert.True(t, slices.Contains(partial.Unlisted, "secrets"))
	assert.Equal(t, whole.Objects, row(partial.Resources, "configmaps").EstimatedObjects)
	assert.InEpsilon(t, whole.Bytes, row(partial.Resources, "configmaps").Bytes, 0.05)
	assert.Empty(t, partial.Findings, "no Content is unused to someone who cannot see its users")
	run(t, reader, "usage").Expect(0, "PARTIAL: You may not list", "(not listed)")
	run(t, nobody, "usage").Fails("you may not list any resource")

	cut := row(report(t, shared.Kubeconfig, "--read-limit", "1Ki").Resources, "configmaps")
	assert.Equal(t, [2]int64{whole.Objects, whole.Objects - 20}, [2]int64{cut.Objects, cut.EstimatedObjects})
	assert.InEpsilon(t, whole.Bytes, cut.Bytes, 0.05)
}

func TestANoSpaceAlarmIsNoticedAndStopsNoAnswer(t *testing.T) {
	const alarm = `{"action": %q, "alarm": "NOSPACE", "memberID": "1"}`
	reader := userWith(t, readMetrics)
	status := func(kubeconfig string) *command.Run { return run(t, kubeconfig, "status", "--interval", "0") }
	require.NotContains(t, status(shared.Kubeconfig).Out.String(), "alarm")

	callEtcd[struct{}](t, "maintenance/alarm", fmt.Sprintf(alarm, "ACTIVATE"))
	require.ErrorContains(t, shared.CreateNamespace(t.Context(), "refused"), "database space exceeded")
	status(shared.Kubeconfig).Expect(1, "alarm PROBLEM etcd has raised its NOSPACE alarm", "etcd ok")
	status(reader).Expect(0, "alarm UNKNOWN etcd has refused")
	assert.True(t, report(t, shared.Kubeconfig).Complete)
	run(t, "", "usage", snapshot(t)).Expect(0, "etcd had raised its NOSPACE alarm")

	callEtcd[struct{}](t, "maintenance/alarm", fmt.Sprintf(alarm, "DEACTIVATE"))
	assert.NotContains(t, status(shared.Kubeconfig).Out.String(), "alarm")
	assert.False(t, report(t, "", snapshot(t)).File.NoSpace)
}

func TestAGitReposFinishedJobsAreFoundAndAreFleets(t *testing.T) {
	namespace := shared.Namespace(t)
	owner := metav1.OwnerReference{APIVersion: "fleet.cattle.io/v1alpha1", Kind: "GitRepo", Name: "shop", UID: "1"}
	for i := range 30 {
		job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: fmt.Sprint("shop-", i), OwnerReferences: []metav1.OwnerReference{owner},
		}}
		job.Spec.Template.Spec = corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "fleet", Image: marker}},
		}
		require.NoError(t, shared.Client.Create(t.Context(), job))
		if i < 5 {
			continue // These are still running.
		}
		now := metav1.Now()
		job.Status = batchv1.JobStatus{StartTime: &now, CompletionTime: &now, Conditions: []batchv1.JobCondition{
			{Type: batchv1.JobSuccessCriteriaMet, Status: corev1.ConditionTrue},
			{Type: batchv1.JobComplete, Status: corev1.ConditionTrue},
		}}
		require.NoError(t, shared.Client.Status().Update(t.Context(), job))
	}
	for _, args := range [][]string{{"-n", namespace}, {"-n", namespace, snapshot(t)}} {
		got := report(t, shared.Kubeconfig, args...)
		require.Len(t, got.Findings, 1)
		assert.Equal(t, "25 finished Jobs in "+namespace+" belong to the GitRepo shop", got.Findings[0].Summary)
		assert.Equal(t, row(got.Resources, "jobs.batch"), got.Fleet)
	}
}
