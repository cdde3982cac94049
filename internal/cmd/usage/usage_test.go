package usage

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/internal/etcdfile/etcdfiletest"
	"github.com/bundleguard/bundleguard/internal/printers"
)

type history []etcdfiletest.Write

func (h *history) put(key, value string) {
	*h = append(*h, etcdfiletest.Write{Key: "/registry/" + key, Value: []byte(value)})
}

func (h *history) putMany(n int, keyFormat, value string) {
	for i := range n {
		h.put(fmt.Sprintf(keyFormat, i), value)
	}
}

func (h *history) remove(key string) { *h = append(*h, etcdfiletest.Write{Key: "/registry/" + key}) }

func (h *history) save(t *testing.T) string {
	name := filepath.Join(t.TempDir(), "db")
	require.NoError(t, etcdfiletest.Create(name, slices.Values(*h)))
	return name
}

func (h *history) report(t *testing.T, o Options) *Report {
	r, err := FromSnapshot(t.Context(), h.save(t), o)
	require.NoError(t, err)
	return r
}

// sized is a JSON object of that many bytes.
func sized(bytes int) string { return `{"a":"` + strings.Repeat("x", bytes-8) + `"}` }

func printed(r *Report) string {
	var out strings.Builder
	r.Print(printers.NewPage(&out), false)
	return strings.Join(strings.Fields(out.String()), " ")
}

func summaries(r *Report) (all []string) {
	for _, f := range r.Findings {
		all = append(all, f.Summary)
	}
	return all
}

func TestOnlyTheNewestRevisionOfWhatExistsIsLive(t *testing.T) {
	var h history
	for _, size := range []int{1000, 2000, 300} {
		h.put("fleet.cattle.io/bundles/a/busy", sized(size))
	}
	h.put("pods/a/gone", sized(50))
	h.remove("pods/a/gone")
	h.put("pods/b/again", sized(70))
	h.remove("pods/b/again")
	h.put("pods/b/again", sized(100))
	h.put("secrets/b/s", "k8s:enc:aescbc:v1:k:")
	h.put("minions/n", "garbled")
	h = append(h, etcdfiletest.Write{Key: "/bootstrap/token-hash", Value: []byte(sized(10_000))})

	r := h.report(t, Options{Limit: 2})
	assert.Equal(t, []Row{
		{otherKeys, Totals{Objects: 1, Bytes: 10_000}},
		{"bundles.fleet.cattle.io", Totals{Objects: 1, Bytes: 300, HistoryRevisions: 2, HistoryBytes: 3000}},
		{"pods", Totals{Objects: 1, Bytes: 100, HistoryRevisions: 4, HistoryBytes: 120}},
		{"secrets", Totals{Objects: 1, Bytes: 20}},
		{"nodes", Totals{Objects: 1, Bytes: 7}},
	}, r.Resources)
	assert.Equal(t, []Object{{"bundles.fleet.cattle.io", "a", "busy", 300}, {"pods", "b", "again", 100}}, r.Largest)
	assert.Equal(t, []Object{{"bundles.fleet.cattle.io", "a", "busy", 3000}, {"pods", "b", "again", 70}}, r.MostHistory)
	assert.Equal(t, [5]int64{10_427, 3120, 12, 1, 1},
		[5]int64{r.File.LiveBytes, r.File.HistoryBytes, r.File.Revision, r.File.Encrypted, r.File.Undecodable})
	assert.Contains(t, printed(r), "Fleet's share of that is 24% (3.22 KiB)")
	assert.Contains(t, printed(r), "(3 more) 3 127 B 4 120 B")
	assert.NotContains(t, printed(r), "token-hash")

	narrowed := h.report(t, Options{Namespace: "b"})
	assert.Equal(t, Totals{Objects: 2, Bytes: 120, HistoryRevisions: 2, HistoryBytes: 70}, narrowed.Total)
	assert.Equal(t, r.File, narrowed.File)
}

func TestMostHistoryIsExactThoughFewObjectsAreKept(t *testing.T) {
	var h history
	random, older, newest := rand.New(rand.NewPCG(1, 1)), make([]int64, 50), make([]int64, 50)
	for range 1000 {
		pod, size := random.IntN(50), 10+random.IntN(1000)
		h.put(fmt.Sprint("pods/a/", pod), sized(size))
		older[pod], newest[pod] = older[pod]+newest[pod], int64(size)
	}
	var want []Object
	for pod, bytes := range older {
		want = append(want, Object{"pods", "a", fmt.Sprint(pod), bytes})
	}
	slices.SortFunc(want, func(a, b Object) int { return int(b.Bytes - a.Bytes) })
	assert.Equal(t, want[:5], h.report(t, Options{Limit: 5}).MostHistory)
}

