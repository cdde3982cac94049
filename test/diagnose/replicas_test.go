package diagnose

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/bundleguard/bundleguard/internal/cmd/audit"
	"github.com/bundleguard/bundleguard/internal/cmd/top"
	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/command"
	"github.com/bundleguard/bundleguard/test/fixture"
)

const smallLimit = "size: {limit: 20Ki, warn: 10Ki}"

// refuse has a guard with smallLimit reject a Bundle.
func refuse(t *testing.T, namespace, name string) {
	t.Helper()
	err := shared.Client.Create(t.Context(), fixture.NewBundle(namespace, name, 30_000))
	if !apierrors.IsRequestEntityTooLargeError(err) {
		t.Fatalf("creating %s: %v", name, err)
	}
}

func TestReaderSeesAllReplicasAndIsToldOfOneThatIsSilent(t *testing.T) {
	t.Parallel()
	s, east, west := newSite(t), shared.Namespace(t), shared.Namespace(t)
	s.guard("guard-a", smallLimit, east)
	b := s.guard("guard-b", smallLimit, west)
	reader := s.reader()
	refuse(t, east, "first")
	refuse(t, west, "second")

	reader.run(t, "top", s.flag).Expect(0, "From 2 of 2 replicas (guard-a, guard-b)", "bundle/first", "bundle/second")
	reader.run(t, "top -n "+west+" --group-by writer", s.flag).Expect(0, "1 write to 1 object", "admin")
	reader.run(t, "__complete top", s.flag, "bundle/f").Expect(0, "bundle/first :4")
	listing := command.Decode[audit.Listing](reader.run(t, "audit -o json", s.flag))
	if !listing.Complete || len(listing.Records) != 2 ||
		listing.Records[0].Name != "first" {
		t.Errorf("audit: %+v", listing)
	}
	// The reader may not send the dry run, and is told so.
	reader.run(t, "status --interval 0 --probe-namespace "+east, s.flag).Expect(0,
		"called UNKNOWN you may not create a Bundle as a dry run", "The guard last saw a real write",
		"replicas ok 2 of 2 answered",
		"of a quota of 2.00 GiB", "No problem found, and", "could not be made.")
	reader.run(t, "top --sample 1s").Fails("you may not list and watch bundle", "ask for those two rights")

	require.NoError(t, b.Signal(syscall.SIGSTOP))
	reader.run(t, "top --request-timeout 5s", s.flag).Expect(0, "From 1 of 2 replicas (guard-a)",
		"PARTIAL: guard-b did not answer", "no answer in time")
	b.Kill()
	s.addPod("guard-c", b, corev1.PodPending)
	s.addPod("guard-evicted", b, corev1.PodFailed)
	got := command.Decode[top.Ranking](reader.run(t, "top -o json", s.flag))
	if got.Complete || len(got.Objects) != 1 || len(got.Replicas) != 3 ||
		!strings.Contains(got.Replicas[1].Error,
			"connection refused") || !strings.Contains(got.Replicas[2].Error, "it is Pending") {
		t.Errorf("top: %+v", got.Coverage)
	}
	csv := reader.run(t, "audit -o csv", s.flag).Expect(0, "first")
	if !strings.Contains(csv.ErrOut.String(), "PARTIAL: guard-b") {
		t.Error("the CSV passes for whole")
	}
	reader.run(t, "report -o -", s.flag).Expect(0, "<strong>Partial.</strong> guard-b did not answer")
	reader.run(t, "status --interval 0", s.flag).Expect(1, "replicas PROBLEM guard-b did not answer", "1 of 3 answered")
}

