package wake

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/internal/fleet"
)

// large stands for Bundles whose budget takes minutes to refill. All else is as by default.
const large = "budget: {bytes: 100, bytesPerSecond: 1}"

func TestAStalledRolloutIsRightWithin15Seconds(t *testing.T) {
	for seed := range uint64(80) {
		inWorld(t, seed, 1+int(seed%2), large, func(t *testing.T, w *world) {
			w.byKind = true
			shop := w.add(fleet.GitRepo, "shop")
			web, db := w.addTo(shop, "shop-web"), w.addTo(shop, "shop-db")
			for range 5 + w.rng.IntN(100) {
				ready := w.rng.IntN(4) // So few values that the truth often returns to what is stored.
				w.change([]*object{web, db}[w.rng.IntN(2)],
					summary{ready: ready, message: fmt.Sprint("waiting for ", ready)})
				w.run(step)
			}
			require.Positive(t, w.deferred)
			w.run(15*time.Second - step)
			require.Empty(t, w.late(0), "seed %d", seed)
		})
	}
}

func TestAnObjectThatKeepsStoppingAndStartingKeepsToTheFormula(t *testing.T) {
	const length = time.Hour
	for _, stop := range []time.Duration{10 * time.Second, 40 * time.Second, 70 * time.Second, 115 * time.Second} {
		inWorld(t, 1, 1, large, func(t *testing.T, w *world) {
			o, holds := w.add(fleet.Bundle, "shop"), float64(length)/float64(w.currentConfig().Budget.Hold())
			for range length / (stop + 2*step) {
				w.count(o, o.truth.ready+1, o.truth.ready+2)
				w.run(stop)
			}
			refilled := length.Seconds() / (float64(w.stored) / float64(w.passed))
			require.LessOrEqual(t, float64(w.passed), refilled+6+holds*4/3, "stops of %s", stop)

			// Once it has been calm for long enough, its stalls are prompt again.
			w.run(30 * time.Minute)
			w.count(o, 1, 2, 3)
			w.run(10 * time.Second)
			require.True(t, o.right())
		})
	}
}

// keepCounting has a Bundle's count rise once in each pause.
func (w *world) keepCounting(o *object, pause, length time.Duration) {
	for range length / pause {
		w.count(o, o.truth.ready+1)
		w.run(pause - step)
	}
}

func TestAGitRepoDoesNotStallWhileItsBundleIsOnlyDeferred(t *testing.T) {
	inWorld(t, 1, 1, large, func(t *testing.T, w *world) {
		shop := w.add(fleet.GitRepo, "shop")
		web := w.addTo(shop, "shop-web")
		w.keepCounting(web, time.Second, 5*time.Second)
		w.change(web, summary{ready: 6, state: "NotReady"})
		w.run(step)
		passed := w.passed
		w.keepCounting(web, 8*time.Second, 80*time.Second)
		require.False(t, shop.right())
		require.Equal(t, [2]int{passed, 0}, [2]int{w.passed, w.wakes})

		// The real stall takes one wake, and one copy of each.
		w.run(7 * time.Second)
		require.Empty(t, w.late(0))
		w.run(5 * time.Minute)
		require.Equal(t, [2]int{passed + 2, 1}, [2]int{w.passed, w.wakes})

		// Once the clusters report again, a stall that has just been stored lets nothing more through.
		w.count(web, 50, 51)
		w.run(13 * time.Second)
		require.Empty(t, w.late(0))
		w.change(web, summary{ready: 52, state: "Modified"})
		w.run(ownerDelay + step)
		require.False(t, shop.right())
	})
}

func TestAGitRepoFollowsAStalledBundleWhileAnotherGoesOn(t *testing.T) {
	inWorld(t, 1, 1, large, func(t *testing.T, w *world) {
		shop := w.add(fleet.GitRepo, "shop")
		web, db := w.addTo(shop, "shop-web"), w.addTo(shop, "shop-db")
		w.keepCounting(db, time.Second, 5*time.Second)
		w.change(web, summary{message: "c001 is not ready"})
		w.keepCounting(db, time.Second, 5*time.Second)
		w.change(web, summary{message: "c007 is stuck"})
		w.keepCounting(db, time.Second, 15*time.Second)
		require.Equal(t, "c007 is stuck", shop.stored.message)
	})
}