func TestSurplusObjectsAreFoundAndOrdinaryUseIsNot(t *testing.T) {
	var h history
	h.putMany(10, "secrets/a/sh.helm.release.v1.tidy.v%d", "k8s:enc:")
	h.putMany(999, "pods/a/web-%d", "{}")
	for cluster := range 30 {
		h.putMany(2, fmt.Sprintf("fleet.cattle.io/clusterregistrations/f/c%d-%%d", cluster),
			fmt.Sprintf(`{"status":{"clusterName":"c%d"}}`, cluster))
	}
	h.put("configmaps/a/roomy", sized(800<<10))
	h.put("fleet.cattle.io/bundles/f/roomy", sized(1200<<10))
	require.Empty(t, h.report(t, Options{}).Findings)

	h.putMany(1200, "secrets/a/sh.helm.release.v1.my.app.v%d", "k8s:enc:")
	h.putMany(200, "fleet.cattle.io/clusterregistrations/f/request-%d", `{"status":{"clusterName":"edge"}}`)
	h.putMany(1000, "jobs/b/backup-%d", "{}")
	h.putMany(10_000, "wgpolicyk8s.io/policyreports/ns-%d/report", "{}")
	h.put("configmaps/a/roomy", sized(1000<<10))
	h.put("fleet.cattle.io/bundles/f/roomy", sized(1400<<10))
	r := h.report(t, Options{})
	assert.Equal(t, []string{
		"bundles.fleet.cattle.io f/roomy is at 91% of the 1.50 MiB that etcd takes by default",
		"configmaps a/roomy is at 97% of the 1.00 MiB that the API server allows for its data",
		"There are 10000 policyreports.wgpolicyk8s.io",
		"The Helm release a/my.app keeps 1200 revisions in secrets",
		"200 ClusterRegistrations in f are for the cluster edge",
		"There are 1000 jobs.batch in b",
	}, summaries(r))
	assert.Contains(t, r.Findings[0].Remedy, ".fleetignore")
	assert.NotContains(t, r.Findings[1].Remedy, ".fleetignore")
	assert.Contains(t, printed(r), "kubectl -n a delete secrets -l owner=helm,status=superseded,name=my.app ")
}

func TestAContentIsUnusedOnlyIfEveryUserWasRead(t *testing.T) {
	var h history
	sum := strings.Repeat("ab", 32)
	for _, name := range []string{"s-deployed", "s-staged", "s-" + sum[:61], "s-old", "s-x;y"} {
		h.put("fleet.cattle.io/contents/"+name, "{}")
	}
	h.put("fleet.cattle.io/bundles/f/new", `{"status":{"resourcesSha256Sum":"`+sum+`"}}`)
	h.put("fleet.cattle.io/bundledeployments/c/app", `{"spec":{"deploymentID":"s-old:1"}}`)
	h.put("fleet.cattle.io/bundledeployments/c/app",
		`{"spec":{"deploymentID":"s-deployed:1","stagedDeploymentID":"s-staged:1"}}`)
	found := h.report(t, Options{}).Findings
	require.Len(t, found, 1)
	assert.Equal(t, "kubectl delete contents.fleet.cattle.io -- s-old 's-x;y'", found[0].Command)

	h.put("fleet.cattle.io/bundledeployments/c/other", "k8s:enc:")
	assert.Empty(t, h.report(t, Options{}).Findings)
}

func TestOwnersFinalizersAndAgeDecideTheRemedy(t *testing.T) {
	const today, lastMonth = `"creationTimestamp":"2026-03-01T12:00:00Z"`, `"creationTimestamp":"2026-01-30T12:00:00Z"`
	for _, c := range []struct{ metadata, found, remedy, command string }{
		{today, "There are 1000 jobs.batch in a", "may still be at work", "bundleguard top"},
		{lastMonth, "There are 1000",
			"None has been made for 30d, so their number has stopped growing. Most have no owner",
			"kubectl get jobs.batch"},
		{today + `,"ownerReferences":[{"kind":"CronJob","name":"backup"}]`, "There are 1000",
			"Most belong to the CronJob backup", "bundleguard top"},
		{today + `,"ownerReferences":[{"kind":"Pod","name":"web-NTH"}]`, "There are 1000",
			"Most belong to one Pod or another", "bundleguard top"},
		{today + `,"finalizers":["a.io/NTH","a.io/keep"]`, "There are 1000",
			"1000 of them have the finalizer a.io/keep", "bundleguard top"},
		{lastMonth + `,"deletionTimestamp":"2026-02-27T12:00:00Z","finalizers":["a.io/keep"]`,
			"Finalizers hold 1000 deleted jobs.batch, the first for 2d",
			"until a controller removes the finalizer a.io/keep", "kubectl get jobs.batch -A -o custom-columns"},
	} {
		var h history
		h.put("pods/a/newest", `{"metadata":{`+today+`}}`)
		for i := range 1000 {
			h.put(fmt.Sprint("jobs/a/", i), `{"metadata":{`+strings.ReplaceAll(c.metadata, "NTH", fmt.Sprint(i))+`}}`)
		}
		found := h.report(t, Options{}).Findings
		require.Len(t, found, 1, c.metadata)
		assert.Contains(t, found[0].Summary, c.found)
		assert.Contains(t, found[0].Remedy, c.remedy)
		assert.Contains(t, found[0].Command, c.command)
		assert.Contains(t, found[0].Remedy, " data ")
	}
}

