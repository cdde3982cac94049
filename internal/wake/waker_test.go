package wake

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/internal/fleet"
)

const (
	maxDelay = 20 * time.Second
	// spent has room for one write of an object, and never refills.
	spent = "budget: {bytes: 100, bytesPerSecond: 1, maxDelay: 20s, flaps: 1}\n"
	// slow is how long a busy API server takes to answer a wake.
	slow = 1500 * time.Millisecond
)

func TestTheStoredStatusAlwaysEndsAsTheTruth(t *testing.T) {
	configs := []string{
		spent,
		"budget: {bytes: 900, bytesPerSecond: 60, maxDelay: 20s}",
		"budget: {maxDelay: 20s}\ntotalBudget: {bytes: 1500, bytesPerSecond: 80}",
	}
	var deferred, refused, wakes int
	for seed := range uint64(300) {
		inWorld(t, seed, 1+int(seed%3), configs[seed/3%3], func(t *testing.T, w *world) {
			// In half of the runs nothing goes wrong, and then the promise runs from each object's own last change.
			w.lag = []time.Duration{0, slow}[seed/2%2]
			wander(t, w, seed, configs[seed/3%3], seed%2 == 1)

			w.lose = 0
			for i, r := range w.replicas {
				if r == nil {
					w.start(i)
				}
			}
			w.run(maxDelay)
			require.Empty(t, w.late(0), "seed %d", seed)
			deferred, refused, wakes = deferred+w.deferred, refused+w.refused, wakes+w.wakes

			w.run(2 * time.Minute)
			require.Empty(t, w.record, "seed %d: the record is not tidied", seed)
		})
	}
	require.Greater(t, min(deferred, wakes), 2000, "too little was held for this to prove much")
	require.Greater(t, refused, 50, "the fallback was hardly tried")
}

// wander has random things happen to some Bundles and their owners, and to two objects that stand alone.
func wander(t *testing.T, w *world, seed uint64, config string, faults bool) {
	shop, chart := w.add(fleet.GitRepo, "shop"), w.add(fleet.HelmOp, "chart")
	changing := []*object{
		w.addTo(shop, "shop-web"),
		w.addTo(shop, "shop-db"),
		w.addTo(chart, "chart-0"),
		w.add(fleet.Bundle, "app"),
		w.add(fleet.GitRepo, "apps"),
	}
	for range 20 + w.rng.IntN(150) {
		o, i := changing[w.rng.IntN(len(changing))], w.rng.IntN(len(w.replicas))
		next := o.truth
		switch n := w.rng.IntN(100); {
		case n < 15:
			w.change(o, o.stored) // The truth returns to what is stored, and Fleet sends nothing.
		case n < 25:
			next.state = []string{"", "Modified"}[w.rng.IntN(2)]
			w.change(o, next)
		case n < 35 && len(w.replicas) == 1:
			// Only the replica that let a message through knows that its copy is due.
			next.message = fmt.Sprint("waiting for ", w.rng.IntN(100))
			w.change(o, next)
		case n < 85 || !faults:
			next.ready = w.rng.IntN(100)
			w.change(o, next)
		case w.replicas[i] == nil:
			w.start(i)
		case n < 89:
			w.kill(i)
		case n < 91:
			w.shutDown(i)
		case n < 93:
			w.togglePause()
		case n < 95:
			w.configure(config)
		default:
			w.lose = []float64{0, 0.5, 1}[w.rng.IntN(3)]
		}
		for range 1 << w.rng.IntN(6) {
			w.run(step)
			if !faults {
				require.Empty(t, w.late(maxDelay), "seed %d", seed)
			}
		}
	}
}

// count has a Bundle's count take each of the values in turn.
func (w *world) count(o *object, values ...int) {
	for _, ready := range values {
		w.change(o, summary{ready: ready})
		w.run(step)
	}
}

// whileBehind runs a test in a world in which one write of a Bundle has just been deferred.
func whileBehind(t *testing.T, test func(*testing.T, *world, *object)) {
	inWorld(t, 1, 1, spent, func(t *testing.T, w *world) {
		o := w.add(fleet.Bundle, "shop")
		w.count(o, 1, 2)
		require.False(t, o.right())
		test(t, w, o)
	})
}

func TestAPauseANewConfigAndAShutdownWakeEverything(t *testing.T) {
	for name, event := range map[string]func(*world){
		"pause":    (*world).togglePause,
		"shutdown": func(w *world) { w.shutDown(0) },
		"observe":  func(w *world) { w.configure(spent + "mode: observe") },
	} {
		whileBehind(t, func(t *testing.T, w *world, o *object) {
			event(w)
			w.run(3 * step)
			require.True(t, o.right(), name)
		})
	}
}

