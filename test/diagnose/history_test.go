package diagnose

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/internal/cmd/status"
	"github.com/bundleguard/bundleguard/internal/cmd/top"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/history"
	"github.com/bundleguard/bundleguard/internal/printers"
	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/command"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/fleetsim"
	"github.com/bundleguard/bundleguard/test/spread"
)

// stop ends a guard as the kubelet does.
func stop(t *testing.T, guard *cluster.Guard) {
	t.Helper()
	require.NoError(t, guard.Signal(syscall.SIGTERM))
	require.NoError(t, guard.Wait())
}

// says runs a command until it prints the text.
func (u user) says(t *testing.T, text, line string, more ...string) (last *command.Run) {
	t.Helper()
	cluster.Eventually(t, waitLimit, func() error {
		last = u.run(t, line, more...)
		if !strings.Contains(strings.Join(strings.Fields(last.Out.String()), " "), text) {
			return errors.New("no " + text + " in:\n" + last.Transcript())
		}
		return nil
	})
	return last
}

// These steps compare with etcd's own figures, so they share a cluster with no other test.
func TestTheHistory(t *testing.T) {
	t.Parallel()
	c := cluster.New(t, cluster.Options{APIServerFlags: []string{"--etcd-compaction-interval=0"}})
	t.Run("names a flood that is not Fleet's, after compaction too", func(t *testing.T) { flood(t, c) })
	t.Run("keeps two modes apart, and agrees with etcd across replicas and a restart",
		func(t *testing.T) { twoRollouts(t, c) })
}

func flood(t *testing.T, c *cluster.Cluster) {
	ctx, operator, namespace := t.Context(), user(c.Kubeconfig), c.Namespace(t)
	// The real interval is a minute.
	guard := c.Guard(t, cluster.GuardOptions{Config: "etcd: {quota: 48Mi}", Flags: []string{"--read-etcd-every=2s"}})
	url := "--url=" + guard.AdminURL()
	operator.says(t, "etcdSizes", "top -o json", url)

	during := operator.start(t, "status --interval 5s", url)
	await(t, &during.ErrOut, "Measuring etcd's growth")
	restamped := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "catalog"},
		Data:       map[string]string{"index": strings.Repeat("x", 586<<10)},
	}
	require.NoError(t, c.Client.Create(ctx, restamped))
	const writes = 70
	for i := range writes {
		restamped.Annotations = map[string]string{"stamp": fmt.Sprint(i)}
		require.NoError(t, c.Client.Update(ctx, restamped))
	}
	during.Wait().Expect(1, "The cause is not Fleet. Busiest: configmaps (",
		"`bundleguard top --sample 60s --resource configmaps")

	cluster.Eventually(t, waitLimit, func() error {
		var grown, counted int64
		for _, g := range command.Decode[top.Ranking](operator.run(t, "top -o json", url)).History.Growth {
			if len(g.Busiest) > 0 && g.Busiest[0].Name == "configmaps" {
				grown, counted = grown+g.Bytes(), counted+g.Busiest[0].Writes
			}
		}
		if grown < 30<<20 || counted < writes*3/4 {
			return fmt.Errorf("the history has %d bytes of growth, and %d writes", grown, counted)
		}
		return nil
	})
	var events corev1.EventList
	cluster.Eventually(t, waitLimit, func() error {
		if err := c.Client.List(ctx, &events, client.InNamespace(guard.Namespace)); err != nil ||
			len(events.Items) == 0 {
			return fmt.Errorf("no Event yet: %w", err)
		}
		return nil
	})
	require.Equal(t, "EtcdGrowing", events.Items[0].Reason)
	require.Contains(t, events.Items[0].Message, "Busiest: configmaps (")

	require.NoError(t, c.Compact(ctx))
	snapshot, err := c.SaveSnapshot(ctx)
	require.NoError(t, err)
	operator.run(t, "top --snapshot", snapshot).Expect(0, "`bundleguard top --since 1w` says when etcd grew")
	stop(t, guard)
	require.NoError(t, guard.Restart(ctx))
	for _, line := range []string{"top", "top --since 1d", "report --since 1w -o -"} {
		operator.run(t, line, url).Expect(0, "The cause is not Fleet. Busiest: configmaps (")
	}
	operator.run(t, "status --interval 0", url).Expect(1, "growth ok From", "etcd grew by", "etcd PROBLEM",
		"of a quota of 48.0 MiB.", "etcd is heading for its quota")
	require.False(
		t,
		command.Decode[status.Report](
			operator.run(t, "status --interval 0 --quota 8Gi -o json", url)).Etcd.QuotaAssumed,
	)

	require.NoError(t, guard.SetConfig(""))
	operator.says(t, "of a quota of 2.00 GiB, which is assumed: set etcd.quota", "status --interval 0", url).Expect(0)
}

