package wake

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/review"
)

const (
	step = 200 * time.Millisecond
	// ownerDelay is how long Fleet waits after a Bundle's status before it sums up the GitRepo.
	ownerDelay = 3 * time.Second
	// touchedBytes is the size of whatever a wake touches.
	touchedBytes = 5000
)

// world is a model of Fleet, the API server and some replicas, on synctest's clock. It has the real policy, waker and
// workqueue in it. The test holds its lock, and gives that up only to let time pass.
type world struct {
	t        *testing.T
	rng      *rand.Rand
	log      *zap.Logger
	logged   *observer.ObservedLogs
	replicas []*replica
	started  int
	version  int
	// byKind sends all of a GitRepo's writes to the last replica, and the others to the first. Otherwise it is random.
	byKind bool

	// switches has a lock of its own, since reviews read it while the test holds the world's.
	switches sync.Mutex
	config   *config.Config
	paused   bool

	sync.Mutex
	objects []*object
	byName  map[string]*object
	// queued are the objects that a controller has in its queue.
	queued    []*object
	record    map[string]string
	forbidden bool
	// lose is the chance that a wake fails, and lag is how long the answer to one takes.
	lose float64
	lag  time.Duration

	wakes, records            int
	deferred, refused, passed int
	// stored counts the bytes of Fleet's summaries.
	stored int64
}

// replica is nil while it is down.
type replica struct {
	*world
	engine *admission.Engine
	waker  *Waker
	// killed cuts it off from the API server.
	killed bool
	stop   func()
}

// summary is a status, reduced to a count, a state and a message.
type summary struct {
	ready          int
	state, message string
}

// object is a Bundle, a GitRepo or a HelmOp, with its controller.
type object struct {
	Ref
	truth, stored summary
	version       int
	// owner sums up its bundles.
	owner   *object
	bundles []*object
	// changedAt is when the truth last moved.
	changedAt time.Time
	// reconcileAt is zero unless the controller has the object in its queue.
	reconcileAt time.Time
	failures    int
	// clusters are the namespaces of a Bundle's BundleDeployments, and broken those in which a wake fails.
	clusters, broken []string
}

// inWorld runs a test in a new world.
func inWorld(t *testing.T, seed uint64, replicas int, configText string, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		core, logged := observer.New(zap.WarnLevel)
		w := &world{
			t: t, rng: rand.New(rand.NewPCG(seed, 1)), log: zap.New(core), logged: logged,
			replicas: make([]*replica, replicas), byName: map[string]*object{}, record: map[string]string{},
		}
		w.Lock()
		defer w.Unlock()
		w.configure(configText)
		for i := range w.replicas {
			w.start(i)
			defer w.kill(i)
		}
		test(t, w)
	})
}

func (w *world) configure(text string) {
	parsed, err := config.Parse([]byte(text), nil)
	require.NoError(w.t, err)
	w.switches.Lock()
	defer w.switches.Unlock()
	w.config = parsed
}

func (w *world) togglePause() {
	w.switches.Lock()
	defer w.switches.Unlock()
	w.paused = !w.paused
}

func (w *world) currentConfig() *config.Config {
	w.switches.Lock()
	defer w.switches.Unlock()
	return w.config
}

func (w *world) isPaused() bool {
	w.switches.Lock()
	defer w.switches.Unlock()
	return w.paused
}

// unlocked lets the replicas reach the API server while something takes its time.
func (w *world) unlocked(wait func()) {
	w.Unlock()
	defer w.Lock()
	wait()
	synctest.Wait()
}

func (w *world) add(kind, name string) *object {
	o := &object{Ref: Ref{schema.GroupKind{Group: fleet.Group, Kind: kind}, "ns", name}}
	if kind == fleet.Bundle {
		o.clusters = []string{"cluster-0"}
	}
	w.objects, w.byName[name] = append(w.objects, o), o
	return o
}

func (w *world) addTo(owner *object, name string) *object {
	o := w.add(fleet.Bundle, name)
	o.owner, owner.bundles = owner, append(owner.bundles, o)
	return o
}

func (w *world) start(i int) {
	w.kill(i)
	w.started++
	r, ledger := &replica{world: w}, budget.NewLedger(budget.DefaultCapacity)
	r.waker = New(
		Options{
			Cluster:  r,
			Store:    r,
			Ledger:   ledger,
			Key:      fmt.Sprint(w.started),
			Config:   w.currentConfig,
			Paused:   w.isPaused,
			Replicas: len(w.replicas),
			Log:      w.log,
		},
	)
	r.engine = &admission.Engine{
		Config: w.currentConfig, Ledger: ledger, Now: time.Now, Paused: w.isPaused,
		Replicas: len(w.replicas), Waker: r.waker,
	}
	ctx, cancel := context.WithCancel(w.t.Context())
	var running sync.WaitGroup
	running.Go(func() { r.waker.run(ctx) })
	r.stop = func() { cancel(); running.Wait() }
	w.replicas[i] = r
	w.unlocked(func() {})
}