func TestRBACDecidesWhoMayRead(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	guard := shared.Guard(t, cluster.GuardOptions{Unregistered: true})
	s.addPod("guard", guard, corev1.PodRunning)

	unprivileged(t, "stranger").run(t, "top", s.flag).Fails("you may not list the guard's pods", "bundleguard-reader")
	unprivileged(t, "stranger").run(t, "status --interval 0", s.flag).Fails("you may not list the guard's pods")
	userOf(t, rest.AnonymousClientConfig(shared.Config)).run(t, "audit",
		s.flag).Fails("you may not list the guard's pods")
	admin().run(t, "top --as stranger", s.flag).Fails("you may not list the guard's pods")
	stale := rest.AnonymousClientConfig(shared.Config)
	stale.BearerToken = "expired"
	userOf(t, stale).run(t, "top", s.flag).Fails("does not accept your credentials")

	viewer := grant(t, s.namespace, "", []string{"pods"}, "list")
	viewer.run(t, "top", s.flag).Fails("you may not port-forward to the guard's pods", "bundleguard-reader")

	// The ports that other pods can reach give nothing of it.
	for _, path := range []string{"churn", "audit", "status"} {
		if _, err := cluster.Scrape(t.Context(), "http://"+guard.MetricsAddr+"/v1/"+path); err == nil ||
			!strings.Contains(err.Error(), "404") {
			t.Errorf("%s on the metrics port: %v", path, err)
		}
	}
}

func TestPortForwardWorksWithoutWebSockets(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.addPod("guard", shared.Guard(t, cluster.GuardOptions{Unregistered: true}), corev1.PodRunning)
	var refused atomic.Bool
	someone := behindProxy(t, func(w http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get("Upgrade") != "websocket" {
			return false
		}
		refused.Store(true)
		w.WriteHeader(http.StatusBadRequest)
		return true
	})
	someone.run(t, "top", s.flag).Expect(0, "From 1 of 1 replica (guard)", "No write was seen.")
	if !refused.Load() {
		t.Error("WebSockets were not tried first")
	}
}

func TestNoGuardAndNoClusterAreOneLineEach(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	admin().run(t, "top", s.flag).Fails("no guard runs in the namespace "+s.namespace, "--sample 60s")

	closed, err := cluster.FreeAddr()
	require.NoError(t, err)
	gone := rest.CopyConfig(shared.Config)
	gone.Host = "https://" + closed
	for _, line := range []string{"top", "top --sample 1s", "audit", "status", "snapshots", "report -o -"} {
		userOf(t, gone).run(t, line).Fails("cannot reach the cluster at "+gone.Host, "connection refused", "--context")
	}
	admin().run(t, "top --url", closed).Fails("no guard answers at http://" + closed)

	other, err := cluster.NewCA()
	require.NoError(t, err)
	untrusted := rest.CopyConfig(shared.Config)
	untrusted.CAData = other.PEM
	userOf(t, untrusted).run(t, "top").Fails("cannot trust the cluster")
}

func TestAuditFollowsThroughARestartAndKeepsWhatCameBefore(t *testing.T) {
	t.Parallel()
	s, namespace := newSite(t), shared.Namespace(t)
	guard := s.guard("guard", smallLimit, namespace)
	refuse(t, namespace, "before")
	follower := admin().start(t, "audit --follow", s.flag)
	await(t, &follower.Out, "bundle/before")
	refuse(t, namespace, "during")
	await(t, &follower.Out, "bundle/during")
	cluster.Eventually(t, waitLimit, func() error {
		if records, err := cluster.Audit[struct{}](guard); err != nil || len(records) != 2 {
			return fmt.Errorf("%d records on disk: %w", len(records), err)
		}
		return nil
	})

	guard.Kill()
	await(t, &follower.ErrOut, "PARTIAL: guard does not answer")
	require.NoError(t, guard.Restart(t.Context()))
	refuse(t, namespace, "after")
	await(t, &follower.Out, "bundle/after")
	follower.Interrupt().Expect(0)
	if strings.Count(follower.Out.String(), "\n") != 4 ||
		!strings.Contains(follower.ErrOut.String(), "guard restarted") {
		t.Error("want a header, each record once, and word of the restart")
	}

	for _, source := range []string{s.flag, "--url=" + guard.AdminURL()} {
		admin().run(t, "audit", source).Expect(0, "bundle/before", "bundle/during", "bundle/after")
	}
	admin().run(t, "audit", guard.AuditFile).Expect(0, "bundle/before", "bundle/during")
}
