package diagnose

import (
	"bytes"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/reviews"
	"github.com/bundleguard/bundleguard/test/story"
)

const marker = "hunter2marker"

// In these texts SECRET stands for the marker and a number that changes with each write, so that every place differs.
const (
	secretAnnotations = `{kubectl.kubernetes.io/last-applied-configuration: '{"SECRET": 1}', ` +
		`objectset.rio.cattle.io/applied: SECRET}`
	secretHelm = `{chart: "https://u:SECRET@charts.example/c.tgz", repo: "https://u:SECRET@charts.example",
		values: {SECRET: {SECRET: [SECRET]}, steady-` + marker + `: SECRET}, templateValues: {SECRET: SECRET}}`
	secretLists = `modifiedStatus: [{kind: Secret, name: s, patch: '{"data":{"SECRET":"SECRET"}}'}],
		nonReadyStatus: [{kind: Pod, name: p, summary: {message: [SECRET]}}]`
	secretSummary    = `{nonReadyResources: [{name: c, message: SECRET, ` + secretLists + `}]}`
	secretConditions = `[{type: Ready, status: "False", message: SECRET}]`
)

var secretObjects = map[string]string{
	"Bundle": `spec: {helm: ` + secretHelm + `, resources: [{name: values.yaml, content: "SECRET PADDING"}],
			targets: [{name: t, helm: ` + secretHelm + `}]},
		status: {conditions: ` + secretConditions + `, summary: ` + secretSummary + `,
			partitions: [{name: all, summary: ` + secretSummary + `}]}`,
	"BundleDeployment": `spec: {options: {helm: ` + secretHelm + `}, stagedOptions: {helm: ` + secretHelm + `}},
		status: {conditions: ` + secretConditions + `, display: {deployed: SECRET, monitored: SECRET},
			` + secretLists + `}`,
	"HelmOp": `spec: {helm: ` + secretHelm + `}, status: {conditions: ` + secretConditions + `}`,
	"GitRepo": `spec: {repo: "https://u:SECRET@git.example/r"}, status: ` +
		`{conditions: ` + secretConditions + `, display: {message: SECRET}}`,
}

func secretObject(t *testing.T, kind, namespace string, n, padding int) *unstructured.Unstructured {
	t.Helper()
	text := fmt.Sprintf("{apiVersion: fleet.cattle.io/v1alpha1, kind: %s, metadata: {namespace: %s, name: shop, "+
		"annotations: %s}, %s}",
		kind, namespace, secretAnnotations, secretObjects[kind])
	text = strings.NewReplacer("SECRET", fmt.Sprint(marker, n), "PADDING", strings.Repeat("x", padding), "\t",
		" ").Replace(text)
	object := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(text), object))
	return object
}

// isServed is false for a HelmOp under the CRDs of an older Fleet, which prune templateValues too.
func isServed(t *testing.T, kind string) bool {
	t.Helper()
	_, err := shared.Client.RESTMapper().RESTMapping(fixture.GVK(kind).GroupKind())
	if meta.IsNoMatchError(err) {
		return false
	}
	require.NoError(t, err)
	return true
}

// writeSecrets makes every kind of write that the guard passes, warns of or refuses. It returns what the writer was
// told, and the writes as a trace.
func writeSecrets(t *testing.T, namespace string) (told string, trace *story.Story) {
	t.Helper()
	warnings := &cluster.Warnings{}
	config, err := shared.ConfigFor(fixture.ControllerUser) // Only its status is ever held back.
	require.NoError(t, err)
	config.WarningHandler = warnings
	writer, err := cluster.NewClient(config)
	require.NoError(t, err)

	trace = story.New()
	for kind := range secretObjects {
		if !isServed(t, kind) {
			continue
		}
		stored := secretObject(t, kind, namespace, 0, 0)
		require.NoError(t, writer.Create(t.Context(), stored))
		// The sizes pass, draw a warning and are refused. The last status changes nothing.
		for i, step := range []struct{ n, padding int }{{1, 0}, {2, 12_000}, {3, 30_000}, {4, 0}, {4, 0}} {
			for _, subresource := range []string{"", "status"} {
				next := secretObject(t, kind, namespace, step.n, step.padding)
				next.SetResourceVersion(stored.GetResourceVersion())
				trace.Add(
					reviews.Write{
						Kind:        kind,
						Subresource: subresource,
						Stored:      fixture.JSON(stored),
						Incoming:    fixture.JSON(next),
					},
				)
				if subresource == "" {
					err = writer.Update(t.Context(), next)
				} else {
					err = writer.Status().Update(t.Context(), next)
				}
				if err == nil {
					stored = next
				}
				told += fmt.Sprintln(kind, i, err, warnings.Take())
			}
		}
	}
	return told, trace
}

