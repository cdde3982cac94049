//go:build realfleet && linux

package realfleet

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/fleetsim"
)

// siteClusters is how many clusters join, and how many drop out.
const siteClusters = 10

// A site is a repo on some clusters, to which the events happen.
type site struct {
	*world
	repo    *repo
	folders []commit
	// agents has siteClusters more clusters than have joined at first.
	agents          fleetsim.Options
	joined, helmOps int
	// offline is how many of the clusters miss a changed chart.
	offline int
	// test outlives each event, as the Git server and the controllers must.
	test *testing.T
}

func newSite(t *testing.T, folders []commit, clusters int) *site {
	s := &site{world: newWorld(t, false), folders: folders, test: t}
	s.agents = fleetsim.Options{
		Namespace: workspace, Clusters: clusters + siteClusters, Objects: folders[0].configMaps,
		Pace: fleetsim.RecordedPace(),
	}
	s.startScripted(t, s.agents)
	for ; s.joined < clusters; s.joined++ {
		s.joinScripted(t, s.agents, s.joined)
	}
	return s
}

// awaitReadied makes something happen, and returns the time at which so many deployments have become ready by it.
func (s *site) awaitReadied(t *testing.T, deployments int, cause func()) time.Time {
	before := s.scripted.Journal().Readied
	cause()
	cluster.Eventually(t, 4*waitLimit, func() error {
		if n := s.scripted.Journal().Readied - before; n < deployments {
			return fmt.Errorf("%d of %d deployments have become ready", n, deployments)
		}
		return nil
	})
	return slices.MaxFunc(slices.Collect(maps.Values(s.scripted.Journal().ReadyAt)), time.Time.Compare)
}

// awaitRest waits until every count is right, and Fleet has stopped writing.
func (s *site) awaitRest(t *testing.T) {
	ofRepo, ofHelmOps := len(s.folders)*s.joined-s.offline, s.helmOps*s.joined
	s.awaitShown(t, ofRepo+ofHelmOps)
	require.NoError(t, s.scripted.AwaitGitRepo(t.Context(), waitLimit, s.repo.key.Name, ofRepo))
	s.awaitSummary(t, "ClusterGroup", "all", ofRepo+ofHelmOps)
	if s.helmOps > 0 {
		s.awaitSummary(t, "HelmOp", "chart", s.joined)
	}
	s.awaitQuiet(t)
}

func (s *site) awaitSummary(t *testing.T, kind, name string, ready int) {
	cluster.Eventually(t, waitLimit, func() error {
		object := emptyObject(kind, name)
		require.NoError(t, s.Client.Get(t.Context(), client.ObjectKeyFromObject(object), object))
		shown, _, err := unstructured.NestedInt64(object.Object, "status", "summary", "ready")
		if err == nil && int(shown) != ready {
			err = fmt.Errorf("the %s shows %d deployments ready, want %d", kind, shown, ready)
		}
		return err
	})
}

func emptyObject(kind, name string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(fixture.GVK(kind))
	object.SetNamespace(workspace)
	object.SetName(name)
	return object
}

// Each event returns the time until its last cluster was ready. A commit's runs from the start of its job.

func (s *site) firstRollout(t *testing.T) time.Duration {
	end := s.awaitReadied(t, len(s.folders)*s.joined, func() {
		s.repo = s.serve(s.test, 15*time.Second, s.folders...) // Fleet's default
	})
	return end.Sub(s.repo.kubelet.last().start)
}

func (s *site) emptyCommit(t *testing.T) time.Duration { return s.repo.push(t).took }

func (s *site) changeChart(t *testing.T) time.Duration {
	s.folders[0].version++
	end := s.awaitReadied(t, s.joined-s.offline, func() { s.repo.push(t, s.folders[0]) })
	return end.Sub(s.repo.kubelet.last().start)
}

// dropOut has only a return to show: Fleet v0.16.1 writes nothing while a cluster is away.
func (s *site) dropOut(t *testing.T) time.Duration {
	start := time.Now()
	end := s.awaitReadied(t, (len(s.folders)+s.helmOps)*siteClusters, func() {
		require.NoError(t, s.scripted.Restart(t.Context(), siteClusters))
	})
	return end.Sub(start)
}

// join adds each cluster once the one before is ready.
func (s *site) join(t *testing.T) time.Duration {
	s.scripted.SetPace(briskPace(), 0)
	defer s.scripted.SetPace(s.agents.Pace, 0)
	start, end := time.Now(), time.Time{}
	for range siteClusters {
		end = s.awaitReadied(t, len(s.folders)+s.helmOps, func() { s.joinScripted(t, s.agents, s.joined) })
		s.joined++
	}
	return end.Sub(start)
}

// addHelmOp starts Fleet's helmops controller, and deploys a chart by its address. Only an agent would fetch that.
func (s *site) addHelmOp(t *testing.T) {
	s.start(s.test, "fleetcontroller", s.kubeconfig(t, fixture.HelmOpsUser, systemNamespace), "helmops",
		"--disable-metrics")
	s.scripted.SetPace(fleetsim.Pace{}, 0)
	defer s.scripted.SetPace(s.agents.Pace, 0)
	s.awaitReadied(t, s.joined, func() {
		s.create(t, "HelmOp", fmt.Sprintf(`{metadata: {namespace: %s, name: chart}, spec: {defaultNamespace: chart, `+
			`helm: {chart: "http://127.0.0.1/chart-1.0.0.tgz"}, targets: [{clusterSelector: {}}]}}`, workspace))
	})
	s.helmOps++
	s.awaitRest(t)
}

func (s *site) changeHelmOp(t *testing.T) time.Duration {
	start := time.Now()
	patch := client.RawPatch(types.MergePatchType,
		[]byte(`{"spec":{"helm":{"chart":"http://127.0.0.1/chart-2.0.0.tgz"}}}`))
	end := s.awaitReadied(t, s.joined, func() {
		require.NoError(t, s.Client.Patch(t.Context(), emptyObject("HelmOp", "chart"), patch))
	})
	return end.Sub(start)
}