func (w *world) kill(i int) {
	if r := w.replicas[i]; r != nil {
		w.replicas[i], r.killed = nil, true
		w.unlocked(r.stop)
	}
}

// shutDown ends a replica as the server does, while Fleet goes on.
func (w *world) shutDown(i int) {
	r := w.replicas[i]
	w.replicas[i] = nil
	ctx, done := context.WithTimeout(w.t.Context(), 12*time.Second)
	go func() { r.waker.drain(ctx); done() }()
	for ctx.Err() == nil {
		w.run(step)
	}
	w.unlocked(r.stop)
}

// admit sends a status write to one of the replicas. It returns nil if that one is down.
func (w *world) admit(kind, user, metadata, stored, incoming string) *admission.Decision {
	r := w.replicas[w.rng.IntN(len(w.replicas))]
	if w.byKind {
		r = w.replicas[map[string]int{fleet.GitRepo: len(w.replicas) - 1}[kind]]
	}
	if r == nil {
		return nil
	}
	doc := func(status string) *dedupe.Document {
		doc, err := dedupe.Read([]byte(`{"metadata":{`+metadata+`},"status":`+status+`}`), nil)
		require.NoError(w.t, err)
		return doc
	}
	d := r.engine.Decide(admission.Mutate, &review.Request{
		Group: fleet.Group, Kind: kind, Subresource: "status", Operation: "UPDATE", User: user, Stored: doc(stored),
		Incoming: doc(incoming),
	})
	r.waker.OnDecision(d)
	if d.Action == admission.Defer && d.Enforced {
		// The hook would now wait for the name to be saved. Here that happens within the step.
		_, _ = r.waker.requestUrgentCheckpoint(refOf(d))
	}
	return d
}

// labels has the links that a Bundle and its BundleDeployments carry.
func (o *object) labels() string {
	labels := fmt.Sprintf(`%q:"ns"`, fleet.BundleNamespaceLabel)
	if o.owner != nil {
		labels += fmt.Sprintf(`,%q:%q`,
			map[string]string{fleet.GitRepo: fleet.GitRepoLabel, fleet.HelmOp: fleet.HelmOpLabel}[o.owner.Kind.Kind],
			o.owner.Name)
	}
	return labels
}

// report has each of a Bundle's clusters write its BundleDeployment.
func (w *world) report(o *object) {
	for _, cluster := range o.clusters {
		metadata := fmt.Sprintf(`"namespace":%q,"name":%q,"labels":{%q:%[2]q,%[4]s}`, cluster, o.Name,
			fleet.BundleLabel, o.labels())
		w.admit(fleet.BundleDeployment, "agent", metadata, `{"ready":false}`, `{"ready":true}`)
	}
}

// change has the clusters report, which moves the truth and wakes the controller.
func (w *world) change(o *object, truth summary) {
	w.report(o)
	w.move(o, truth)
}

func (w *world) move(o *object, truth summary) {
	if o.owner != nil {
		o.owner.truth.ready += truth.ready - o.truth.ready
		o.owner.changedAt = time.Now()
	}
	o.truth, o.changedAt = truth, time.Now()
	w.enqueue(o, 0)
}

func (w *world) enqueue(o *object, after time.Duration) {
	at := time.Now().Add(after)
	if o.reconcileAt.IsZero() {
		w.queued, o.reconcileAt = append(w.queued, o), at
	}
	o.reconcileAt = earlier(o.reconcileAt, at)
}

// wanted is what the controller works out. A GitRepo counts for itself, and copies the message from its first Bundle as
// that is stored.
func (o *object) wanted() summary {
	wanted := o.truth
	if len(o.bundles) > 0 && o.Kind.Kind == fleet.GitRepo {
		wanted.message = o.bundles[0].stored.message
	}
	return wanted
}

func (o *object) right() bool { return o.stored == o.wanted() }

