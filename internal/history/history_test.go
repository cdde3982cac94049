package history

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/cmstore/cmstoretest"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/review"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

const enforcing, observing = State(config.Enforce), State(config.Observe)

func everything(Subject) bool { return true }

func between(from, to time.Duration) Span { return Span{noon.Add(from), noon.Add(to)} }

func row(repo string, stored, avoided int64) Row {
	return Row{
		Subject{"fleet-default", "fleet-default/" + repo, "Bundle"},
		churn.Totals{Writes: 1, StoredBytes: stored, AvoidedBytes: avoided, WrittenBytes: stored + avoided},
	}
}

func pack(t *testing.T, text []byte) []byte {
	t.Helper()
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err := packer.Write(text)
	require.NoError(t, err)
	require.NoError(t, packer.Close())
	return packed.Bytes()
}

func TestAMonthOfManyReposStaysBoundedAndLosesNoByte(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var (
		stored       Stored
		batch        History
		want, ofShop int64
		now          = noon
	)
	for i := range 40 * 48 {
		now = now.Add(30 * time.Minute)
		step := Step{Span: At(now), Mode: config.Enforce, Rows: []Row{row("shop", 50e6, 0)}}
		for range 30 {
			step.Rows = append(step.Rows,
				row(fmt.Sprintf("%x", rng.Uint64()%2000*0x9e3779b97f4a7c15), rng.Int64N(1e6), rng.Int64N(1e6)))
		}
		// The first days will have gone, and the question below starts at a midnight after them.
		if !now.Before(noon.Add(12*day + 12*time.Hour)) {
			ofShop += 50e6
			for _, r := range step.Rows {
				want += r.StoredBytes
			}
		}
		batch.Steps, batch.Sizes = append(batch.Steps, step),
			append(batch.Sizes, Size{Span: At(now), Bytes: rng.Int64N(1e9)})
		if i%240 == 239 {
			packed := stored.With(now, Batch{Process: "a", Number: int64(i), History: batch}, false).Encode()
			require.LessOrEqual(t, len(packed), MaxBytes)
			var err error
			stored, err = Decode(packed)
			require.NoError(t, err)
			batch = History{}
		}
	}
	require.WithinDuration(t, now.Add(-Reach), stored.Steps[0].Since, day)
	s := stored.Summarize(noon.Add(12*day+12*time.Hour), now, everything)
	require.Equal(t, want, s.StoredBytes)
	require.Positive(t, s.FoldedBytes, "the small rows were folded")
	require.Equal(t, ofShop, byGitRepo(s)["fleet-default/shop"], "the large one keeps its name")
	require.Len(t, stored.Summarize(now.Add(-day), now, everything).Timeline.Points, 49,
		"the last day is kept by the half hour")
}

func byGitRepo(s *Summary) map[string]int64 {
	sums := map[string]int64{}
	for _, r := range s.Rows {
		sums[r.GitRepo] += r.WrittenBytes
	}
	return sums
}

func TestAHundredReposKeepTheirMonthAndAnyShortfallIsBounded(t *testing.T) {
	rng, now := rand.New(rand.NewPCG(3, 4)), noon
	var (
		stored       Stored
		batch, truth History
	)
	for i := range 29 * 12 {
		now = now.Add(2 * time.Hour)
		step := Step{Span: At(now), Mode: config.Enforce}
		for repo := range 100 {
			for _, kind := range []string{"Bundle", "BundleDeployment", "GitRepo"} {
				r := row(fmt.Sprint("shop-", repo), rng.Int64N(1e7), rng.Int64N(1e7))
				r.Kind, r.Writes, r.Deferred = kind, 1+rng.Int64N(200), rng.Int64N(50)
				step.Rows = append(step.Rows, r)
			}
		}
		batch.Steps, truth.Steps = append(batch.Steps, step), append(truth.Steps, step)
		if i%58 == 57 {
			packed := stored.With(now, Batch{Process: "a", Number: int64(i), History: batch}, false).Encode()
			require.LessOrEqual(t, len(packed), MaxBytes)
			var err error
			stored, err = Decode(packed)
			require.NoError(t, err)
			batch = History{}
		}
	}
	for _, age := range []time.Duration{Reach, 13 * day, 7 * day, day, time.Hour} {
		s := stored.Summarize(now.Add(-age), now, everything)
		got, exact := byGitRepo(s), truth.Summarize(s.Since, now, everything)
		require.Equal(t, exact.Totals, s.Totals)
		for repo, want := range byGitRepo(exact) {
			mayLack := s.MayLack(func(of Subject) bool { return of.GitRepo == repo })
			require.LessOrEqual(t, got[repo], want)
			require.GreaterOrEqual(t, got[repo]+mayLack, want)
			if age == Reach {
				require.Zero(t, mayLack)
			}
		}
	}
}

