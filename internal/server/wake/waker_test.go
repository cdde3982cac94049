package wake

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/internal/admission/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

const (
	maxDelay = 20 * time.Second
	// spent has room for one write of an object, and never refills.
	spent = "budget: {bytes: 100, bytesPerSecond: 1, maxDelay: 20s, flaps: 1}\n"
)

func TestTheStoredStatusAlwaysEndsAsTheTruth(t *testing.T) {
	configs := []string{
		spent,
		"budget: {bytes: 600, bytesPerSecond: 40, maxDelay: 20s}",
		"budget: {maxDelay: 20s}\ntotalBudget: {bytes: 1000, bytesPerSecond: 50}",
	}
	var deferred, refused, wakes int
	for seed := range uint64(300) {
		w := newWorld(t, seed, 1+int(seed%3), configs[seed/3%3])
		for i, kind := range []string{fleet.Bundle, fleet.Bundle, fleet.GitRepo, fleet.HelmOp} {
			w.add(kind, fmt.Sprint("app-", i))
		}
		// In half of the runs nothing goes wrong, and then the promise runs from each object's own last write.
		faults := seed%2 == 1
		changed := map[*object]time.Time{}
		for range 20 + w.rng.IntN(200) {
			o, i := w.objects[w.rng.IntN(len(w.objects))], w.rng.IntN(len(w.replicas))
			switch n := w.rng.IntN(100); {
			case n < 10:
				w.change(o, o.stored) // The truth returns to what is stored, and Fleet sends nothing.
			case n < 30:
				w.change(o, summary{o.truth.ready, []string{"", "Modified"}[w.rng.IntN(2)]})
			case n < 85 || !faults:
				w.change(o, summary{w.rng.IntN(100), o.truth.state})
			case w.replicas[i] == nil:
				w.start(i)
			case n < 89:
				w.replicas[i] = nil
			case n < 92:
				w.shutDown(i)
			case n < 94:
				w.paused = !w.paused
			default:
				w.lose = []float64{0, 0.5, 1}[w.rng.IntN(3)]
			}
			changed[o] = w.now
			w.run(stepEvery << w.rng.IntN(5))
			for o, at := range changed {
				require.True(t, faults || o.stored == o.truth || w.now.Sub(at) <= maxDelay, "seed %d: %s is late", seed, o)
			}
		}

		w.lose = 0
		for i, r := range w.replicas {
			if r == nil {
				w.start(i)
			}
		}
		w.run(maxDelay)
		for _, o := range w.objects {
			require.Equal(t, o.truth, o.stored, "seed %d: %s", seed, o)
		}
		deferred, refused, wakes = deferred+w.deferred, refused+w.refused, wakes+w.wakes

		w.run(3 * time.Minute)
		require.Empty(t, w.record, "seed %d: the record is not tidied", seed)
	}
	require.Greater(t, min(deferred, wakes), 2000, "too little was held for this to prove much")
	require.Greater(t, refused, 50, "the fallback was hardly tried")
}

// behind returns a world in which one write of a Bundle has just been deferred.
func behind(t *testing.T) (*world, *object) {
	w := newWorld(t, 1, 1, spent)
	o := w.add(fleet.Bundle, "shop")
	for ready := range 3 {
		w.change(o, summary{ready: ready})
		w.run(stepEvery)
	}
	require.NotEqual(t, o.truth, o.stored)
	return w, o
}

func TestAPauseANewConfigAndAShutdownWakeEverything(t *testing.T) {
	for name, event := range map[string]func(*world){
		"pause":    func(w *world) { w.paused = true },
		"shutdown": func(w *world) { w.shutDown(0) },
		"observe":  func(w *world) { w.config, _ = config.Parse([]byte(spent+"mode: observe"), nil) },
	} {
		w, o := behind(t)
		event(w)
		w.run(2 * stepEvery)
		require.Equal(t, o.truth, o.stored, name)
	}
}

func TestAShutdownLeavesInTheRecordOnlyWhatItCouldNotWake(t *testing.T) {
	for lose, left := range []int{0, 1} {
		w, _ := behind(t)
		w.lose = float64(lose)
		w.shutDown(0)
		require.Len(t, w.record, left)
	}
}

func TestANameIsRecordedBeforeAWriteIsHeld(t *testing.T) {
	w := newWorld(t, 1, 1, spent)
	w.change(w.add(fleet.Bundle, "shop"), summary{ready: 1})
	w.run(stepEvery)
	require.Zero(t, w.deferred)
	require.Equal(t, map[string]string{"1": "Bundle ns/shop cluster-0/shop\n"}, w.record)
}

func TestAReplicaTakesOverFromOneThatIsNeverRestarted(t *testing.T) {
	w, o := behind(t)
	record := w.Record()
	clear(w.record)
	w.start(0)
	w.record = record
	w.run(maxDelay)
	require.Equal(t, o.truth, o.stored)
}

func TestObserveModeWakesAndRecordsNothing(t *testing.T) {
	w := newWorld(t, 1, 1, spent+"mode: observe")
	o := w.add(fleet.Bundle, "shop")
	for ready := range 50 {
		w.change(o, summary{ready: ready})
		w.run(time.Second)
	}
	w.run(time.Minute)
	require.Zero(t, w.wakes+w.records)
}

func TestFailingWakesAreReportedAndEndDeferring(t *testing.T) {
	w, o := behind(t)
	w.lose = 1
	w.run(maxDelay)
	status := w.replicas[0].waker.Status()
	require.Equal(t, KindStatus{Kind: "Bundle", Behind: 1, Failing: 1, Since: status.Oldest[0].Since, Problem: "waking Bundle ns/shop: lost"}, status.Kinds[0])

	deferred := w.deferred
	w.change(o, summary{ready: 9})
	w.run(maxDelay)
	require.Equal(t, o.truth, o.stored)
	require.Equal(t, deferred, w.deferred)
	require.Positive(t, w.refused)
}

func TestWithNoRightNothingIsDeferredUntilItIsGranted(t *testing.T) {
	w := newWorld(t, 1, 1, spent)
	w.forbidden = true
	w.start(0)
	o := w.add(fleet.GitRepo, "apps")
	burst := func() {
		for range 5 {
			w.change(o, summary{ready: o.truth.ready + 1})
			w.run(stepEvery)
		}
	}
	burst()
	require.Equal(t, [2]int{0, 5}, [2]int{w.deferred, w.passed})
	w.forbidden = false
	w.run(recheckEvery)
	burst()
	require.Positive(t, w.deferred)
}

func TestADeletedBundleIsForgotten(t *testing.T) {
	w, o := behind(t)
	o.gone = true
	w.run(maxDelay)
	status := w.replicas[0].waker.Status()
	require.Empty(t, status.Oldest)
	require.Zero(t, status.Failures)
}

func TestOwnWritesStayUnder100KBAMinuteWhenLittleIsSaved(t *testing.T) {
	// Each burst defers a single write, which saves nothing, and the budget would allow a wake two seconds later.
	w := newWorld(t, 1, 1, "budget: {bytes: 100, bytesPerSecond: 100}")
	for i := range 10 {
		w.add(fleet.GitRepo, fmt.Sprint("repo-", i))
	}
	const minutes = 10
	for range minutes * 6 {
		for range 2 {
			for _, o := range w.objects {
				w.change(o, summary{ready: o.truth.ready + 1})
			}
			w.run(stepEvery)
		}
		w.run(10*time.Second - 2*stepEvery)
	}
	status := w.replicas[0].waker.Status()
	require.Greater(t, w.deferred, 500)
	require.Less(t, status.WakeBytes+status.RecordBytes, int64(minutes*100_000))
}
