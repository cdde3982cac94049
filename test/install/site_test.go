package install_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/command"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/tools"
)

const workspace = "fleet-default"

// A site is a cluster in which to install the chart. It can hold only one guard, so each story has its own.
type site struct {
	*cluster.Cluster
	image *image
	// binary is what a new pod runs: the image's, unless a test has put another release in its place.
	binary string
	// pods are all that were ever started, for their logs.
	pods []*pod

	mu        sync.Mutex
	endpoints []*pod
	listener  *serviceListener
}

// newSite takes a number that no other site has. Each gets its own loopback range, so that their Services cannot meet.
func newSite(t *testing.T, number int, options cluster.Options) *site {
	t.Parallel()
	img, err := loadImage()
	require.NoError(t, err)
	options.APIServerFlags = append(options.APIServerFlags,
		fmt.Sprintf("--service-cluster-ip-range=127.0.%d.0/24", 10+number))
	s := &site{Cluster: cluster.New(t, options), image: img, binary: img.entrypoint()}
	require.NoError(
		t,
		s.Client.Create(
			t.Context(),
			&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace, Labels: map[string]string{
				"pod-security.kubernetes.io/enforce": "restricted",
			}}},
		),
	)
	require.NoError(t, s.CreateNamespace(t.Context(), workspace))
	t.Cleanup(func() {
		s.listener.close()
		for _, p := range s.pods {
			if t.Failed() {
				t.Logf("log of %s:\n%s", p.spec.Name, p.Log())
			}
		}
	})
	return s
}

// run runs a program as the user of a kubeconfig, and returns all that it printed.
func (s *site) run(t *testing.T, kubeconfig, program string, args ...string) (string, error) {
	env := append(os.Environ(), "KUBECONFIG="+kubeconfig, "KUBECACHEDIR="+s.Dir, "HELM_CACHE_HOME="+s.Dir,
		"HELM_CONFIG_HOME="+s.Dir, "HELM_DATA_HOME="+s.Dir)
	run := command.New(t, env, program, args...).Wait()
	return run.Printed(), run.Err()
}

func (s *site) tool(t *testing.T, tool string, args ...string) string {
	t.Helper()
	printed, err := s.run(t, s.Kubeconfig, tools.Must(t, tool), args...)
	require.NoError(t, err)
	return printed
}

// bundleguard runs a command as the administrator.
func (s *site) bundleguard(t *testing.T, args ...string) string {
	t.Helper()
	printed, err := s.run(t, s.Kubeconfig, s.image.entrypoint(), args...)
	require.NoError(t, err)
	return printed
}

// helm installs or upgrades to the chart's defaults and these values. Two defaults are always changed: the overlap,
// so that a change of CA takes seconds, and the timeout, so that a busy machine does not look like a dead guard.
func (s *site) helm(t *testing.T, values ...string) {
	t.Helper()
	s.helmChart(t, "../../charts/bundleguard", values...)
}

func (s *site) helmChart(t *testing.T, chart string, values ...string) {
	t.Helper()
	args := []string{"upgrade", "--install", name, chart, "-n", namespace, "--reset-values"}
	for _, value := range append([]string{"certificates.overlap=2s", "webhook.timeoutSeconds=10"}, values...) {
		args = append(args, "--set", value)
	}
	s.tool(t, "helm", args...)
	s.serveService(t)
}

func (s *site) get(t *testing.T, objectNamespace, objectName string, object client.Object) {
	t.Helper()
	require.NoError(t,
		s.Client.Get(t.Context(), types.NamespacedName{Namespace: objectNamespace, Name: objectName}, object))
}

// caBundles returns the caBundle of every hook.
func (s *site) caBundles(t *testing.T) (bundles [][]byte) {
	t.Helper()
	var mutating admissionv1.MutatingWebhookConfiguration
	var validating admissionv1.ValidatingWebhookConfiguration
	s.get(t, "", name, &mutating)
	s.get(t, "", name, &validating)
	for _, hook := range mutating.Webhooks {
		bundles = append(bundles, hook.ClientConfig.CABundle)
	}
	for _, hook := range validating.Webhooks {
		bundles = append(bundles, hook.ClientConfig.CABundle)
	}
	return bundles
}

// waitForTrust waits until every hook trusts this CA and no other.
func (s *site) waitForTrust(t *testing.T, ca []byte) {
	t.Helper()
	cluster.Eventually(t, waitLimit, func() error {
		for _, bundle := range s.caBundles(t) {
			if !bytes.Equal(bundle, ca) {
				return fmt.Errorf("a caBundle is\n%s\nwant\n%s", bundle, ca)
			}
		}
		return nil
	})
}

// probe returns what the guard says to a dry run that creates the object.
func (s *site) probe(t *testing.T, object client.Object) []string {
	t.Helper()
	config, err := s.ConfigFor("prober")
	require.NoError(t, err)
	warnings := &cluster.Warnings{}
	config.WarningHandler = warnings
	prober, err := cluster.NewClient(config)
	require.NoError(t, err)
	object.SetName(admission.ProbeName)
	require.NoError(t, prober.Create(t.Context(), object, client.DryRunAll))
	return warnings.Take()
}

// waitForMode waits until the API server calls the guard, and every replica is in the mode, and noise is treated
// accordingly.
func (s *site) waitForMode(t *testing.T, mode string) {
	t.Helper()
	cluster.Eventually(t, waitLimit, func() error {
		for _, p := range s.running() {
			if p.metrics(t).Sum("bundleguard_mode", "mode="+mode) != 1 {
				return fmt.Errorf("%s is not in mode %s", p.spec.Name, mode)
			}
		}
		got := s.probe(t, fixture.NewBundle(workspace, "", 0))
		if !slices.Contains(got, "bundleguard: probe reached /validate in mode "+mode) {
			return fmt.Errorf("the probe got the warnings %q", got)
		}
		return nil
	})
	bundle := s.newBundle(t, 0)
	cluster.Eventually(t, waitLimit, func() error {
		if stored, err := s.writeNoise(t.Context(), bundle); err != nil || stored == (mode == "enforce") {
			return errors.Join(fmt.Errorf("in mode %s, noise is stored: %v", mode, stored), err)
		}
		return nil
	})
}

// newBundle stores a Bundle that has a status.
func (s *site) newBundle(t *testing.T, size int) *fixture.Bundle {
	t.Helper()
	bundle := fixture.NewBundle(workspace, "app-"+rand.String(5), size)
	require.NoError(t, s.Client.Create(t.Context(), bundle))
	require.NoError(t, s.Client.Status().Update(t.Context(), bundle.Progress(1, 1)))
	return bundle
}

// failedOpen is how many calls of the chart's hooks the API server has given up on.
func (s *site) failedOpen(t *testing.T) int {
	t.Helper()
	const metric = "apiserver_admission_webhook_fail_open_count"
	metrics, err := s.APIServerMetrics(t.Context(), metric)
	require.NoError(t, err)
	return int(metrics.Sum(metric))
}