func TestOnlyAHeldContentThatNothingUsesLosesItsFinalizers(t *testing.T) {
	const finalized = `{"metadata":{"creationTimestamp":"2026-03-01T12:00:00Z","finalizers":["shop-web"]`
	const terminating = finalized + `,"deletionTimestamp":"2026-03-01T12:00:00Z"}}`
	var h history
	h.putMany(10, "fleet.cattle.io/contents/s-%d", terminating)
	require.Empty(t, h.report(t, Options{}).Findings, "a few deletes are under way at any time")

	h.put("fleet.cattle.io/contents/s-used", terminating)
	h.put("fleet.cattle.io/bundledeployments/c/app", `{"spec":{"deploymentID":"s-used:1"}}`)
	h.put("fleet.cattle.io/contents/s-old", finalized+"}}")
	found := h.report(t, Options{}).Findings
	require.Len(t, found, 2)
	assert.Len(t, found[0].Names, 10)
	assert.NotContains(t, found[0].Names, "s-used")
	assert.Equal(t, "kubectl delete contents.fleet.cattle.io --wait=false -- s-old", found[1].Command)
	assert.Contains(t, found[1].Remedy, "the finalizer shop-web")
}

func TestNamesStayText(t *testing.T) {
	var h history
	h.put("a.io/th\x1b[2Jings/n\x1b[2Js/na\x1b[2Jme", sized(1500<<10))
	assert.NotContains(t, printed(h.report(t, Options{})), "\x1b")
}

func TestAWalkCanBeInterrupted(t *testing.T) {
	var h history
	h.put("pods/a/b", "{}")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := FromSnapshot(ctx, h.save(t), Options{})
	assert.ErrorContains(t, err, "interrupted")
}

func TestFinishedJobsAreFoundAndCountForTheirOwner(t *testing.T) {
	job := func(apiVersion, kind, condition string) string {
		return fmt.Sprintf(`{"metadata":{"ownerReferences":[{"apiVersion":%q,"kind":%q,"name":"shop"}]},`+
			`"status":{"conditions":[{"type":%q,"status":"True"}]}}`, apiVersion, kind, condition)
	}
	var h history
	h.put("configmaps/a/rest", sized(7000))
	h.putMany(4, "jobs/a/nightly-%d", job("batch/v1", "CronJob", "Complete"))
	h.putMany(50, "jobs/a/step-%d", job("example.com/v1", "Batch", "Suspended"))
	require.Empty(t, h.report(t, Options{}).Findings)

	ofGitRepo := job("fleet.cattle.io/v1alpha1", "GitRepo", "Complete")
	h.putMany(400, "jobs/f/shop-%d", ofGitRepo)
	h.put("jobs/f/shop-0", ofGitRepo)
	r := h.report(t, Options{})
	require.Equal(t, []string{"400 finished Jobs in f belong to the GitRepo shop"}, summaries(r))
	assert.Equal(t, "fleet cleanup gitjob", r.Findings[0].Command)
	size := int64(len(ofGitRepo))
	assert.Equal(t, Totals{Objects: 400, Bytes: 400 * size, HistoryRevisions: 1, HistoryBytes: size}, r.Fleet)
}

func TestOneOwnersObjectsAreFoundIfTheyTakeMostOfTheSpace(t *testing.T) {
	var h history
	h.putMany(200, "longhorn.io/replicas/l/r-%d", `{"metadata":{"creationTimestamp":"2026-03-01T12:00:00Z",`+
		`"ownerReferences":[{"kind":"Volume","name":"db"}]}}`)
	found := h.report(t, Options{}).Findings
	require.Len(t, found, 1)
	assert.Contains(t, found[0].Remedy, "Most belong to the Volume db")
	assert.Contains(t, found[0].Remedy, dataWarning)

	h.put("configmaps/a/rest", sized(100_000))
	assert.Empty(t, h.report(t, Options{}).Findings)
}