func TestTheLargestWriterKeepsItsNameAmongManyRefusedOrTiny(t *testing.T) {
	for repos, action := range map[int]admission.Action{300: admission.Reject, 4200: admission.Pass} {
		r := (&world{&cmstoretest.Server{}, noon}).replica()
		write := func(repo string, bytes int64, action admission.Action) {
			r.OnDecision(&admission.Decision{
				Time: noon, Judged: true, Request: &review.Request{}, StoredBytes: bytes,
				Outcome: admission.Outcome{Action: action}, Object: fleet.Object{Kind: fleet.Bundle, GitRepo: repo},
			})
		}
		for i := range repos {
			write(fmt.Sprint("small-", i), 100, action)
		}
		write("large", 1e6, admission.Pass)
		r.save(t.Context(), true)
		require.EqualValues(t, 1e6, byGitRepo(r.View(t.Context()).Stored.Summarize(noon, noon, everything))["large"])
	}
}

func TestAPeriodStartsNoEarlierThanWhatIsKept(t *testing.T) {
	now := noon.Add(60 * day)
	h := Sum(now, History{Runs: []Run{{between(0, 60*day), enforcing}}})
	require.Equal(t, Reach, h.Summarize(now.Add(-45*day), now, everything).Length())
}

func TestModesStayApartWithinOneSlot(t *testing.T) {
	h := Sum(noon.Add(time.Minute), History{
		Steps: []Step{
			{between(0, 10*time.Second), config.Observe, []Row{row("shop", 100, 0)}},
			{between(30*time.Second, 40*time.Second), config.Enforce, []Row{row("shop", 30, 70)}},
		},
		Runs: []Run{{between(0, 20*time.Second), observing}, {between(20*time.Second, time.Minute), enforcing}},
	})
	all := h.Summarize(noon.Add(-day), noon.Add(time.Minute), everything)
	require.Equal(t, between(0, time.Minute), all.Span)
	require.Len(t, all.Modes, 2)
	late := h.Summarize(noon.Add(20*time.Second), noon.Add(time.Minute), everything)
	require.Equal(t, []ModeTotals{all.Modes[1]}, late.Modes)
	require.Equal(t, []Run{{between(20*time.Second, time.Minute), enforcing}}, late.Periods)
	require.Equal(t, between(30*time.Second, time.Minute),
		h.Summarize(noon.Add(35*time.Second), noon.Add(time.Minute), everything).Span,
		"the period takes in the whole of a step that is counted")
}

func TestTimeWithNoReplicaIsAbsent(t *testing.T) {
	now := noon.Add(5 * time.Hour)
	h := Sum(now,
		History{Runs: []Run{{between(0, time.Hour), enforcing}, {between(3*time.Hour, 4*time.Hour), Paused}}},
		History{Runs: []Run{{between(30*time.Minute, 2*time.Hour), enforcing}}})
	require.Equal(t, []Run{
		{between(0, 2*time.Hour), enforcing}, {between(2*time.Hour, 3*time.Hour), Absent},
		{between(3*time.Hour, 4*time.Hour), Paused}, {between(4*time.Hour, 5*time.Hour), Absent},
	}, h.Summarize(noon.Add(-day), now, everything).Periods)
	require.Equal(t, Run{between(150*time.Minute, 3*time.Hour), Absent},
		h.Summarize(noon.Add(150*time.Minute), now, everything).Periods[0])
}

