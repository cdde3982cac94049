package usage

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/internal/cmd/usage"
	"github.com/bundleguard/bundleguard/test/command"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/tools"
)

func TestDeletedObjectsThatFinalizersHoldGetARemedyThatWorks(t *testing.T) {
	const contents = "contents.fleet.cattle.io"
	namespace := shared.Namespace(t)
	var all []client.Object
	for i := range 150 {
		content := &unstructured.Unstructured{
			Object: map[string]any{"metadata": map[string]any{"name": fmt.Sprint("s-held-", i)}, "content": "aGk="},
		}
		content.SetGroupVersionKind(fixture.GVK("Content"))
		all = append(all, content)
	}
	for i := range 11 {
		all = append(all,
			&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint("held-", i)}})
	}
	for _, object := range all {
		object.SetFinalizers([]string{"example.com/cleanup"})
		require.NoError(t, shared.Client.Create(t.Context(), object))
		require.NoError(t, shared.Client.Delete(t.Context(), object))
	}
	held := func(r usage.Report, resource string) usage.Finding {
		i := slices.IndexFunc(r.Findings,
			func(f usage.Finding) bool { return f.Type == "held-by-finalizers" && f.Resource == resource })
		require.GreaterOrEqual(t, i, 0, r.Findings)
		return r.Findings[i]
	}

	live := report(t, shared.Kubeconfig)
	for _, r := range []usage.Report{live, report(t, "", snapshot(t))} {
		assert.Contains(t, held(r, contents).Summary, "Finalizers hold 150 deleted "+contents)
		assert.Contains(t, held(r, "configmaps").Remedy, "the finalizer example.com/cleanup")
		for _, f := range r.Findings {
			assert.False(t, strings.HasPrefix(f.Command, "kubectl delete") && strings.Contains(f.Command, "s-held-"),
				f.Command)
		}
	}

	kubectl, err := tools.Path(t.Context(), "kubectl")
	require.NoError(t, err)
	paste := func(f usage.Finding) *command.Run {
		env := []string{"KUBECONFIG=" + shared.Kubeconfig, "HOME=" + t.TempDir()}
		return command.New(t, env, "/bin/sh", "-c", `"$0"`+strings.TrimPrefix(f.Command, "kubectl"), kubectl).Wait()
	}
	paste(held(live, "configmaps")).Expect(0, "held-10", "[example.com/cleanup]")
	paste(held(live, contents)).Expect(0)
	assert.EqualValues(t, 140, held(report(t, shared.Kubeconfig), contents).Objects)

	for _, object := range all {
		require.NoError(
			t,
			client.IgnoreNotFound(
				shared.Client.Patch(t.Context(), object,
					client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))),
			),
		)
	}
}
