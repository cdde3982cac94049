package fleetsim

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/bundleguard/bundleguard/test/fixture"
)

// A Span is a range from which each agent draws a duration.
type Span struct{ Min, Max time.Duration }

func (s Span) draw(rng *rand.Rand) time.Duration {
	return s.Min + time.Duration(rng.Float64()*float64(s.Max-s.Min))
}

// A Pace is how long agents take. The zero value is no time at all.
type Pace struct {
	// Install runs from seeing a new deployment to reporting it applied, and Start from then to reporting it ready.
	Install, Start Span
	// Compare is the time to compare a drifted release with the cluster, which sets the beat of the sample loop.
	Compare time.Duration
}

// RecordedPace has the timings of two recordings of Fleet: a rollout to 100 clusters that took 68 seconds, and a
// sample loop with 50 samples in 96 seconds.
func RecordedPace() Pace {
	return Pace{
		Install: Span{10 * time.Second, 50 * time.Second},
		Start:   Span{8 * time.Second, 20 * time.Second},
		Compare: 1900 * time.Millisecond,
	}
}

// agent reports on one cluster's BundleDeployments.
type agent struct {
	client.Client
	release Release
	objects int
	drifted chan event.GenericEvent

	mu             sync.Mutex
	pace           Pace
	stuck, offline bool
	restartedAt    time.Time
	drift          map[string][]fixture.Modified // by Bundle
	failing        string                        // a Bundle

	// Only the one worker uses these.
	rng        *rand.Rand
	timetables map[string]timetable // by Bundle
}

type timetable struct {
	deploymentID     string
	applied, started time.Time
}

func (f *Fleet) addAgents() error {
	o := f.options
	for i := range o.Clusters {
		namespace := o.ClusterNamespace(i)
		c, err := f.clientFor("fleetagent", fixture.AgentUser(namespace))
		if err != nil {
			return err
		}
		a := &agent{
			Client: c, release: o.Release, objects: cmp.Or(o.Objects, 25), stuck: i >= o.Clusters-o.Stuck,
			drifted: make(chan event.GenericEvent, 1),
			pace:    o.Pace, drift: map[string][]fixture.Modified{},
			rng: rand.New(rand.NewPCG(1, uint64(i))), timetables: map[string]timetable{},
		}
		wakes := []predicate.Predicate{
			predicate.NewPredicateFuncs(func(d client.Object) bool { return d.GetNamespace() == namespace }),
		}
		// V011 means to wake on a new syncGeneration, but compares two pointers, so that every stored write wakes it.
		if o.Release == V016 {
			wakes = append(wakes, specOrLabelsChanged())
		}
		err = builder.ControllerManagedBy(f.manager).Named("agent").
			For(&fixture.BundleDeployment{}, builder.WithPredicates(wakes...)).
			WatchesRawSource(source.Channel(a.drifted, &handler.EnqueueRequestForObject{})).
			Complete(f.journal.noting(a))
		if err != nil {
			return err
		}
		f.agents = append(f.agents, a)
	}
	return nil
}

// SetPace changes the pace, and how many clusters get stuck, for deployments that the agents have not yet seen.
func (f *Fleet) SetPace(pace Pace, stuck int) {
	for i, a := range f.agents {
		a.mu.Lock()
		a.pace, a.stuck = pace, i >= len(f.agents)-stuck
		a.mu.Unlock()
	}
}

// SetOffline has the agents of so many clusters do nothing. The others catch up with what they have missed.
func (f *Fleet) SetOffline(ctx context.Context, clusters int) error {
	var bundles fixture.BundleList
	err := f.manager.GetCache().List(ctx, &bundles, client.UnsafeDisableDeepCopy)
	for i := range f.agents {
		for _, b := range bundles.Items {
			f.tell(i, b.Name, func(a *agent) { a.offline = i >= len(f.agents)-clusters })
		}
	}
	return err
}

// Restart brings so many clusters back as after a power cut: each agent finds all its workloads starting again.
func (f *Fleet) Restart(ctx context.Context, clusters int) error {
	var bundles fixture.BundleList
	err := f.manager.GetCache().List(ctx, &bundles, client.UnsafeDisableDeepCopy)
	now := time.Now()
	for _, b := range bundles.Items {
		for i := range clusters {
			f.tell(i, b.Name, func(a *agent) { a.restartedAt = now })
		}
	}
	return err
}

