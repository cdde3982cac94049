package install_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
)

func TestChartOptions(t *testing.T) {
	clientCA := newCA(t, 1, 30)
	flag := showClientCertificate(t, clientCA.issue(t, "kube-apiserver"))
	apiAudit := t.TempDir()
	project(t, apiAudit, map[string]string{
		"policy.yaml": "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: RequestResponse, verbs: [create], " +
			"resources: [{group: fleet.cattle.io}]}]",
	})
	runSteps(
		t,
		newSite(
			t,
			2,
			cluster.Options{
				APIServerFlags: []string{
					flag,
					"--audit-policy-file=" + apiAudit + "/policy.yaml",
					"--audit-log-path=" + apiAudit + "/log",
				},
			},
		),
		step{"LimitedToSomeNamespaces", limitedToSomeNamespaces},
		step{"AuditOutlastsThePod", auditOutlastsThePod},
		step{
			"APIServersAuditLogSaysTheSame",
			func(t *testing.T, s *site) { apiServersAuditLogSaysTheSame(t, s, apiAudit+"/log") },
		},
		step{"OwnSecretIsReloadedWithNoGap", ownSecretIsReloadedWithNoGap},
		step{"CertManager", certManager},
		step{"OnlyTheAPIServerMayCall", func(t *testing.T, s *site) { onlyTheAPIServerMayCall(t, s, clientCA) }},
	)
}

func limitedToSomeNamespaces(t *testing.T, s *site) {
	s.helm(t, "webhook.namespaces={"+workspace+"}", "webhook.watch={gitrepos}", "webhook.skipIdentical=true",
		"audit.persistence.enabled=true")
	guard := s.startPods(t, 1)[0]
	s.waitForMode(t, "enforce")

	const clusterNamespace = "cluster-edge"
	require.NoError(t, s.CreateNamespace(t.Context(), clusterNamespace))
	inside, outside := fixture.NewBundle(workspace, "app", 0), fixture.NewBundle("default", "app", 0)
	for what, c := range map[string]struct {
		object  client.Object
		reached bool
	}{
		"a Bundle elsewhere":                   {outside.DeepCopy(), false},
		"the deployment of a Bundle inside":    {fixture.NewBundleDeployment(inside, clusterNamespace, "edge"), true},
		"the deployment of a Bundle elsewhere": {fixture.NewBundleDeployment(outside, clusterNamespace, "edge"), false},
	} {
		if warnings := s.probe(t, c.object); (len(warnings) > 0) != c.reached {
			t.Errorf("%s got the warnings %q; should it reach the guard: %v", what, warnings, c.reached)
		}
	}

	s.newGitRepo(t)
	require.NoError(t, s.Client.Status().Update(t.Context(), s.newBundle(t, 0)))
	metrics := guard.metrics(t)
	repos := metrics.Sum("bundleguard_writes_total", "kind=GitRepo")
	identical := metrics.Sum("bundleguard_writes_total", "class=identical")
	if repos != 1 || identical != 0 {
		t.Errorf("counted %v writes of GitRepos and %v identical ones, want 1 and 0", repos, identical)
	}
}

func auditOutlastsThePod(t *testing.T, s *site) {
	var names []string
	for range 2 {
		s.killPods(t, s.running()...)
		s.startPods(t, 1)
		s.waitForMode(t, "enforce")
		huge := fixture.NewBundle(workspace, fmt.Sprint("huge-", len(names)), oversized)
		wantText(t, fmt.Sprint(s.Client.Create(t.Context(), huge)), "bundles.validate.bundleguard.internal")
		names = append(names, huge.Name)
		cluster.Eventually(t, waitLimit, func() error {
			audit, err := os.ReadFile(filepath.Join(s.Dir, "bundleguard-audit", "audit.jsonl"))
			if slices.ContainsFunc(names, func(name string) bool { return !strings.Contains(string(audit), name) }) {
				return errors.Join(fmt.Errorf("the audit lacks one of %q", names), err)
			}
			return nil
		})
	}
}

// storeCertificate fills a Secret with a serving certificate from a new CA, and returns that CA.
func (s *site) storeCertificate(t *testing.T, secret string) []byte {
	t.Helper()
	ca := newCA(t, 1, 30)
	leaf := ca.issue(t, serviceName)
	data := map[string][]byte{"tls.crt": leaf.certPEM, "tls.key": leaf.keyPEM, "ca.crt": ca.certPEM}
	require.NoError(t,
		s.Client.Apply(t.Context(), applycorev1.Secret(secret, namespace).WithData(data), client.FieldOwner("test")))
	return ca.certPEM
}

func ownSecretIsReloadedWithNoGap(t *testing.T, s *site) {
	s.storeCertificate(t, "own")
	s.helm(t, "certificates.source=secret", "certificates.secretName=own", "replicas=2")
	old := s.running()
	s.startPods(t, 2)
	s.killPods(t, old...)
	s.waitForMode(t, "enforce")

	// The two pods' mounts are refreshed at different times, as kubelets do it.
	s.withoutGap(t, func() {
		ca := s.storeCertificate(t, "own")
		for _, p := range s.running() {
			s.mount(t, p)
			waitForIssuer(t, ca, p)
		}
	})
	s.pauseAndResume(t)
}

