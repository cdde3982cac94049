package storms

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/fleetsim"
)

const (
	absorbCommits = "noop: {commits: absorb}"
	shopClusters  = 5
)

// A shop is a repo of three Bundles, and the Fleet that deploys it.
type shop struct {
	*fleetsim.Fleet
	namespace string
	bundles   []*fixture.Bundle
	// head is the number of the newest commit, and ready how many deployments become ready.
	head, ready int
}

// openShop deploys the first commit. With no config there is no guard.
func openShop(t *testing.T, release fleetsim.Release, config string) (s *shop, guard *cluster.Guard) {
	o := fleetsim.Options{Namespace: shared.Namespace(t), Clusters: shopClusters, Release: release, GitRepo: true}
	if config != "" {
		guard = shared.Guard(t,
			cluster.GuardOptions{Config: config, Hooks: cluster.HookOptions{Namespaces: o.Namespaces()}})
	}
	s = &shop{Fleet: simulate(t, o), namespace: o.Namespace, ready: 3 * shopClusters}
	for _, name := range []string{"shop-api", "shop-db", "shop-web"} {
		s.bundles = append(s.bundles, fixture.NewBundle(o.Namespace, name, 20_000))
	}
	s.commit(t)
	return s, guard
}

// commit makes a commit and waits for Fleet. It returns what etcd stored, so no other test may run beside it.
func (s *shop) commit(t *testing.T) map[string]cluster.Stored {
	s.head++
	return storedDuring(t, func() {
		require.NoError(t, s.Commit(t.Context(), s.head, s.bundles...))
		cluster.Eventually(t, waitLimit, func() error { return s.AtRest(t.Context(), s.ready) })
		require.Equal(t, fleetsim.Hash(s.head), s.gitRepo(t).Status.Commit)
	})
}

func (s *shop) changeWeb() { s.bundles[2].Spec.Resources[0].Content += "# changed\n" }

func (s *shop) gitRepo(t *testing.T) *fixture.GitRepo {
	repo := &fixture.GitRepo{}
	require.NoError(t,
		shared.Client.Get(t.Context(), client.ObjectKey{Namespace: s.namespace, Name: fixture.Repo}, repo))
	return repo
}

// labelled names the Bundles that have the newest commit in their label. At rest, their deployments have it too.
func (s *shop) labelled(t *testing.T) (names []string) {
	var list fixture.BundleList
	require.NoError(
		t,
		shared.Client.List(t.Context(), &list, client.InNamespace(s.namespace),
			client.MatchingLabels{fixture.CommitLabel: fleetsim.Hash(s.head)}),
	)
	for _, b := range list.Items {
		names = append(names, b.Name)
	}
	return names
}

// otherVersions lists the resourceVersions of the Bundles other than shop-web, and of their deployments.
func (s *shop) otherVersions(t *testing.T) (versions []string) {
	var bundles fixture.BundleList
	var deployments fixture.BundleDeploymentList
	require.NoError(t, shared.Client.List(t.Context(), &bundles, client.InNamespace(s.namespace)))
	require.NoError(t,
		shared.Client.List(t.Context(), &deployments, client.MatchingLabels{fixture.BundleNamespaceLabel: s.namespace}))
	for _, b := range bundles.Items {
		versions = append(versions, b.Name+" "+b.ResourceVersion)
	}
	for _, d := range deployments.Items {
		versions = append(versions, d.Name+" "+d.ResourceVersion)
	}
	return slices.DeleteFunc(versions, func(line string) bool { return strings.HasPrefix(line, "shop-web ") })
}

func storedDuring(t *testing.T, work func()) map[string]cluster.Stored {
	before, err := shared.Etcd(t.Context())
	require.NoError(t, err)
	work()
	after, err := shared.Etcd(t.Context())
	require.NoError(t, err)
	stored, err := shared.EtcdHistory(t.Context(), before, after)
	require.NoError(t, err)
	return stored
}