// SetFailing has Helm fail on the first cluster whenever it is to install that Bundle, or none for "". It does not wake
// the agent.
func (f *Fleet) SetFailing(bundle string) {
	a := f.agents[0]
	a.mu.Lock()
	defer a.mu.Unlock()
	a.failing = bundle
}

// Drift has someone edit so many of a Bundle's objects, on every cluster. With 0 they are all repaired.
func (f *Fleet) Drift(bundle string, objects int) { f.SetDrift(bundle, fixture.Drift(objects)) }

// SetDrift is Drift for these very objects.
func (f *Fleet) SetDrift(bundle string, drift []fixture.Modified) {
	for i := range f.agents {
		f.tell(i, bundle, func(a *agent) { a.drift[bundle] = drift })
	}
}

// Unstick lets the n-th cluster, counted from one, become ready.
func (f *Fleet) Unstick(bundle string, n int) {
	f.tell(n-1, bundle, func(a *agent) { a.stuck = false })
}

// tell changes what the i-th agent finds on its cluster, and wakes it for a Bundle.
func (f *Fleet) tell(i int, bundle string, change func(*agent)) {
	a := f.agents[i]
	a.mu.Lock()
	change(a)
	a.mu.Unlock()
	d := &fixture.BundleDeployment{}
	d.Namespace, d.Name = f.options.ClusterNamespace(i), bundle
	a.drifted <- event.GenericEvent{Object: d}
}

func (a *agent) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	before := &fixture.BundleDeployment{}
	// A deployment without an ID is only staged, and waits for its partition's turn.
	if err := a.Get(ctx, request.NamespacedName, before); err != nil || before.Spec.DeploymentID == "" {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	a.mu.Lock()
	pace, stuck, offline, failing, drift := a.pace, a.stuck, a.offline, a.failing == request.Name, a.drift[request.Name]
	restartedAt := a.restartedAt
	a.mu.Unlock()
	if offline {
		return reconcile.Result{}, nil
	}
	if failing && before.Status.AppliedDeploymentID != before.Spec.DeploymentID {
		return reconcile.Result{}, client.IgnoreNotFound(patchStatus(ctx, a, a.release, before,
			before.DeepCopy().Fail()))
	}

	plan := a.timetables[request.Name]
	if plan.deploymentID != before.Spec.DeploymentID {
		plan = timetable{deploymentID: before.Spec.DeploymentID, applied: time.Now().Add(pace.Install.draw(a.rng))}
	}
	if plan.started.IsZero() || plan.applied.Before(restartedAt) {
		plan.applied = slices.MaxFunc([]time.Time{plan.applied, restartedAt}, time.Time.Compare)
		plan.started = plan.applied.Add(pace.Start.draw(a.rng))
		a.timetables[request.Name] = plan
	}
	if wait := time.Until(plan.applied); wait > 0 {
		return reconcile.Result{RequeueAfter: wait}, nil
	}
	var result reconcile.Result
	var starting []fixture.NonReady
	if wait := time.Until(plan.started); wait > 0 || stuck {
		starting, result.RequeueAfter = fixture.Starting(1), max(wait, 0)
	}
	if len(drift) > 0 {
		sleepUntil(ctx, time.Now().Add(pace.Compare))
	}

	after := before.DeepCopy()
	after.Status.Resources = fixture.Deployed(a.objects)
	for i := range after.Status.Resources {
		after.Status.Resources[i].Namespace = after.Spec.Options.DefaultNamespace
	}
	if a.release == V011 {
		after.Report(fixture.Sample(a.rng, drift), starting)
	} else {
		after.Report(drift[:min(len(drift), fixture.ListLimit)], starting)
		after.Status.IncompleteState = len(drift) > fixture.ListLimit
	}
	after.Status.Display = before.Status.Display // the controller's to write
	return result, client.IgnoreNotFound(patchStatus(ctx, a, a.release, before, after))
}