func twoRollouts(t *testing.T, c *cluster.Cluster) {
	const clusters, size, tight = 30, 100_000,
		"\nbudget: {bytes: 256Ki, bytesPerSecond: 1, maxDelay: 1h}\nsize: {limit: 400Ki, warn: 390Ki}"
	ctx, operator := t.Context(), user(c.Kubeconfig)
	replicas, err := spread.Start(ctx, c, 2, cluster.GuardOptions{Config: "mode: observe" + tight})
	require.NoError(t, err)
	defer func() { require.NoError(t, replicas.Stop(context.Background())) }()
	a, b := replicas.Guards[0], replicas.Guards[1]
	urls := "--url=" + a.AdminURL() + "," + b.AdminURL()

	// rollOut returns what etcd stored of Fleet's kinds. The clusters report one after the other.
	rollOut := func(namespace string) (stored int64) {
		const name = "shop-web"
		answered := func() float64 {
			return a.Sum(t, "bundleguard_writes_total", "kind=Bundle", "subresource=status") + b.Sum(t,
				"bundleguard_writes_total", "kind=Bundle", "subresource=status")
		}
		before, err := c.Etcd(ctx)
		require.NoError(t, err)
		fleet, err := fleetsim.Start(ctx, c,
			fleetsim.Options{Namespace: namespace, Clusters: clusters, Stuck: clusters, GitRepo: true})
		require.NoError(t, err)
		require.NoError(t, fleet.Apply(ctx, name, size))
		require.NoError(t, fleet.Await(ctx, waitLimit, 0, fixture.StateNotReady))
		for ready := 1; ready <= clusters; ready++ {
			earlier := answered()
			fleet.Unstick(name, ready)
			cluster.Eventually(t, waitLimit, func() error {
				if answered() == earlier {
					return fmt.Errorf("the controller has not answered cluster %d", ready)
				}
				return nil
			})
		}
		require.NoError(t, fleet.Await(ctx, waitLimit, clusters, ""))
		require.NoError(t, fleet.Stop())
		after, err := c.Etcd(ctx)
		require.NoError(t, err)
		byResource, err := c.EtcdHistory(ctx, before, after)
		require.NoError(t, err)
		return byResource["bundles"].Bytes + byResource["bundledeployments"].Bytes + byResource["gitrepos"].Bytes
	}
	observed := rollOut("fleet-local")

	for _, guard := range replicas.Guards {
		require.NoError(t, guard.SetConfig("mode: enforce"+tight))
		operator.says(t, "mode ok enforce", "status --interval 0 --url", guard.AdminURL())
	}
	switched := time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(switched)) // The history counts in whole seconds.
	enforced := rollOut("fleet-default")
	require.Error(t, c.Client.Create(ctx, fixture.NewBundle("fleet-default", "shop-assets", 500_000)))
	bypassed, err := replicas.Hooks.FailedOpen(ctx)
	require.NoError(t, err)
	require.Zero(t, bypassed, "writes passed without the guard's answer, so its counts cannot match etcd's")

	// One replica is replaced, and the other has yet to save its part.
	stop(t, a)
	require.NoError(t, a.Restart(ctx))
	week := command.Decode[top.Ranking](operator.run(t, "top --since 1w -o json", urls))
	modes := week.History.Modes
	require.Len(t, modes, 2)
	require.Equal(t, []config.Mode{config.Observe, config.Enforce}, []config.Mode{modes[0].Mode, modes[1].Mode})
	t.Logf("observing, etcd stored %d bytes and the history has %d; enforcing, %d and %d", observed,
		modes[0].StoredBytes, enforced, modes[1].StoredBytes)
	// An API server whose cache lags admits a patch twice, and two replicas then each count it. So the rollouts are
	// long enough for 5% to be more than one copy of the Bundle.
	require.InEpsilon(t, observed+enforced, week.StoredBytes, 0.05)
	require.InDelta(t, enforced, modes[1].StoredBytes, 0.05*float64(observed+enforced))
	require.Positive(t, modes[0].AvoidableBytes)
	require.Positive(t, modes[1].AvoidedBytes)
	require.False(t, week.Complete, "the history is younger than a week")
	require.ElementsMatch(t, []string{"fleet-local/" + fixture.Repo, "fleet-default/" + fixture.Repo},
		[]string{week.Groups[0].Name, week.Groups[1].Name})

	late := command.Decode[top.Ranking](operator.run(t, "top -o json --group-by kind --since",
		switched.Format(time.RFC3339), urls))
	require.True(t, late.Complete, late.Gaps)
	require.Equal(t, modes[1].AvoidedBytes, late.AvoidedBytes)
	require.Zero(t, late.AvoidableBytes)
	require.Equal(t, "Bundle", late.Groups[0].Name)

	stop(t, b)
	require.NoError(t, b.Restart(ctx))
	kept := "The guard avoided " + printers.Bytes(modes[1].AvoidedBytes)
	for _, line := range []string{"top", "top --since 1w", "status --interval 0", "report -o -"} {
		operator.run(t, line, urls).Expect(0, "In observe mode, from", "Enforce mode would have avoided",
			"In enforce mode, from", kept, "and refused 1 write")
	}
	require.Equal(t, modes[0].StoredBytes,
		command.Decode[top.Ranking](operator.run(t, "top --since 1w -o json -n fleet-local", urls)).StoredBytes)
	require.Equal(
		t,
		"BundleDeployment",
		command.Decode[top.Ranking](operator.run(t, "top bundledeployments --since 1w -o json "+
			"--group-by kind", urls)).Groups[0].Name,
	)
	operator.run(t, "top --since 1w --group-by writer", urls).Fails("not by writer")
	operator.run(t, "top --since 1w --sample 1s").Fails("two sources")

	file := filepath.Join(t.TempDir(), "report.html")
	operator.run(t, "report --since 1w -o", file, urls).Expect(0)
	page, err := os.ReadFile(file)
	require.NoError(t, err)
	for _, frame := range browse(t, page) {
		require.Zero(t, frame.Overflow+frame.Foreign)
		require.Len(t, frame.Charts, 2)
		for _, text := range []string{"The history " +
			"begins at", "Avoided", "Left unguarded", "only observing", "an assumed quota",
			"shop-assets", "size-limit"} {
			require.Contains(t, frame.Text, text)
		}
	}
}