func TestAWriteDeferredWhileAWakeIsOnItsWayIsWokenToo(t *testing.T) {
	whileBehind(t, func(t *testing.T, w *world, o *object) {
		w.lag = slow
		for !o.right() {
			w.run(step)
		}
		w.count(o, 50)
		require.Equal(t, [2]int{2, 0}, [2]int{o.stored.ready, int(w.status().Wakes)},
			"the wake has not been answered yet")
		w.run(maxDelay - step)
		require.Equal(t, 50, o.stored.ready)
	})
}

func TestAnOwnerEndsRightWhenItsBundlesWakeChangesNothing(t *testing.T) {
	for name, event := range map[string]func(*world){
		"nothing":  func(*world) {},
		"crash":    func(w *world) { w.start(0) },
		"shutdown": func(w *world) { w.shutDown(0) },
	} {
		for _, kind := range []string{fleet.GitRepo, fleet.HelmOp} {
			inWorld(t, 1, 1, spent, func(t *testing.T, w *world) {
				owner := w.add(kind, "shop")
				o := w.addTo(owner, "shop-web")
				w.count(o, 97, 98)
				w.run(ownerDelay)
				w.count(o, 97)
				require.Equal(t, [2]int{97, 98}, [2]int{o.stored.ready, owner.stored.ready})
				event(w)
				w.run(maxDelay - step)
				require.Equal(t, 97, owner.stored.ready, "a %s after %s", kind, name)
			})
		}
	}
}

func TestAnOwnerIsNotWokenWhenItsBundleIsStored(t *testing.T) {
	inWorld(t, 1, 1, spent, func(t *testing.T, w *world) {
		owner := w.add(fleet.GitRepo, "shop")
		w.count(w.addTo(owner, "shop-web"), 97, 98)
		w.run(3 * maxDelay)
		require.Equal(t, [2]int{98, 1}, [2]int{owner.stored.ready, w.wakes})
	})
}

func TestAGitReposCopyOfALateMessageIsNotHeldASecondTime(t *testing.T) {
	inWorld(t, 1, 1, spent, func(t *testing.T, w *world) {
		shop := w.add(fleet.GitRepo, "shop")
		web, db := w.addTo(shop, "shop-web"), w.addTo(shop, "shop-db")
		w.change(web, summary{message: "first"})
		w.run(ownerDelay + step)
		w.change(web, summary{message: "last"})
		w.run(maxDelay / 2)
		// A new state is stored at once, and starts the GitRepo's hold afresh.
		w.count(db, 1)
		w.move(shop, summary{ready: 1, state: "Modified"})
		w.run(maxDelay/2 - step)
		require.Equal(t, "last", shop.stored.message)
	})
}

func TestAShutdownLeavesInTheRecordOnlyWhatItCouldNotWake(t *testing.T) {
	for lose, left := range []int{0, 1} {
		whileBehind(t, func(t *testing.T, w *world, _ *object) {
			w.lose = float64(lose)
			w.shutDown(0)
			require.Len(t, w.record, left)
		})
	}
}

func TestANameIsRecordedBeforeAWriteIsHeld(t *testing.T) {
	inWorld(t, 1, 1, spent, func(t *testing.T, w *world) {
		w.count(w.add(fleet.Bundle, "shop"), 1)
		require.Zero(t, w.deferred)
		require.Equal(t, map[string]string{"1": "Bundle ns/shop cluster-0/shop\n"}, w.record)
	})
}

func TestAReplicaTakesOverFromOneThatIsNeverRestarted(t *testing.T) {
	whileBehind(t, func(t *testing.T, w *world, o *object) {
		record := w.record
		w.record = map[string]string{}
		w.start(0)
		w.record = record
		w.run(maxDelay)
		require.True(t, o.right())
	})
}

func TestWhatCannotBeReadInTheRecordIsLeftOutAndHarmsNothing(t *testing.T) {
	whileBehind(t, func(t *testing.T, w *world, o *object) {
		w.kill(0)
		w.record = map[string]string{
			"edited": "\ufeffBundle ns/shop cluster-0/sh%op cluster-0/shop\r\n\r\nBundle ns/other no-slash\nGitRepo " +
				"shop\nHelmOp ns/a/b\nSecret ns/x\nBundle\n",
			"cut":   pack(manyLines(2000), 2)[:20],
			"noise": strings.Repeat("\x00\xff", 100_000),
		}
		w.start(0)
		w.run(maxDelay)
		require.True(t, o.right())
		require.Zero(t, w.status().Failures)
		require.Empty(t, w.record)
		require.Equal(t, 3, w.logged.FilterMessageSnippet("cannot be read").Len())
	})
}

