package wake

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/admission/budget"
	"github.com/bundleguard/bundleguard/internal/admission/config"
	"github.com/bundleguard/bundleguard/internal/admission/policy"
	"github.com/bundleguard/bundleguard/internal/admission/review"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

// world is a model of Fleet, the API server and some replicas, on a clock of its own. It has the real policy and the real
// waker in it.
type world struct {
	t        *testing.T
	rng      *rand.Rand
	now      time.Time
	config   *config.Config
	paused   bool
	replicas []*replica
	started  int
	objects  []*object
	version  int

	mu        sync.Mutex
	record    map[string]string
	forbidden bool
	// lose is the chance that a wake fails.
	lose                      float64
	wakes, records            int
	deferred, refused, passed int
}

// replica is nil while it is down.
type replica struct {
	engine *policy.Engine
	waker  *Waker
}

// summary is a status, reduced to a count and a state.
type summary struct {
	ready int
	state string
}

// object is a Bundle or a GitRepo, with its controller.
type object struct {
	Ref
	user          string
	truth, stored summary
	version       int
	// reconcileAt is zero unless the controller has the object in its queue.
	reconcileAt time.Time
	failures    int
	// gone means that the Bundle's BundleDeployment has been deleted.
	gone bool
}

func newWorld(t *testing.T, seed uint64, replicas int, configText string) *world {
	parsed, err := config.Parse([]byte(configText), nil)
	require.NoError(t, err)
	w := &world{
		t: t, rng: rand.New(rand.NewPCG(seed, 1)), now: time.Unix(1e9, 0), config: parsed,
		replicas: make([]*replica, replicas), record: map[string]string{},
	}
	for i := range w.replicas {
		w.start(i)
	}
	return w
}

func (w *world) add(kind, name string) *object {
	o := &object{Ref: Ref{w.config.Kinds.Get(fleet.Group, kind), "ns", name}}
	o.user = "system:serviceaccount:cattle-fleet-system:" + o.Kind.StatusWriters[0]
	w.objects = append(w.objects, o)
	return o
}

func (w *world) start(i int) {
	w.started++
	now, current, paused := func() time.Time { return w.now }, func() *config.Config { return w.config }, func() bool { return w.paused }
	waker := New(Options{
		Cluster: w, Key: fmt.Sprint(w.started), Config: current, Paused: paused, Replicas: len(w.replicas), Now: now, Log: zap.NewNop(),
	})
	waker.Step(w.t.Context())
	w.replicas[i] = &replica{waker: waker, engine: &policy.Engine{
		Config: current, Ledger: budget.NewLedger(100), Now: now, Paused: paused, Replicas: len(w.replicas), Waker: waker,
	}}
}

func (w *world) shutDown(i int) {
	waker := w.replicas[i].waker
	w.replicas[i] = nil
	waker.Close()
	waker.Step(w.t.Context())
	waker.store(w.t.Context())
}

// admit sends a status write to one of the replicas, and reports whether it is stored and whether it is refused.
func (w *world) admit(kind, user, metadata, stored, incoming string) (passed, refused bool) {
	r := w.replicas[w.rng.IntN(len(w.replicas))]
	if r == nil {
		return true, false
	}
	doc := func(status string) *dedupe.Document {
		doc, err := dedupe.Read([]byte(`{"metadata":{`+metadata+`},"status":`+status+`}`), nil)
		require.NoError(w.t, err)
		return doc
	}
	d := r.engine.Decide(policy.Mutate, &review.Request{
		Group: fleet.Group, Kind: kind, Subresource: "status", Operation: "UPDATE", User: user, Stored: doc(stored), Incoming: doc(incoming),
	})
	r.waker.Record(d)
	if d.Action == policy.Defer && d.Enforced {
		w.deferred++
	}
	return !d.Enforced, d.Refused()
}

// change has a cluster report, which moves the truth and wakes the controller.
func (w *world) change(o *object, truth summary) {
	if o.Kind.WakeThrough == fleet.BundleDeployment {
		metadata := fmt.Sprintf(`"namespace":"cluster-0","name":%q,"labels":{%q:%[1]q,%[3]q:"ns"}`, o.Name, fleet.BundleLabel, fleet.BundleNamespaceLabel)
		w.admit(fleet.BundleDeployment, "agent", metadata, `{"ready":false}`, `{"ready":true}`)
	}
	o.truth, o.reconcileAt = truth, w.now
}

// reconcile does as Fleet does: nothing if the stored status is right, and a retry with backoff after an error.
func (w *world) reconcile(o *object) {
	if o.reconcileAt = (time.Time{}); o.truth == o.stored {
		o.failures = 0
		return
	}
	status := func(s summary) string {
		return fmt.Sprintf(`{"summary":{"ready":%d},"display":{"state":%q}}`, s.ready, s.state)
	}
	metadata := fmt.Sprintf(`"namespace":"ns","name":%q,"uid":%q,"resourceVersion":"%d"`, o.Name, o.String(), o.version)
	switch passed, refused := w.admit(o.Kind.Name, o.user, metadata, status(o.stored), status(o.truth)); {
	case refused:
		o.reconcileAt = w.now.Add(5 * time.Millisecond << o.failures)
		o.failures++
		w.refused++
		return
	case passed:
		w.version++
		w.passed++
		o.stored, o.version = o.truth, w.version
	}
	o.failures = 0
}

// run lets time pass.
func (w *world) run(length time.Duration) {
	for end := w.now.Add(length); w.now.Before(end); w.now = w.now.Add(stepEvery) {
		for _, o := range w.objects {
			for !o.reconcileAt.IsZero() && o.reconcileAt.Before(w.now.Add(stepEvery/10)) {
				w.reconcile(o)
			}
		}
		for _, r := range w.replicas {
			if r != nil {
				r.waker.Step(w.t.Context())
			}
		}
	}
}

func (w *world) MayTouch(context.Context, *fleet.Kind) error {
	if w.forbidden {
		return errors.New("forbidden")
	}
	return nil
}

func (w *world) Touch(_ context.Context, target Ref) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// Wakes are sent side by side, so their fate must not hang on the order in which they come.
	if w.forbidden || rand.New(rand.NewPCG(uint64(w.now.UnixMilli()), uint64(len(target.String())))).Float64() < w.lose {
		return 0, errors.New("lost")
	}
	for _, o := range w.objects {
		if o.Name == target.Name && o.Kind.WakeThrough == target.Kind.Name && !o.gone {
			o.reconcileAt = w.now
			w.wakes++
			return 5000, nil
		}
	}
	return 0, apierrors.NewNotFound(schema.GroupResource{}, target.Name)
}

func (w *world) Record() map[string]string { return maps.Clone(w.record) }

func (w *world) PatchRecord(_ context.Context, changes map[string]string) (int, error) {
	w.records++
	maps.Copy(w.record, changes)
	maps.DeleteFunc(w.record, func(_, text string) bool { return text == "" })
	return 600 + len(fmt.Sprint(w.record)), nil
}