// reconcile does as Fleet does: nothing if the stored status is right, and a retry with backoff after an error.
func (w *world) reconcile(o *object) {
	if o.right() {
		if o.failures > 0 && o.owner != nil {
			w.enqueue(o.owner, 0) // Promise 2 covers the owner of what was deferred, and this was refused.
		}
		o.failures = 0
		return
	}
	status := func(s summary) string {
		return fmt.Sprintf(`{"summary":{"ready":%d},"display":{"state":%q},"conditions":[{"type":"Ready",`+
			`"message":%q}]}`, s.ready, s.state, s.message)
	}
	metadata := fmt.Sprintf(`"namespace":"ns","name":%q,"uid":%[1]q,"resourceVersion":"%d","labels":{%s}`, o.Name,
		o.version, o.labels())
	user := "system:serviceaccount:cattle-fleet-system:" + w.currentConfig().Kinds[o.Kind].StatusWriters[0]
	d := w.admit(o.Kind.Kind, user, metadata, status(o.stored), status(o.wanted()))
	switch {
	case d != nil && d.Refused():
		w.enqueue(o, 5*time.Millisecond<<o.failures)
		o.failures++
		w.refused++
		return
	case d != nil && d.Enforced:
		w.deferred++
	default:
		w.version++
		w.passed++
		o.stored, o.version = o.wanted(), w.version
		if d != nil {
			w.stored += d.Bytes
		}
		if o.owner != nil {
			w.enqueue(o.owner, ownerDelay)
		}
	}
	o.failures = 0
}

// run lets time pass. In each step the Bundles come first, so that no owner sums up what its Bundle never saw.
func (w *world) run(length time.Duration) {
	for range length / step {
		queued := w.queued
		w.queued = nil
		slices.SortFunc(queued, func(a, b *object) int { return compareRefs(a.Ref, b.Ref) })
		for _, o := range queued {
			if time.Now().Before(o.reconcileAt) {
				w.queued = append(w.queued, o)
				continue
			}
			o.reconcileAt = time.Time{}
			w.reconcile(o)
		}
		w.unlocked(func() { time.Sleep(step) })
	}
}

// late returns the objects that are still wrong more than a delay after their last change.
func (w *world) late(delay time.Duration) (names []string) {
	for _, o := range w.objects {
		if !o.right() && time.Since(o.changedAt) >= delay {
			names = append(names, o.Name)
		}
	}
	return names
}

func (w *world) status() Status { return w.replicas[0].waker.Status() }

var errLost = errors.New("lost")

func (r *replica) MayTouch(context.Context, *fleet.Kind) error {
	r.Lock()
	defer r.Unlock()
	if r.forbidden {
		return errors.New("forbidden")
	}
	return nil
}

// Touch takes effect at once, and only its answer is slow.
func (r *replica) Touch(ctx context.Context, kind *fleet.Kind, target Ref) (fleet.Object, int, error) {
	r.Lock()
	touched, err := r.touch(kind, target)
	lag := r.lag
	r.Unlock()
	select {
	case <-ctx.Done():
		return fleet.Object{}, 0, ctx.Err()
	case <-time.After(lag):
		return touched, touchedBytes, err
	}
}

func (r *replica) touch(kind *fleet.Kind, target Ref) (fleet.Object, error) {
	// Wakes are sent side by side, so their fate must not hang on the order in which they come.
	fate := rand.New(rand.NewPCG(uint64(time.Now().UnixMilli()), xxhash.Sum64String(target.String())))
	o := r.byName[target.Name]
	switch {
	case r.killed || r.forbidden || fate.Float64() < r.lose:
		return fleet.Object{}, errLost
	case target.Name == "" || strings.ContainsAny(target.Name, "/%"):
		return fleet.Object{}, errors.New("client-go sends no request for such a name")
	case o == nil || target != o.Ref && !slices.Contains(o.clusters, target.Namespace):
		return fleet.Object{}, apierrors.NewNotFound(schema.GroupResource{}, target.Name)
	case slices.Contains(o.broken, target.Namespace):
		return fleet.Object{}, errLost
	}
	r.enqueue(o, 0)
	r.wakes++
	doc, err := dedupe.Read(
		fmt.Appendf(nil, `{"metadata":{"namespace":%q,"name":%q,"labels":{%s}}}`, target.Namespace, target.Name,
			o.labels()),
		nil,
	)
	return kind.Identify(doc), err
}

func (r *replica) Values() map[string]string {
	r.Lock()
	defer r.Unlock()
	return maps.Clone(r.record)
}

func (r *replica) Patch(_ context.Context, changes map[string]string) (bytes int, err error) {
	r.Lock()
	defer r.Unlock()
	next := maps.Clone(r.record)
	maps.Copy(next, changes)
	maps.DeleteFunc(next, func(_, value string) bool { return value == "" })
	for key, value := range next {
		bytes += len(key) + len(value)
	}
	if r.killed || bytes > 1<<20 {
		return 0, errLost
	}
	r.record = next
	r.records++
	return 600 + bytes, nil
}
