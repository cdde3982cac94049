package promises

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
	"github.com/bundleguard/bundleguard/test/spread"
)

// The writer adds up the waits of Fleet's backoff without sleeping through them. That is the worst case, as sleeping
// would refill the budget.
func TestTheLastStateLandsWithinTwoMinutesOfBackoff(t *testing.T) {
	t.Parallel()
	for name, replicas := range map[string]int{"one replica": 1, "two replicas": 2} {
		t.Run(name, func(t *testing.T) {
			s := scene{cluster: shared, namespace: shared.Namespace(t)}
			guards, err := spread.Start(t.Context(), shared, replicas,
				cluster.GuardOptions{Config: spare, Hooks: cluster.HookOptions{Namespaces: []string{s.namespace}}})
			require.NoError(t, err)
			t.Cleanup(func() { require.NoError(t, guards.Stop(context.Background())) })

			s.eachVerb(t, func(t *testing.T, w *writer) {
				b, refusals := w.newBundle("burst"), 0
				for round := range 6 {
					wanted := advanced(b)
					if round%2 == 1 {
						wanted = b.DeepCopy()
						wanted.Status.Conditions[0].Message += "; and more"
					}
					refusals += w.retryAsFleetDoes(b, wanted)
					w.expectStored("the last state", wanted)
				}
				if refusals < 14 {
					t.Errorf("only %d refusals, so this proves little", refusals)
				}
			})
		})
	}
}

func (w *writer) retryAsFleetDoes(stored, wanted *fixture.Bundle) (refusals int) {
	w.t.Helper()
	for waited := time.Duration(0); waited <= 2*time.Minute; refusals++ {
		err := w.writeStatus(stored, wanted)
		if err == nil {
			return refusals
		}
		if _, delay := apierrors.SuggestsClientDelay(err); !apierrors.IsTooManyRequests(err) || delay {
			w.t.Fatalf("not a plain 429: %#v", err)
		}
		waited += 5 * time.Millisecond << refusals
	}
	w.t.Fatalf("still refused after %d tries", refusals)
	return refusals
}

func TestNewsInADeploymentIsNeverAbsorbed(t *testing.T) {
	t.Parallel()
	newScene(t, spare).eachVerb(t, func(_ *testing.T, w *writer) {
		type deployment = fixture.BundleDeployment
		d := w.spentDeployment(w.newBundle("news"))
		lands(w, "an entry edited again", w.writeStatus, d,
			func(d *deployment) { d.Status.ModifiedStatus[9].Patch = `{"data":{"a":"b"}}` })
		lands(w, "another ten with a failed rollback", w.writeStatus, d, func(d *deployment) {
			d.Status = w.resampled(d).Status
			for i := range d.Status.Conditions {
				if d.Status.Conditions[i].Type == "Ready" {
					d.Status.Conditions[i].Message += "; rollback failed"
				}
			}
		})
		lands(w, "fewer than ten", w.writeStatus, d, func(d *deployment) { d.Report(fixture.Drift(9), nil) })
	})
}
