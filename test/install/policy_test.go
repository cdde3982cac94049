package install_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/test/cluster"
)

// tokenChangesOnlyTheCABundle sends dry runs. The administrator sends each too, which shows that it is a valid change.
func tokenChangesOnlyTheCABundle(t *testing.T, s *site) {
	account, err := s.ServiceAccountConfig(t.Context(), namespace, name)
	require.NoError(t, err)
	guard, err := cluster.NewClient(account)
	require.NoError(t, err)

	const hook = "/webhooks/0"
	set := func(path, value string) string {
		return `{"op": "add", "path": "` + path + `", "value": ` + value + `}`
	}
	remove := func(path string) string { return `{"op": "remove", "path": "` + path + `"}` }
	caBundle := set(hook+"/clientConfig/caBundle", `"Cg=="`)
	allowed := []string{caBundle, remove(hook + "/clientConfig/caBundle")}
	refused := []string{
		set(hook+"/rules/0/resources", `["secrets"]`),
		caBundle + "," + set(hook+"/rules/0/apiGroups", `[""]`),
		set(hook+"/clientConfig/service/namespace", `"default"`),
		set(hook+"/clientConfig", `{"url": "https://127.0.0.1:1"}`),
		set(hook+"/failurePolicy", `"Fail"`),
		set(hook+"/matchConditions", `[{"name": "never", "expression": "false"}]`),
		set(hook+"/objectSelector", `{"matchLabels": {"team": "shop"}}`),
		remove(hook + "/rules"),
		remove(hook),
		remove("/webhooks"),
		`{"op": "copy", "from": "/webhooks/0", "path": "/webhooks/0"},` + set(hook+"/name", `"one.more.example"`),
		set("/metadata/finalizers", `["example.com/stay"]`),
		set("/metadata/ownerReferences", `[{"apiVersion": "v1", "kind": "Namespace", "name": "gone", "uid": "1"}]`),
		remove("/metadata/labels"),
	}
	for _, configuration := range []client.Object{
		&admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: name}},
		&admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: name}},
	} {
		patch := func(user client.Client, operations string) error {
			change := client.RawPatch(types.JSONPatchType, []byte("["+operations+"]"))
			return user.Patch(t.Context(), configuration, change, client.DryRunAll)
		}
		for _, operations := range allowed {
			assert.NoError(t, patch(guard, operations), operations)
		}
		for _, operations := range refused {
			err := patch(guard, operations)
			assert.ErrorContains(t, err, "bundleguard may change only caBundle", operations)
			assert.True(t, apierrors.IsInvalid(err), "%s: %v", operations, err)
			assert.NoError(t, patch(s.Client, operations), operations)
		}
	}
}