func TestAnEmptyCommitStoresEveryBundleAndDeploymentUnlessItIsAbsorbed(t *testing.T) {
	for name, config := range map[string]string{"no guard": "", "default config": "{}"} {
		t.Run(name, func(t *testing.T) {
			s, _ := openShop(t, fleetsim.V016, config)
			stored := s.commit(t)
			require.EqualValues(t, 3, stored["bundles"].Writes)
			require.EqualValues(t, 3*shopClusters, stored["bundledeployments"].Writes)
		})
	}
}

func TestAnAbsorbedCommitCostsWhatItChanged(t *testing.T) {
	for name, release := range map[string]fleetsim.Release{"v0.16": fleetsim.V016, "v0.11": fleetsim.V011} {
		t.Run(name, func(t *testing.T) {
			s, guard := openShop(t, release, absorbCommits)
			emptyCommit := func() {
				stored := s.commit(t)
				require.Zero(t, stored["bundles"])
				require.Zero(t, stored["bundledeployments"])
			}
			others := s.otherVersions(t)
			require.Len(t, others, 2+2*shopClusters)
			emptyCommit()

			// Three clusters show that they are offline by missing this change.
			require.NoError(t, s.SetOffline(t.Context(), 3))
			s.ready -= 3
			s.changeWeb()
			s.commit(t)
			require.Equal(t, []string{"shop-web"}, s.labelled(t))
			emptyCommit()

			require.NoError(t, s.SetOffline(t.Context(), 0))
			cluster.Eventually(t, waitLimit, func() error { return s.AtRest(t.Context(), s.ready+3) })
			require.Equal(t, others, s.otherVersions(t))
			require.EqualValues(t, 3+2+3, guard.Sum(t, "bundleguard_writes_total", "class=relabel", "action=absorb"))
			require.Zero(t, s.Journal().Refusals())
		})
	}
}

func TestTheNextCommitStillMakesAFailingBundleTryAgain(t *testing.T) {
	s, _ := openShop(t, fleetsim.V016, absorbCommits)
	s.SetFailing("shop-web")
	s.ready--
	s.changeWeb()
	s.commit(t)
	require.NoError(t, s.Await(t.Context(), waitLimit, shopClusters-1, fixture.StateErrApplied))

	s.SetFailing("")
	s.ready++
	s.commit(t)
	require.Equal(t, []string{"shop-web"}, s.labelled(t))
}

func TestForceUpdateAndTheSettingTurnedOffStillRelabel(t *testing.T) {
	s, guard := openShop(t, fleetsim.V016, absorbCommits)
	all := []string{"shop-api", "shop-db", "shop-web"}
	for _, b := range s.bundles {
		b.Spec.ForceSyncGeneration++
	}
	s.commit(t)
	require.Equal(t, all, s.labelled(t), "Force Update")

	guard.Reconfigure(t, waitLimit, "")
	s.commit(t)
	require.Equal(t, all, s.labelled(t), "the setting turned off")
}

func TestPollsAreHeldOnlyWhereTheyAreCostlyAndSteerNothing(t *testing.T) {
	// Sixteen polls cover four minutes, after the first has set the stored time.
	for name, c := range map[string]struct {
		release    fleetsim.Release
		size, want int
	}{
		"large":              {fleetsim.V016, 600_000, 2},
		"small":              {fleetsim.V016, 4000, 16},
		"before Fleet v0.14": {fleetsim.V011, 600_000, 16},
	} {
		t.Run(name, func(t *testing.T) {
			s, _ := openShop(t, c.release, "{}")
			repo := fixture.NewGitRepo(s.namespace, fixture.Repo)
			grow := fmt.Appendf(nil, `{"spec":{"paths":[%q]}}`, strings.Repeat("x", c.size))
			require.NoError(t, shared.Client.Patch(t.Context(), repo, client.RawPatch(types.MergePatchType, grow)))
			start := time.Now().Add(time.Hour)
			require.NoError(t, s.Poll(t.Context(), 1, start))
			stored := storedDuring(t, func() {
				for i := range 16 {
					require.NoError(t, s.Poll(t.Context(), 1, start.Add(time.Duration(i+1)*15*time.Second)))
				}
			})
			require.EqualValues(t, c.want, stored["gitrepos"].Writes)
		})
	}
}
