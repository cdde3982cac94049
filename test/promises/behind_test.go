package promises

import (
	"errors"
	"flag"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/wake"
	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/spread"
)

// maxDelay is the shortest that leaves Fleet its full ten seconds to answer a wake.
const maxDelay = 40 * time.Second

// oneRewrite has room for one write of any object, and never refills.
func oneRewrite(maxDelay time.Duration) string {
	return fmt.Sprintf("budget: {bytes: 100, bytesPerSecond: 1, maxDelay: %s}\n", maxDelay)
}

func TestWhatSumsUpADeferredBundleEndsRightThoughItsWakeChangesNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		kind, label, account string
		crash                bool
	}{
		"GitRepo":               {"GitRepo", fleet.GitRepoLabel, "gitjob", false},
		"HelmOp":                {"HelmOp", fleet.HelmOpLabel, "helmops", false},
		"GitRepo after a crash": {"GitRepo", fleet.GitRepoLabel, "gitjob", true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, user := newScene(t, oneRewrite(maxDelay)), "system:serviceaccount:cattle-fleet-system:"+c.account
			object, _ := s.object(t, c.kind, user)
			f := s.startScript(t, map[string]string{c.label: object.GetName()}, "shop-web")
			owner, controller := &scripted{}, shared.As(t, user)
			sumUp := func(name string) error {
				return owner.settle(func(ready int) (int, error) {
					return writeCount(t.Context(), controller, c.kind, s.namespace, name, ready)
				})
			}

			// The owner answers the Bundle's 97 a moment later, by when the BundleDeployments add up to 98.
			require.Equal(t, 97, f.count("shop-web", 97, 98))
			owner.set(98)
			require.NoError(t, sumUp(object.GetName()))
			list := &unstructured.UnstructuredList{}
			list.SetGroupVersionKind(fixture.GVK(c.kind + "List"))
			f.follow(list, sumUp)
			// On a slow machine the 98 stalls and is stored. Fleet then sums up again by itself.
			f.follow(&fixture.BundleList{}, func(string) error { return sumUp(object.GetName()) })

			f.count("shop-web", 97)
			owner.set(97)
			_, stored := owner.counts()
			require.Equal(t, 98, stored)
			if c.crash {
				s.awaitRecorded(t, "Bundle "+s.namespace+"/shop-web")
				require.NoError(t, s.guard.Restart(t.Context()))
			}
			awaitTruth(t, maxDelay+waitLimit, owner)
		})
	}
}

func (s scene) awaitRecorded(t *testing.T, text string) {
	t.Helper()
	cluster.Eventually(t, waitLimit, func() error {
		if record := fmt.Sprint(s.record(t)); !strings.Contains(record, text) {
			return fmt.Errorf("%s holds %.500s", wake.ConfigMapName, record)
		}
		return nil
	})
}

func TestAWriteDeferredWhileTheAnswerToAWakeIsOnItsWayIsNotForgotten(t *testing.T) {
	t.Parallel()
	// The guard reaches the API server through a proxy, which holds the answers to wakes until the test lets them go.
	release := make(chan struct{})
	apiServer, errURL := url.Parse(shared.Config.Host)
	transport, errTransport := rest.TransportFor(shared.Config)
	proxy, errProxy := spread.Serve(shared, &httputil.ReverseProxy{
		Transport: transport,
		Rewrite:   func(request *httputil.ProxyRequest) { request.SetURL(apiServer) },
		ModifyResponse: func(response *http.Response) error {
			if strings.HasSuffix(response.Request.URL.Path, "/status") {
				select {
				case <-release:
				case <-t.Context().Done():
				}
			}
			return nil
		},
	})
	require.NoError(t, errors.Join(errURL, errTransport, errProxy))
	t.Cleanup(proxy.Close)

	const maxDelay = 20 * time.Second
	s := newSceneIn(t, shared, cluster.GuardOptions{
		Config:      oneRewrite(maxDelay),
		Credentials: &rest.Config{Host: proxy.URL, TLSClientConfig: rest.TLSClientConfig{CAData: shared.CA.PEM}},
	})
	f := s.startScript(t, nil, "shop-web")
	require.Equal(t, 1, f.count("shop-web", 1, 3))
	awaitTruth(t, waitLimit, f.bundles["shop-web"])
	require.Equal(t, 3, f.count("shop-web", 50))
	require.Zero(t, s.guard.Sum(t, "bundleguard_wakes_total"), "the wake has been answered already")
	close(release)
	awaitTruth(t, maxDelay+waitLimit, f.bundles["shop-web"])
}

