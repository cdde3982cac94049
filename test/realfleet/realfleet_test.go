//go:build realfleet && linux

package realfleet

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fleetsim"
)

// figures are what one run measured.
type figures struct {
	// sampleLoop is whether this Fleet has the loop. The next two cover a minute of drift, after its first half minute.
	sampleLoop          bool
	driftBytesPerMinute int64
	driftRewrites       int
	// driftErrors covers all of it.
	driftErrors []string
}

func TestFleetEndsInTheSameStateAsWithNoGuard(t *testing.T) {
	var plain, guarded figures
	states := map[string][]string{}
	tell := func(t *testing.T, w *world, afterEach func(t *testing.T, scenario string)) figures {
		w.startAgent(t)
		w.joinAgent(t)
		// The controller of v0.10 can overwrite a report with an older one. Like its own agents, V011's notice and
		// report again.
		w.addScripted(t,
			fleetsim.Options{Namespace: bigWorkspace, Clusters: 100, Release: fleetsim.V011, Pace: briskPace()}, "wide")
		for _, s := range story() {
			// Each scenario starts from the one before.
			if !t.Run(s.name, func(t *testing.T) { s.play(t, w); afterEach(t, s.name) }) {
				t.FailNow()
			}
		}
		t.Logf("the agent ran Helm %d times", w.helmRuns())
		return w.figures
	}

	// The two run one after the other, since Fleet's agent has fixed ports.
	if !t.Run("no guard", func(t *testing.T) {
		w := newWorld(t, false)
		plain = tell(t, w, func(t *testing.T, scenario string) { states[scenario] = w.settled(t, 10*time.Second) })
	}) {
		return
	}
	if !t.Run("guard", func(t *testing.T) {
		w := newWorld(t, true)
		guarded = tell(t, w, func(t *testing.T, scenario string) {
			want, ok := states[scenario]
			if !ok {
				t.Fatal("this scenario must also run with no guard")
			}
			cluster.Eventually(t, maxDelay, func() error {
				time.Sleep(time.Second)
				return difference(w.state(t), want)
			})
			require.NoError(t, difference(w.settled(t, 10*time.Second), want))
		})
		w.requireSoundGuard(t)
	}) {
		return
	}

	if len(guarded.driftErrors) > 0 {
		t.Errorf("Fleet logged errors while objects were drifted:\n%s", guarded.driftErrors)
	}
	if !plain.sampleLoop {
		return
	}
	if plain.driftRewrites == 0 || guarded.driftRewrites > 0 {
		t.Errorf("after half a minute the loop rewrote the Bundle %d times with no guard and %d times with it, "+
			"want it to end only with the guard",
			plain.driftRewrites, guarded.driftRewrites)
	}
	if guarded.driftBytesPerMinute*100 > plain.driftBytesPerMinute {
		t.Errorf("%d bytes a minute are not 99%% fewer than %d", guarded.driftBytesPerMinute, plain.driftBytesPerMinute)
	}
}