func TestTheHistoryIsReadWithNoGuardRunningAndSaysWhatItLacks(t *testing.T) {
	t.Parallel()
	ctx, s, namespace := t.Context(), newSite(t), shared.Namespace(t)
	admin().run(t, "top --since 1w", s.flag).Fails("no guard runs")
	guard := shared.Guard(
		t,
		cluster.GuardOptions{
			Namespace: s.namespace,
			Config:    smallLimit,
			Hooks:     cluster.HookOptions{Namespaces: []string{namespace}},
		},
	)
	refuse(t, namespace, "shop-web")
	cluster.Eventually(t, waitLimit, func() error {
		if stored, err := history.Load(ctx, shared.Clientset.CoreV1().ConfigMaps(s.namespace)); err != nil ||
			len(stored.Steps) == 0 {
			return fmt.Errorf("not saved yet: %w", err)
		}
		return nil
	})
	guard.Kill()
	admin().says(t, "PARTIAL: No guard was running for", "top --since 1w", s.flag).Expect(0, "refused 1 write",
		"1 replica that ended abruptly")

	require.NoError(t, guard.Restart(ctx))
	absences, _ := command.Decode[top.Ranking](admin().run(t, "top --since 1w -o json --url",
		guard.AdminURL())).History.In(history.Absent)
	require.Len(t, absences, 1)
}

func TestAGuardWithoutTheRightsGoesOnAndSaysSo(t *testing.T) {
	t.Parallel()
	namespace := shared.Namespace(t)
	onlyConfigMaps, err := os.ReadFile(string(grant(t, "", "", []string{"configmaps", "serviceaccounts"}, "get", "list",
		"watch", "create", "patch")))
	require.NoError(t, err)
	guard := shared.Guard(t, cluster.GuardOptions{
		Config: smallLimit, Hooks: cluster.HookOptions{Namespaces: []string{namespace}},
		Flags: []string{"--kubeconfig", save(t, "kubeconfig", onlyConfigMaps)},
	})
	refuse(t, namespace, "shop-web")
	admin().says(t, "goes without etcd's size and growth", "status --interval 0 --url", guard.AdminURL())
	stop(t, guard)
	require.NoError(t, guard.Restart(t.Context()))
	admin().run(t, "top --url", guard.AdminURL()).Expect(0, "refused 1 write")
}

func TestStatusListsDeclaredKindsAndAbsorbedCommits(t *testing.T) {
	t.Parallel()
	guard := shared.Guard(t, cluster.GuardOptions{Unregistered: true, Config: `
mode: observe
noop: {commits: absorb}
kinds: [{group: management.cattle.io, kind: Token, resource: tokens, mode: enforce, noise: [lastUsedAt]}]`})
	admin().run(t, "status --interval 0 --url", guard.AdminURL()).Expect(1,
		"observe, so nothing of Fleet's is avoided; noop.commits is absorb",
		"Token.management.cattle.io (enforce, no write seen)")
}

func TestStatusTellsAChartWithNoReadyPodFromNoChart(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	require.NotContains(t, admin().run(t, "status --interval 0", s.flag).Expect(1, "no guard runs").Out.String(),
		"Deployment")

	labels := map[string]string{"app.kubernetes.io/name": "bundleguard"}
	require.NoError(t, shared.Client.Create(t.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: "bundleguard"},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "guard", Image: "bundleguard"}}},
			},
		},
	}))
	const unready = "the Deployment bundleguard is there, with 0 of 1 ready"
	admin().run(t, "status --interval 0", s.flag).Expect(1, unready)
	admin().run(t, "top", s.flag).Fails(unready)
	s.addPod("guard", &cluster.Guard{AdminAddr: "127.0.0.1:8081"}, corev1.PodPending)
	admin().run(t, "status --interval 0", s.flag).Expect(1, unready, "it is Pending")
}