func TestObserveModeWakesAndRecordsNothing(t *testing.T) {
	inWorld(t, 1, 1, spent+"mode: observe", func(t *testing.T, w *world) {
		o := w.addTo(w.add(fleet.GitRepo, "shop"), "shop-web")
		for ready := range 50 {
			w.change(o, summary{ready: ready})
			w.run(time.Second)
		}
		w.run(time.Minute)
		require.Zero(t, w.wakes+w.records)
	})
}

func TestAFailingWakeIsReportedAndEndsTheDeferringOfThatObjectAlone(t *testing.T) {
	whileBehind(t, func(t *testing.T, w *world, o *object) {
		o.broken = o.clusters
		w.run(maxDelay)
		status := w.status()
		require.Equal(
			t,
			KindStatus{
				Kind:    "Bundle",
				Behind:  1,
				Failing: 1,
				Since:   status.Oldest[0].Since,
				Failure: "waking Bundle ns/shop: lost",
			},
			status.Kinds[0],
		)

		w.count(w.add(fleet.Bundle, "healthy"), 1, 2)
		require.Equal(t, [2]int{2, 0}, [2]int{w.deferred, w.refused})
		w.count(o, 9, 10)
		w.run(maxDelay)
		require.Empty(t, w.late(0))
		require.Equal(t, 2, w.deferred)
		require.Positive(t, w.refused)
	})
}

func TestABundleIsWokenThroughAnotherDeploymentWhenOneFails(t *testing.T) {
	whileBehind(t, func(t *testing.T, w *world, o *object) {
		o.clusters, o.broken = []string{"cluster-0", "cluster-1"}, []string{"cluster-1"}
		w.report(o)
		w.run(maxDelay)
		require.True(t, o.right())
		require.Equal(t, int64(1), w.status().Failures)
	})
}

func TestALostRightEndsDeferringUntilItIsGrantedAgain(t *testing.T) {
	whileBehind(t, func(t *testing.T, w *world, _ *object) {
		w.forbidden = true
		w.run(maxDelay)
		require.Equal(t, "forbidden", w.status().Kinds[1].Problem)
		o := w.add(fleet.GitRepo, "apps")
		w.count(o, 1, 2, 3)
		require.True(t, o.right())

		w.forbidden = false
		w.run(recheckEvery + time.Second)
		w.count(o, 4, 5, 6)
		require.False(t, o.right())
	})
}

func TestADeletedBundleIsForgotten(t *testing.T) {
	whileBehind(t, func(t *testing.T, w *world, o *object) {
		o.clusters = nil
		w.run(maxDelay)
		require.Empty(t, w.status().Oldest)
		require.Zero(t, w.status().Failures)
	})
}

func TestABundleThatIsBehindKeepsItsDeploymentsWhileOthersCrowdTheTable(t *testing.T) {
	whileBehind(t, func(t *testing.T, w *world, o *object) {
		for i := range maxInfos {
			w.report(w.add(fleet.Bundle, fmt.Sprint("other-", i)))
		}
		w.run(maxDelay)
		require.True(t, o.right())
	})
}

func TestOwnWritesStayUnder100KBAMinuteWhenLittleIsSaved(t *testing.T) {
	// Each burst defers a single write, which saves nothing, and the budget would allow a wake two seconds later.
	inWorld(t, 1, 1, "budget: {bytes: 100, bytesPerSecond: 200}", func(t *testing.T, w *world) {
		for i := range 10 {
			w.add(fleet.GitRepo, fmt.Sprint("repo-", i))
		}
		const minutes = 10
		for range minutes * 6 {
			for range 2 {
				for _, o := range w.objects {
					w.change(o, summary{ready: o.truth.ready + 1})
				}
				w.run(step)
			}
			w.run(10*time.Second - 2*step)
		}
		require.Greater(t, w.deferred, 500)
		require.Less(t, w.status().WakeBytes+w.status().CheckpointBytes, int64(minutes*100_000))
	})
}

func TestNothingNewIsDeferredWhileTheRecordCannotBeWritten(t *testing.T) {
	inWorld(t, 1, 1, large, func(t *testing.T, w *world) {
		w.record["full"] = strings.Repeat("\n", 1<<20)
		o := w.add(fleet.GitRepo, "shop")
		w.count(o, 1, 2, 3)
		require.True(t, o.right())
		require.Zero(t, w.deferred)
	})
}
