package history

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/apimetrics"
	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/cmstore/cmstoretest"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/review"
)

// world is one ConfigMap and a clock.
type world struct {
	*cmstoretest.Server
	now time.Time
}

func (w *world) replica() *Recorder {
	return NewRecorder(Options{
		ConfigMaps: w, Allowance: budget.NewAllowance(budget.ForHistory, 1), Log: zap.NewNop(),
		State: func() State { return State(config.Enforce) }, Now: func() time.Time { return w.now },
	})
}

func (w *world) write(r *Recorder, bytes int64) {
	r.OnDecision(&admission.Decision{
		Time: w.now, Judged: true, Request: &review.Request{}, Mode: config.Enforce, StoredBytes: bytes,
		Object: fleet.Object{Kind: fleet.Bundle, GitRepo: "fleet-default/shop"},
	})
}

func (w *world) sum(views ...View) (stored int64, lost int) {
	all := Merge(w.now, views...)
	return all.Summarize(noon, w.now, func(Subject) bool { return true }).StoredBytes, len(all.KilledSince(noon))
}

func TestEachWriteCountsOnceThroughConflictsAndLostAnswers(t *testing.T) {
	ctx, w := t.Context(), &world{&cmstoretest.Server{}, noon}
	a, b := w.replica(), w.replica()
	expect := func(want int64, views ...View) {
		t.Helper()
		got, _ := w.sum(views...)
		require.Equal(t, want, got)
	}
	w.write(a, 1)
	w.write(b, 10)
	beforeSaving := a.View(ctx)
	w.BeforePatch = func() { b.save(ctx, false) }
	a.save(ctx, false)
	expect(11, beforeSaving, b.View(ctx))

	w.write(a, 100)
	w.LoseAnswer = true
	a.save(ctx, false)
	require.Equal(t, "timed out", a.View(ctx).SaveError)
	w.write(a, 1000)
	expect(1111, a.View(ctx), b.View(ctx), a.View(ctx))
	a.save(ctx, true)
	expect(1111, b.View(ctx))

	_, lost := w.sum(w.replica().View(ctx))
	require.Equal(t, 1, lost, "one ended in good order, and the other was not asked")
}

func TestSavesKeepToTheAllowanceAndAQuietGuardSavesSeldom(t *testing.T) {
	w := &world{&cmstoretest.Server{}, noon}
	r := w.replica()
	hour := func(repos int) {
		for range time.Hour / saveEvery {
			w.now = w.now.Add(saveEvery)
			for i := range repos {
				r.OnDecision(&admission.Decision{
					Time: w.now, Judged: true, Request: &review.Request{}, StoredBytes: w.now.Unix() * int64(i),
					Object: fleet.Object{GitRepo: strconv.Itoa(i)},
				})
			}
			r.SaveIfDue(t.Context(), false)
		}
	}
	hour(0)
	require.EqualValues(t, time.Hour/idleEvery, w.Patches)
	before := r.Allowance.Spent()
	hour(200)
	require.InDelta(t, 60*budget.ForHistory, r.Allowance.Spent()-before, MaxBytes)
}

func TestDamageIsSetAsideAndAHistoryWithNoTrailerIsSalvaged(t *testing.T) {
	for cut, want := range map[int]int64{4: 15, 40: 5} {
		w := &world{&cmstoretest.Server{}, noon}
		first, second := w.replica(), w.replica()
		w.write(first, 10)
		first.save(t.Context(), true)
		whole := w.Stored.BinaryData[dataKey]
		w.Stored.BinaryData[dataKey] = whole[:len(whole)-cut]

		w.write(second, 5)
		second.save(t.Context(), true)
		view := w.replica().View(t.Context())
		stored, _ := w.sum(view)
		require.Equal(t, want, stored)
		require.Equal(t, want == 15, view.Stored.LostUntil.IsZero())
		require.Equal(t, whole[:len(whole)-cut], w.Stored.BinaryData[view.SetAside])
	}
}

func TestAPauseIsNoMode(t *testing.T) {
	w := &world{&cmstoretest.Server{}, noon}
	r := w.replica()
	r.State = func() State { return Paused }
	r.OnDecision(&admission.Decision{Time: noon, Judged: true, Request: &review.Request{}, Mode: config.Observe})
	require.Equal(t, PausedMode, r.View(t.Context()).Unsaved[0].Steps[0].Mode)

	earlierRelease := History{
		Steps: []Step{{between(time.Second, time.Minute), config.Observe, []Row{row("shop", 1, 0)}}},
		Runs:  []Run{{between(0, time.Hour), Paused}},
	}
	require.Equal(t, PausedMode, earlierRelease.Summarize(noon, noon.Add(day), everything).Modes[0].Mode)
}

func TestALaterFormatIsLeftAlone(t *testing.T) {
	later := Stored{Format: "bundleguard-history/v2"}.Encode()
	w := &world{cmstoretest.Holding(dataKey, later), noon}
	r := w.replica()
	r.save(t.Context(), false)
	require.Zero(t, w.Patches)
	require.Contains(t, r.View(t.Context()).SaveError, "bundleguard-history/v2")
}

func TestGrowthRunsFromTheLastQuietReadingToTheLastThatGrew(t *testing.T) {
	const mi = 1 << 20
	var (
		finder growthFinder
		found  History
		told   int
	)
	// It creeps, floods, rests, is defragmented, and at the end another API server answers for a larger member.
	sizes := []int64{100, 101, 102, 130, 160, 300, 301, 301, 301, 301, 301, 301, 50, 51, 400, 400}
	for i, size := range sizes {
		reading := Reading{Reading: apimetrics.Reading{
			StorageBytes: size * mi, Started: float64(i / 14), At: noon.Add(time.Duration(i) * time.Minute),
		}}
		growth, began := finder.add(reading, config.AssumedQuota)
		if growth != nil {
			found.Growth = append(found.Growth, *growth)
		}
		if began {
			told++
		}
	}
	require.Equal(t, 1, told)
	want := Growth{Span: between(2*time.Minute, 5*time.Minute), FromBytes: 102 * mi, ToBytes: 300 * mi}
	require.Equal(t, []Growth{want}, Sum(noon, found).Growth)
}