func TestACrashLoopDoesNotDisplaceTheLongRuns(t *testing.T) {
	h := History{Runs: []Run{{between(-day, 0), enforcing}}}
	for i := range time.Duration(1000) {
		h.Runs = append(h.Runs, Run{between((i+1)*time.Minute, (i+1)*time.Minute+time.Second), enforcing})
	}
	joined := Sum(noon.Add(day), h).Runs
	require.Len(t, joined, maxRuns)
	require.Equal(t, h.Runs[0], joined[0])
}

func TestReplicasAccountsOfOneGrowthDoNotAddUp(t *testing.T) {
	early := Growth{
		Span:      between(0, time.Minute),
		FromBytes: 10,
		ToBytes:   50,
		Busiest:   []Resource{{Name: "configmaps", Writes: 100, Bytes: 40}},
	}
	late := Growth{
		Span:      between(0, 2*time.Minute),
		FromBytes: 10,
		ToBytes:   90,
		Busiest:   []Resource{{Name: "configmaps", Writes: 200, Bytes: 80}},
	}
	require.Equal(t, []Growth{late},
		Sum(noon, History{Growth: []Growth{early, late}}, History{Growth: []Growth{late}}).Growth)
}

func TestGrowthIsFleetsIfTheGuardSawItOrFleetsResourceLeads(t *testing.T) {
	other, fleets := []Resource{{Name: "jobs.batch", Writes: 9, MoreObjects: 8}},
		[]Resource{{Name: "contents.fleet.cattle.io"}}
	require.Equal(t, "The cause is not Fleet. Busiest: jobs.batch (9 writes, 8 more objects). "+
		"`bundleguard top --sample 60s --resource jobs.batch` finds a writer that is still at it",
		Growth{ToBytes: 100, SeenBytes: 5, Busiest: other}.Cause())
	require.Contains(t, Growth{ToBytes: 100, SeenBytes: 80, Busiest: other}.Cause(), "`bundleguard top` says")
	require.Contains(t, Growth{ToBytes: 100, Busiest: fleets}.Cause(), "`bundleguard top` says")
}

// The file stands for what users have stored, so it never changes.
func TestTheFirstFormatOpensWhole(t *testing.T) {
	text, err := os.ReadFile("testdata/v1.json")
	require.NoError(t, err)
	stored, err := Decode(pack(t, text))
	require.NoError(t, err)
	require.Equal(t, Stored{
		Format,
		7,
		[]Saver{{Process: "k2x9w4bd", Batches: 3, At: noon.Add(time.Hour), Ended: true}},
		History{
			Steps: []Step{
				{
					between(0, time.Minute),
					config.Enforce,
					[]Row{{Subject{"fleet-default", "fleet-default/shop", "Bundle"}, churn.Totals{
						Writes: 90, StoredBytes: 8000, AvoidedBytes: 7000, WrittenBytes: 15000, AvoidableBytes: 600,
						RelabelBytes: 500, Absorbed: 4, Deferred: 3, Rejected: 2, Costless: 1,
					}}},
				},
			},
			Runs:   []Run{{between(0, time.Hour), enforcing}},
			Sizes:  []Size{{between(0, time.Minute), 900, 1000, false}},
			Growth: []Growth{{between(0, time.Minute), 100, 900, 50, []Resource{{"configmaps", 365, 700, 2}}}},
		},
	}, stored)
	again, err := Decode(stored.Encode())
	require.NoError(t, err)
	require.Equal(t, stored, again)
}

func TestOnlyALaterFormatIsToldFromDamage(t *testing.T) {
	_, err := Decode(pack(t, []byte(`{"steps": 5, "format": "bundleguard-history/v2"}`)))
	require.ErrorIs(t, err, ErrLaterFormat)
	huge := pack(t, bytes.Repeat([]byte(" "), 50<<20))
	for _, damaged := range [][]byte{[]byte("text"), pack(t, []byte(`{"format":`)), huge} {
		_, err := Decode(damaged)
		require.Error(t, err)
		require.NotErrorIs(t, err, ErrLaterFormat)
	}
}