func TestBundlesThatStallOneAfterAnotherLeaveTheirGitRepoPromptAtTheEnd(t *testing.T) {
	inWorld(t, 1, 1, large, func(t *testing.T, w *world) {
		shop := w.add(fleet.GitRepo, "shop")
		for i := range 8 {
			w.keepCounting(w.addTo(shop, fmt.Sprint("shop-", i)), time.Second, 5*time.Second)
		}
		w.run(14 * time.Second)
		require.Empty(t, w.late(0))
	})
}

func TestABundleDoesNotStallWhileClustersReportAndFleetIsTooBusyToSumThemUp(t *testing.T) {
	inWorld(t, 1, 1, large, func(t *testing.T, w *world) {
		web := w.add(fleet.Bundle, "shop-web")
		w.count(web, 1, 2)
		for range 10 {
			w.run(5 * time.Second)
			w.report(web)
		}
		require.Zero(t, w.wakes)
		w.run(10 * time.Second)
		require.True(t, web.right())
	})
}

func TestAGitRepoThatGrowsIsWokenOnlyWhenItsAnswerWillPass(t *testing.T) {
	inWorld(t, 1, 1, "budget: {bytes: 2000, bytesPerSecond: 20}", func(t *testing.T, w *world) {
		shop := w.add(fleet.GitRepo, "shop")
		web := w.addTo(shop, "shop-web")
		for w.deferred == 0 {
			w.count(shop, shop.truth.ready+1)
		}
		// The clusters go on reporting, so nothing stalls, and the status gets longer.
		for i := 0; w.wakes == 0; i++ {
			w.report(web)
			web.stored.message = strings.Repeat("x", 2*i)
			w.run(time.Second)
		}
		require.True(t, shop.right())
	})
}

func TestAStallCountsThoughAReportOvertakesTheAnswerToItsWake(t *testing.T) {
	inWorld(t, 1, 1, large, func(t *testing.T, w *world) {
		web := w.add(fleet.Bundle, "shop-web")
		w.count(web, 1, 2)
		for range 100 * time.Second / step {
			wakes := w.wakes
			w.run(step)
			if w.wakes > wakes {
				w.count(web, web.truth.ready+1)
				require.True(t, web.right())
				w.count(web, web.truth.ready+1)
			}
		}
		require.Equal(t, 4, w.wakes, "after 9, 9, 9 and 36 seconds")
	})
}

func TestAGitRepoIsPromptInThreeStallsThoughEachStoresItTwice(t *testing.T) {
	inWorld(t, 1, 1, large, func(t *testing.T, w *world) {
		shop := w.add(fleet.GitRepo, "shop")
		web, db := w.addTo(shop, "shop-web"), w.addTo(shop, "shop-db")
		w.count(web, 1)
		w.count(db, 1)
		w.run(ownerDelay + step)
		for i := range 3 {
			// The GitRepo is summed up for shop-db just before shop-web's message is stored.
			w.count(db, 2+i)
			w.run(ownerDelay)
			w.change(web, summary{ready: 2 + i, message: fmt.Sprint("stuck ", i)})
			w.run(15 * time.Second)
			require.Empty(t, w.late(0), "stall %d", i+1)
		}
	})
}

func TestAGitRepoDoesNotShareTheLongWaitOfOneBundle(t *testing.T) {
	inWorld(t, 1, 1, large, func(t *testing.T, w *world) {
		shop := w.add(fleet.GitRepo, "shop")
		web, db := w.addTo(shop, "shop-web"), w.addTo(shop, "shop-db")
		for range 4 {
			w.count(db, db.truth.ready+1)
			w.keepCounting(web, time.Second, 12*time.Second)
		}
		w.change(web, summary{ready: 100, state: "NotReady"})
		w.run(ownerDelay + step)
		w.count(db, 100)
		w.run(15*time.Second - step)
		require.Equal(t, []string{"shop-db"}, w.late(0))
	})
}
