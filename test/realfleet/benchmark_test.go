//go:build realfleet && linux

package realfleet

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/test/cluster"
)

var floorRuns = flag.Int("floor-runs", 3, "how many runs of each event to take the median of")

// The targets, with commits absorbed.
const (
	overFloor    = 1.1
	overNoGuard  = 1.05
	noGuard      = "no guard"
	withAbsorbed = "commits absorbed"
)

// A setup is one column of the table. Each run of it has a cluster of its own.
type setup struct {
	name    string
	install func(*testing.T, *world)
}

var setups = []setup{
	{noGuard, func(*testing.T, *world) {}},
	{"the policy", func(t *testing.T, w *world) { require.NoError(t, w.InstallCommitPolicy(t.Context(), workspace)) }},
	{"the defaults", func(t *testing.T, w *world) { w.guard = w.Guard(t, cluster.GuardOptions{}) }},
	{withAbsorbed, func(t *testing.T, w *world) { w.guard = w.Guard(t, cluster.GuardOptions{Config: absorbCommits}) }},
}

// An event is one row. They happen in this order.
type event struct {
	name    string
	prepare func(*site, *testing.T)
	play    func(*site, *testing.T) time.Duration
}

var events = []event{
	{"first rollout", nil, (*site).firstRollout},
	{"empty commit", nil, (*site).emptyCommit},
	{"changed chart", nil, (*site).changeChart},
	{"site returns", nil, (*site).dropOut},
	{"changed HelmOp", (*site).addHelmOp, (*site).changeHelmOp},
	{"clusters join", nil, (*site).join},
}

// A result is what one event cost in one run.
type result struct{ stored, overFloor, seconds float64 }

// results are keyed by event and setup.
type results map[[2]string][]result

// TestEachEventAgainstItsFloor prints the table of docs/performance.md. It names a missed target, and fails only if a
// count ends wrong or the guard has an error.
func TestEachEventAgainstItsFloor(t *testing.T) {
	all := results{}
	for run := range *floorRuns {
		for _, setup := range setups {
			t.Run(fmt.Sprint(setup.name, " ", run+1), func(t *testing.T) { all.measure(t, setup) })
		}
	}
	t.Log("\nMB stored, that over the floor, and the time until the last cluster is ready:\n" + all.table())
}

func (all results) measure(t *testing.T, setup setup) {
	s := newSite(t, twentyBundles(), 50)
	setup.install(t, s.world)
	history := &floorReader{cluster: s.Cluster, latest: map[string]digest{}}
	for _, event := range events {
		t.Run(event.name, func(t *testing.T) {
			if event.prepare != nil {
				event.prepare(s, t)
			}
			history.next(t)
			mark := s.mark()
			took := event.play(s, t)
			s.awaitRest(t)
			sum := history.next(t)

			t.Logf("%.1f s, stored/floor %s", took.Seconds(), sum)
			for _, object := range [][2]string{
				{"bundles", s.repo.bundleName(s.folders[0])}, {"bundles", s.repo.bundleName(s.folders[19])},
				{"gitrepos", s.repo.key.Name}, {"helmops", "chart"}, {"clustergroups", "all"},
			} {
				t.Logf("copies of %s: %.400s", object, sum.listCopies(object[0], object[1]))
			}
			for _, line := range s.errorsSince(mark) {
				assert.NotContains(t, line, "bundleguard")
			}
			stored, cell := mb(total(sum.stored)), [2]string{event.name, setup.name}
			all[cell] = append(all[cell], result{stored, stored / mb(total(sum.floor)), took.Seconds()})
		})
	}
	if s.guard != nil {
		s.requireSoundGuard(t)
	}
}

// median returns the median of each figure, and false for a cell that was not run.
func (all results) median(event, setup string) (result, bool) {
	runs := all[[2]string{event, setup}]
	if len(runs) == 0 {
		return result{}, false
	}
	of := func(figure func(result) float64) float64 {
		slices.SortFunc(runs, func(a, b result) int { return cmp.Compare(figure(a), figure(b)) })
		return figure(runs[len(runs)/2])
	}
	return result{
		stored:    of(func(r result) float64 { return r.stored }),
		overFloor: of(func(r result) float64 { return r.overFloor }),
		seconds:   of(func(r result) float64 { return r.seconds }),
	}, true
}

func (all results) table() string {
	var table, missed strings.Builder
	table.WriteString("| event |")
	for _, setup := range setups {
		fmt.Fprintf(&table, " %s |", setup.name)
	}
	for _, event := range events {
		fmt.Fprintf(&table, "\n| %s |", event.name)
		for _, setup := range setups {
			if r, ok := all.median(event.name, setup.name); ok {
				fmt.Fprintf(&table, " %.1f MB, %.2f×, %.0f s", r.stored, r.overFloor, r.seconds)
			}
			table.WriteString(" |")
		}
		absorbed, _ := all.median(event.name, withAbsorbed)
		if absorbed.overFloor > overFloor {
			fmt.Fprintf(&missed, "\nMissed: %s stores %.2f times its floor", event.name, absorbed.overFloor)
		}
		if plain, ok := all.median(event.name, noGuard); ok && absorbed.seconds > overNoGuard*plain.seconds {
			fmt.Fprintf(&missed, "\nMissed: %s takes %.2f times as long", event.name, absorbed.seconds/plain.seconds)
		}
	}
	return table.String() + "\n" + missed.String()
}