func (s *site) pauseAndResume(t *testing.T) {
	t.Helper()
	s.bundleguard(t, "pause", "--for", "1h")
	s.waitForMode(t, "observe")
	s.bundleguard(t, "resume")
	s.waitForMode(t, "enforce")
}

// certManager does by hand what cert-manager's controller and injector would, going by the objects that the chart made.
func certManager(t *testing.T, s *site) {
	s.tool(t, "kubectl", "apply", "-f", "testdata/cert-manager-crds.yaml")
	s.tool(t, "kubectl", "wait", "--for=condition=Established", "--timeout="+waitLimit.String(), "-f",
		"testdata/cert-manager-crds.yaml")
	s.killPods(t, s.running()...)
	s.helm(t, "certificates.source=cert-manager")

	meta := metav1.ObjectMeta{Name: name}
	for _, configuration := range []client.Object{
		&admissionv1.MutatingWebhookConfiguration{ObjectMeta: meta},
		&admissionv1.ValidatingWebhookConfiguration{ObjectMeta: meta},
	} {
		s.get(t, "", name, configuration)
		if from := configuration.GetAnnotations()["cert-manager.io/inject-ca-from"]; from != namespace+"/"+name {
			t.Fatalf("the CA is injected from %q", from)
		}
	}
	wanted := strings.Fields(s.tool(t, "kubectl", "get", "certificate", name, "-n", namespace, "-o",
		"jsonpath={.spec.secretName} {.spec.dnsNames[*]}"))
	if len(wanted) != 2 || wanted[1] != serviceName {
		t.Fatalf("the Certificate's Secret and names are %q", wanted)
	}
	issue := func() []byte {
		ca := s.storeCertificate(t, wanted[0])
		patch := client.RawPatch(types.JSONPatchType, fmt.Appendf(nil, `[{"op": "add", "path": `+
			`"/webhooks/0/clientConfig/caBundle", "value": %q}]`, base64.StdEncoding.EncodeToString(ca)))
		require.NoError(t,
			s.Client.Patch(t.Context(), &admissionv1.MutatingWebhookConfiguration{ObjectMeta: meta}, patch))
		require.NoError(t,
			s.Client.Patch(t.Context(), &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: meta}, patch))
		return ca
	}
	issue()
	guard := s.startPods(t, 1)[0]
	s.pauseAndResume(t)

	renewed := issue()
	s.mount(t, guard)
	waitForIssuer(t, renewed, guard)
	s.waitForMode(t, "enforce")
}

// showClientCertificate sets the API server up as docs/certificates.md says, and returns the flag for it.
func showClientCertificate(t *testing.T, certificate *pair) string {
	t.Helper()
	dir := t.TempDir()
	project(t, dir, map[string][]byte{
		"client.crt": certificate.certPEM,
		"client.key": certificate.keyPEM,
		"kubeconfig": fmt.Appendf(nil, `{apiVersion: v1, kind: Config, users: [{name: "%s:9443", user: `+
			`{client-certificate: %[2]s/client.crt, client-key: %[2]s/client.key}}]}`, serviceName, dir),
		"admission.yaml": fmt.Appendf(nil, `
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: MutatingAdmissionWebhook
    configuration:
      apiVersion: apiserver.config.k8s.io/v1
      kind: WebhookAdmissionConfiguration
      kubeConfigFile: %[1]s/kubeconfig
  - name: ValidatingAdmissionWebhook
    configuration:
      apiVersion: apiserver.config.k8s.io/v1
      kind: WebhookAdmissionConfiguration
      kubeConfigFile: %[1]s/kubeconfig
`, dir),
	})
	return "--admission-control-config-file=" + filepath.Join(dir, "admission.yaml")
}

func onlyTheAPIServerMayCall(t *testing.T, s *site, clientCA *pair) {
	require.NoError(t, s.Client.Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "client-ca"},
		Data:       map[string]string{"ca.crt": string(clientCA.certPEM)},
	}))
	s.killPods(t, s.running()...)
	s.helm(t, "clientAuth.caConfigMap=client-ca", "clientAuth.names={kube-apiserver}")
	guard := s.startPods(t, 1)[0]
	s.waitForMode(t, "enforce")

	for who, c := range map[string]struct {
		certificate *pair
		admitted    bool
	}{
		"the right name and CA": {clientCA.issue(t, "kube-apiserver"), true},
		"no certificate":        {nil, false},
		"another name":          {clientCA.issue(t, "kubelet"), false},
		"another CA":            {newCA(t, 1, 30).issue(t, "kube-apiserver"), false},
	} {
		caller := http.Client{
			Transport: &http.Transport{
				TLSClientConfig:   clientTLS(s.caSecret(t).Data["ca.crt"], c.certificate),
				DisableKeepAlives: true,
			},
		}
		response, err := caller.Post("https://"+guard.addrs["webhook"]+"/validate", "application/json",
			strings.NewReader("{}"))
		if err == nil {
			response.Body.Close()
		}
		if (err == nil) != c.admitted {
			t.Errorf("a caller with %s got %v; should it be admitted: %v", who, err, c.admitted)
		}
	}
}
