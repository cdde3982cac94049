package promises

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// leaseBytes allows for the API server's renewals of its own lease, the only other writes to this etcd.
const leaseBytes = 2000

func TestNoiseReachesEtcdOnlyWhenTheGuardJustObserves(t *testing.T) {
	const writes = 4
	for mode, stored := range map[string]int64{"enforce": 0, "observe": writes} {
		s := newScene(t, "mode: "+mode)
		s.eachVerb(t, func(t *testing.T, w *writer) {
			b := w.newBundle("noisy")
			took := shared.EtcdTook(t, func() {
				for range writes {
					require.NoError(t, w.writeStatus(b, touched(b)))
				}
			})
			if copies := took.PutBytes / bundleSize; copies != stored || stored == 0 && took.PutBytes > leaseBytes {
				t.Errorf("in %s mode etcd took %d bytes", mode, took.PutBytes)
			}
			if warnings := w.warnings.Take(); len(warnings) > 0 {
				t.Errorf("the writer was told %q", warnings)
			}
		})
		s.awaitMetric(t, 3*writes, "bundleguard_writes_total", "class=noise")
		s.awaitMetric(t, 0, "bundleguard_writes_total", "class=identical")
	}
}

// Were managedFields not restored, the new manager's entry alone would make the API server write.
func TestNoiseFromANewManagerIsAbsorbedToo(t *testing.T) {
	newScene(t, "").eachVerb(t, func(t *testing.T, w *writer) {
		b := w.newBundle("shared")
		d := w.newDeployment(b)
		other := w.as("someone-else")
		other.client = client.WithFieldOwner(other.client, "another")
		shuffled := d.DeepCopy()
		slices.Reverse(shuffled.Status.Conditions)
		slices.Reverse(shuffled.Status.ModifiedStatus)
		took := shared.EtcdTook(t, func() {
			require.NoError(t, other.writeStatus(b, touched(b)))
			require.NoError(t, other.writeStatus(d, shuffled))
		})
		if took.PutBytes > leaseBytes {
			t.Errorf("etcd took %d bytes", took.PutBytes)
		}
	})
}

func TestIdenticalWritesAreNeverCountedAsSaved(t *testing.T) {
	s := newScene(t, "")
	s.eachVerb(t, func(t *testing.T, w *writer) {
		b := w.newBundle("same")
		before := s.guard.Sum(t, "bundleguard_stored_bytes_total")
		took := shared.EtcdTook(t, func() {
			require.NoError(t, w.writeStatus(b, b.DeepCopy()))
			require.NoError(t, w.write(b, b.DeepCopy()))
		})
		if counted := s.guard.Sum(t, "bundleguard_stored_bytes_total") - before; took.PutBytes > leaseBytes ||
			counted != 0 {
			t.Errorf("etcd took %d bytes, and the guard counted %v", took.PutBytes, counted)
		}
	})
	if s.guard.Sum(t, "bundleguard_writes_total", "class=identical") < 6 {
		t.Error("the identical writes were not counted")
	}
	s.awaitMetric(t, 0, "bundleguard_avoided_bytes_total")
}

func TestHoldingBackAddsNothingToEtcd(t *testing.T) {
	for _, config := range []string{spare, deferring} {
		holdingBackAddsNothing(t, newScene(t, config))
	}
}

func holdingBackAddsNothing(t *testing.T, s scene) {
	s.eachVerb(t, func(t *testing.T, w *writer) {
		b := w.spentBundle("held")
		d := w.spentDeployment(b)
		took := shared.EtcdTook(t, func() {
			for range 10 {
				require.NoError(t, w.writeStatus(d, w.resampled(d)))
				require.True(t, w.heldBack(b))
			}
		})
		// The Bundle's name may be on its way into the guard's record.
		if took.PutBytes > 2*leaseBytes || took.Puts > 5 {
			t.Errorf("twenty writes that were held back cost etcd %d puts and %d bytes", took.Puts, took.PutBytes)
		}
	})
}