var (
	burstBundles = flag.Int("burst-bundles", 400, "how many Bundles fall behind in the burst")
	burstRounds  = flag.Int("burst-rounds", 1, "how often each of them gets two writes")
	burstDelay   = flag.Duration("burst-max-delay", maxDelay, "budget.maxDelay for the burst")
)

// How late the slowest is depends on the machine, so here it may take twice budget.maxDelay. The waker's model holds it
// to budget.maxDelay itself, on a clock of its own. The test is not parallel, since it keeps the API server busy.
func TestABurstIsHeldToTheFormulaAndAllOfItIsStored(t *testing.T) {
	s := newScene(t, oneRewrite(*burstDelay))
	var names []string
	for i := range *burstBundles {
		names = append(names, fmt.Sprint("app-", i))
	}
	f := s.startScript(t, nil, names...)

	start := time.Now()
	took := shared.EtcdTook(t, func() {
		for round := range *burstRounds {
			f.each(func(name string) error { return errors.Join(f.move(name, 2*round+1), f.move(name, 2*round+2)) })
		}
	})
	length, behind := time.Since(start), s.guard.Sum(t, "bundleguard_behind_objects")

	var stores int
	var lag time.Duration
	for _, o := range f.bundles {
		awaitTruth(t, *burstDelay+waitLimit, o)
		stores, lag = stores+o.stores, max(lag, o.lag)
	}
	t.Logf("%d writes in %s put %d bytes into etcd and left %.0f Bundles behind; %d were stored in all, "+
		"the slowest after %s",
		2*len(names)**burstRounds, length, took.PutBytes, behind, stores, lag)
	require.GreaterOrEqual(t, s.guard.Sum(t, "bundleguard_writes_total", "action=defer"), float64(len(names)))
	// By the formula, each is stored at the start and then once in each hold. The last of those may come after the
	// burst.
	hold := budget.Limits{MaxDelay: *burstDelay}.Hold()
	require.LessOrEqual(t, float64(stores), float64(len(names))*(2+length.Seconds()/hold.Seconds()))
	require.Positive(t, behind)
	require.LessOrEqual(t, lag, 2**burstDelay, "the slowest Bundle")
	require.Zero(t, s.guard.Sum(t, "bundleguard_unwakeable_writes_total"))
}

// sceneAfter starts a guard where an earlier one has left this text in the record.
func sceneAfter(t *testing.T, record string) scene {
	namespace := shared.Namespace(t)
	require.NoError(t, shared.Client.Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: wake.ConfigMapName},
		Data:       map[string]string{"earlier": record},
	}))
	return newSceneIn(t, shared, cluster.GuardOptions{Config: oneRewrite(time.Hour), Namespace: namespace})
}

// Not parallel, since the wakes keep the API server busy.
func TestAFullRecordIsKeptCompressedAndTheLimitIsReported(t *testing.T) {
	var record strings.Builder
	for i := range 15_000 {
		fmt.Fprintf(&record, "GitRepo fleet-default/repo-%d\n", i)
	}
	s := sceneAfter(t, record.String())
	cluster.Eventually(t, waitLimit, func() error {
		stored, err := shared.Clientset.CoreV1().ConfigMaps(s.guard.Namespace).Get(t.Context(), wake.ConfigMapName,
			metav1.GetOptions{})
		if err == nil && (len(stored.Data) != 0 || len(stored.BinaryData) != 1) {
			return errors.New("the record has not been taken over")
		}
		return err
	})

	// The guard that reads the compressed record has as many names, so it is the one to reach the limit.
	require.NoError(t, s.guard.Restart(t.Context()))
	_, write := s.object(t, "GitRepo", fixture.GitJobControllerUser)
	cluster.Eventually(t, waitLimit, func() error {
		if s.guard.Sum(t, "bundleguard_own_written_bytes_total", "purpose=record") == 0 {
			return errors.New("the record has not been taken over")
		}
		return nil
	})
	for ready := range 3 {
		require.True(t, write(fmt.Sprintf(`{"readyClusters":%d}`, 1+ready)))
	}
	const limit = "15000 objects are behind or about to be"
	require.Zero(t, s.guard.Sum(t, "bundleguard_can_wake"))
	require.Contains(t, s.guard.Log(), limit)
	s.expectProblem(t, "a limit is reached, so further objects are not deferred: "+limit)
}