func TestMarkerInEverySecretPlaceAppearsNowhere(t *testing.T) {
	t.Parallel()
	const config = smallLimit + "\nnoop: {action: reject}\nbudget: {action: reject, bytes: 1Ki, bytesPerSecond: 1}\n"
	s, enforced, warned := newSite(t), shared.Namespace(t), shared.Namespace(t)
	guard := shared.Guard(t, cluster.GuardOptions{
		Config: config + "namespaces: {" + warned + ": {mode: warn}}",
		Hooks: cluster.HookOptions{
			Namespaces:   []string{enforced, warned},
			AlsoValidate: []string{"helmops", "helmops/status", "gitrepos", "gitrepos/status"},
		},
	})
	s.addPod("guard", guard, corev1.PodRunning)
	resources, watched, targetValues := "bundles,bundledeployments,gitrepos,secrets", "gitrepo/shop",
		"spec.targets[].helm.values"
	if isServed(t, "HelmOp") {
		resources, watched, targetValues = resources+",helmops", "helmop/shop", "spec.targets[].helm.templateValues"
	}
	recorded := filepath.Join(t.TempDir(), "recorded")
	sample := admin().start(t, "top --sample 1h -o json --resource "+resources+" -n "+warned, "--record", recorded)
	await(t, &sample.ErrOut, "Watching ")

	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: warned, Name: "s"},
		StringData: map[string]string{marker: marker},
	}
	require.NoError(t, shared.Client.Create(t.Context(), secret))
	require.NoError(
		t,
		shared.Client.Patch(t.Context(), secret,
			client.RawPatch("application/merge-patch+json", []byte(`{"stringData":{"`+marker+`":"`+marker+`2"}}`))),
	)
	refusals, _ := writeSecrets(t, enforced)
	warnings, trace := writeSecrets(t, warned)
	traceFile, manifest := save(t, "trace", trace.Trace()), fixture.JSON(secretObject(t, "Bundle", enforced, 0, 30_000))

	// Each output must hold its proof, so that an empty one cannot pass.
	inspect := func(what, text string, proofs ...string) {
		t.Helper()
		if strings.Contains(text, marker) ||
			strings.Contains(text, base64.StdEncoding.EncodeToString([]byte(marker))[:12]) {
			t.Errorf("the marker is in %s:\n%s", what, text)
		}
		for _, proof := range proofs {
			if !strings.Contains(text, proof) {
				t.Errorf("%s lacks %q:\n%s", what, proof, text)
			}
		}
	}
	inspect("the refusals", refusals, "over the limit", "rewritten too often", "changes nothing",
		"etcd stores all of it again")
	inspect("the warnings", warnings, "would refuse")
	for line, proof := range map[string]string{
		"top " + s.flag: watched, "top -o wide " + s.flag: "bundle/shop",
		"top -o json " + s.flag:     "spec.stagedOptions.helm.values",
		"top bundle/shop " + s.flag: "Cause:", "top -o yaml --group-by writer " + s.flag: targetValues,
		"audit -o wide --action all " + s.flag: "spec.helm.values", "audit -o csv " + s.flag: "would_reject",
		"audit -o json " + guard.AuditFile: "size-limit",
		"report -o - " + s.flag:            "size-limit", "status -o json --interval 0 " + s.flag: "namespaceModes",
		"replay -o json " + traceFile:                                               "spec.options.helm.values",
		"report -o - --config " + guard.ConfigFile + " --trace " + traceFile:        "size-limit",
		"replay " + save(t, "cut", trace.Trace()[:1500]):                            "cut short",
		"check -o wide --config " + guard.ConfigFile + " " + save(t, "m", manifest): "values.yaml",
		"check " + save(t, "broken", manifest[:len(manifest)/2]):                    "cut short",
		"audit " + traceFile: "holds no audit record",
	} {
		inspect(line, admin().run(t, line).Transcript(), proof)
	}
	inspect("the sample", sample.Interrupt().Transcript(), `"path": "data"`, "spec.helm.values")

	recording, err := os.ReadFile(recorded)
	require.NoError(t, err)
	inspect("the recorded trace", string(recording), `"values":{`, `"modifiedStatus":[`)

	// A review that cannot be read is logged.
	review := trace.Steps[0].Review
	for _, body := range [][]byte{
		review[:len(review)/2], bytes.ReplaceAll(review, []byte(`"`+marker), []byte(marker)),
	} {
		inspect("the answer to a broken review", fetch(t, http.MethodPost, guard.URL()+"/validate", body),
			`"allowed":true`)
	}
	inspect("the metrics", fetch(t, http.MethodGet, "http://"+guard.MetricsAddr+"/metrics", nil), `object_name="shop"`)
	require.NoError(t, guard.Signal(os.Interrupt))
	require.NoError(t, guard.Wait())
	inspect("the log", guard.Log(), "unjudged")
	auditFile, err := os.ReadFile(guard.AuditFile)
	require.NoError(t, err)
	inspect("the audit file", string(auditFile), "churn-budget", "noop")
}

func fetch(t *testing.T, method, url string, body []byte) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, bytes.NewReader(body))
	require.NoError(t, err)
	request.Header.Set("Content-Type", "application/json")
	trusting := http.Client{
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: shared.CA.Pool()}},
		Timeout:   time.Minute,
	}
	response, err := trusting.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return string(text)
}
