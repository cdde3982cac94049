package replay_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/reviews"
	"github.com/bundleguard/bundleguard/test/story"
)

// changedChart is a rollout of 70 seconds. Fleet sums it up four times a second in the Bundle, and every three seconds
// in the GitRepo. Each cluster moves the Content's count once.
func changedChart(clusters int) *story.Story {
	const passes, pass = 280, time.Second / 4
	s, repo := story.New(), fixture.NewGitRepo("fleet-default", fixture.Repo)
	bundle, deployments := story.Deployed("shop", 70_000, clusters)
	repo.UID = "repo"
	repo.Summarize(deployments...)

	content := func(count int) []byte {
		return fmt.Appendf(nil,
			`{"metadata":{"name":"s-1","uid":"content"},"content":%q,"status":{"referenceCount":%d}}`,
			fixture.ChartText(1, 1000), count)
	}
	reports, random := make([][]func(), passes), rand.New(rand.NewPCG(1, 1))
	for i, d := range deployments {
		s.Now = story.Start
		s.Add(reviews.Write{Kind: "Content", Subresource: "status", Stored: content(i), Incoming: content(i + 1)})
		d.Spec.DeploymentID = "changed"
		applied := 40 + random.IntN(160)
		ready := applied + 32 + random.IntN(48)
		reports[applied] = append(reports[applied], func() { d.Report(nil, fixture.Starting(1)) })
		reports[ready] = append(reports[ready], func() { d.Report(nil, nil) })
	}
	for n, due := range reports {
		for _, report := range due {
			report()
		}
		s.Now = story.Start.Add(time.Duration(n) * pass)
		if n == 0 || len(due) > 0 {
			s.Status(fixture.ControllerUser, bundle, func() { bundle.Summarize(deployments...) })
		}
		if n%12 == 0 || n == passes-1 {
			s.Now = story.Start.Add(time.Duration(n) * pass)
			s.Status(fixture.GitJobControllerUser, repo, func() { repo.Summarize(deployments...) })
		}
	}
	return s
}

func TestARolloutTo5000ClustersStoresNoMoreCopiesThanOneTo500(t *testing.T) {
	copies := map[int]map[string]float64{}
	for _, clusters := range []int{500, 5000} {
		stats, _ := changedChart(clusters).Replay(t, "", churn.Query{Limit: 10})
		require.Len(t, stats.Objects, 3)
		copies[clusters] = map[string]float64{}
		for _, o := range stats.Objects {
			copies[clusters][o.Kind] = math.Round(float64(o.WrittenBytes-o.Saved()) / float64(o.Size))
			t.Logf("%d clusters: %v copies of the %s of %d bytes, from %d writes", clusters, copies[clusters][o.Kind],
				o.Kind, o.Size, o.Writes)
		}
	}
	for kind, few := range copies[500] {
		assert.LessOrEqual(t, copies[5000][kind], few, kind)
		assert.LessOrEqual(t, few, 5.0, kind)
	}
}