func TestABadLineOrAFailingWakeDoesNotCountAgainstOtherObjects(t *testing.T) {
	t.Parallel()
	s := sceneAfter(t, "Bundle fleet-default/shop-web no-slash\nBundle fleet-default/shop-db "+
		"cluster-east/a%b\nGitRepo shop\nHelmOp a/b/c\n")
	f := s.startScript(t, nil, "broken", "healthy")

	refuseWakes(t, s.namespace, "broken")
	require.Equal(t, 1, f.count("broken", 1, 2))
	require.NoError(t, s.guard.SetConfig(oneRewrite(2*time.Hour)))
	cluster.Eventually(t, waitLimit, func() error {
		if s.guard.Sum(t, "bundleguard_wakes_total", "result=failed") == 0 {
			return errors.New("no wake has failed")
		}
		return nil
	})

	require.Equal(t, 1, f.count("healthy", 1, 2), "it is deferred, and not refused")
	require.Equal(t, 4.0, s.guard.Sum(t, "bundleguard_can_wake"))
	s.expectProblem(t, "cannot wake 1 Bundle: waking Bundle "+s.namespace+"/broken")
	require.Contains(t, s.guard.Log(), "left out what cannot be read")
	s.awaitRecorded(t, "/healthy")
	for _, bad := range []string{"no-slash", "a%b", "GitRepo", "HelmOp"} {
		require.NotContains(t, fmt.Sprint(s.record(t)), bad)
	}
}

// refuseWakes adds a policy of the cluster's own, which refuses the status writes of one BundleDeployment.
func refuseWakes(t *testing.T, namespace, name string) {
	meta := metav1.ObjectMeta{Name: namespace}
	require.NoError(
		t,
		shared.Client.Create(
			t.Context(),
			&admissionv1.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicySpec{
				MatchConstraints: &admissionv1.MatchResources{
					NamespaceSelector: &metav1.LabelSelector{
						MatchLabels: map[string]string{corev1.LabelMetadataName: namespace},
					},
					ResourceRules: []admissionv1.NamedRuleWithOperations{
						{ResourceNames: []string{name}, RuleWithOperations: admissionv1.RuleWithOperations{
							Operations: []admissionv1.OperationType{admissionv1.Update},
							Rule: admissionv1.Rule{
								APIGroups:   []string{fleet.Group},
								APIVersions: []string{"*"},
								Resources:   []string{"bundledeployments/status"},
							},
						}},
					},
				},
				Validations: []admissionv1.Validation{{Expression: "false", Reason: new(metav1.StatusReasonForbidden)}},
			}},
		),
	)
	require.NoError(
		t,
		shared.Client.Create(
			t.Context(),
			&admissionv1.ValidatingAdmissionPolicyBinding{
				ObjectMeta: meta,
				Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
					PolicyName: meta.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
				},
			},
		),
	)
	cluster.Eventually(t, waitLimit, func() error {
		_, err := writeCount(t.Context(), client.NewDryRunClient(shared.Client), "BundleDeployment", namespace, name, 1)
		if !apierrors.IsForbidden(
			err,
		) {
			return errors.Join(errors.New("the policy is not in force"), err)
		}
		return nil
	})
}

// expectProblem checks that `bundleguard status` fails, and what it says.
func (s scene) expectProblem(t *testing.T, text string) {
	t.Helper()
	shared.Command(t, os.DevNull, "status", "--url", s.guard.AdminURL()).Wait().Expect(1, text)
}

func TestAGuardKilledJustAfterItFirstDefersLeavesTheCountRight(t *testing.T) {
	t.Parallel()
	s := newScene(t, oneRewrite(time.Hour))
	f := s.startScript(t, nil, "a", "b", "c", "d", "e")
	for name, bundle := range f.bundles {
		require.Equal(t, 1, f.count(name, 1, 2))
		require.NoError(t, s.guard.Restart(t.Context()))
		awaitTruth(t, waitLimit, bundle)
		// The new guard learns through which BundleDeployments it can wake the others.
		f.each(func(name string) error {
			d := fixture.NewBundleDeployment(fixture.NewBundle(s.namespace, name, 0), s.namespace, "east")
			return f.controller.Status().Patch(t.Context(), d, client.RawPatch(types.MergePatchType, []byte("{}")))
		})
	}
}

// The waker's model holds the wait to 15 seconds, on a clock of its own.
func TestAStalledCountIsStoredLongBeforeItsHoldEnds(t *testing.T) {
	t.Parallel()
	f := newScene(t, oneRewrite(2*time.Minute)).startScript(t, nil, "shop-web")
	require.Equal(t, 1, f.count("shop-web", 1, 7))
	awaitTruth(t, waitLimit, f.bundles["shop-web"])
}
