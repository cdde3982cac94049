package audit

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/cmstore"
	"github.com/bundleguard/bundleguard/internal/kube"
)

const (
	// ConfigMapName is in the guard's namespace.
	ConfigMapName = kube.GuardName + "-audit"

	saveEvery  = 250 * time.Millisecond
	retryEvery = 5 * time.Second
)

// Store holds the kept records, such as size refusals and pauses, in one small ConfigMap. Routine records never
// displace them there, and they outlive the pod with no volume. It is safe for concurrent use.
type Store struct {
	// Review, if set before Start, is called before each chance to save, and may add records. It is given all records,
	// and must not change them.
	Review func([]Record, time.Time)

	// configMap is nil for a guard with no cluster, which has the records only in memory.
	configMap *cmstore.Store
	allowance *budget.Allowance
	log       *zap.Logger
	now       func() time.Time
	started   time.Time

	mu sync.Mutex
	// stored is the ConfigMap as last seen, or nil. watched is what the watch showed last.
	stored  *contents
	watched map[string]string
	unsaved []Record
	// all is the stored and the unsaved records together, or nil if either has changed. It is replaced and never
	// changed, so readers need no copy.
	all []Record
	// full and lostUntil are what this process knows, and the ConfigMap may not yet.
	full      bool
	lostUntil time.Time
	// saveError is why the last save failed, and retryAt when to try again.
	saveError error
	retryAt   time.Time
}

// NewStore sends nothing until Start. configMaps may be nil.
func NewStore(
	configMaps typedcorev1.ConfigMapInterface, allowance *budget.Allowance, now func() time.Time, log *zap.Logger,
) *Store {
	s := &Store{allowance: allowance, log: log, now: now, started: now().Truncate(time.Second)}
	if configMaps != nil {
		s.configMap = cmstore.New(configMaps, ConfigMapName)
	} else {
		s.stored = &contents{}
	}
	return s
}

// Add never waits for the API server.
func (s *Store) Add(record Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsaved, s.all = append(s.unsaved, record), nil
	if len(s.unsaved) >= 2*maxStored {
		s.unsaved, _ = Trim(s.unsaved, maxStored)
		s.full = true
	}
}

// StoreState says how well the records are kept.
type StoreState struct {
	// Stored means that they outlive the process, and that all replicas share them.
	Stored bool `json:"stored"`
	// Full means that older ones have had to make room.
	Full bool `json:"full"`
	// Problem is why the latest are not stored, or the stored ones not read.
	Problem string `json:"problem,omitempty"`
	// Since is when the ConfigMap's records begin, if that is known.
	Since time.Time `json:"since,omitzero"`
	// LostUntil is when the ConfigMap was last found damaged or deleted. Records from before then may be missing.
	LostUntil time.Time `json:"lostUntil,omitzero"`
	// SetAside names the key of the ConfigMap that holds damaged data, if one does.
	SetAside string `json:"setAside,omitempty"`
}

// Records returns all that are kept, oldest first, as far as the watch has shown them. The caller must not change them.
func (s *Store) Records() ([]Record, StoreState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.followWatch()
	stored := cmp.Or(s.stored, &contents{})
	if s.all == nil {
		s.all = Distinct(slices.Concat(stored.records, s.unsaved))
	}
	state := StoreState{
		Stored: s.configMap != nil, Full: s.full || stored.full, Since: stored.since,
		LostUntil: later(s.lostUntil, stored.lostUntil), SetAside: stored.setAside,
	}
	switch {
	case errors.Is(stored.problem, errLaterFormat):
		state.Problem = stored.problem.Error()
	case s.saveError != nil:
		state.Problem = s.saveError.Error()
	case s.stored == nil:
		state.Problem = "cannot read the ConfigMap " + ConfigMapName + "; upgrade the chart, which grants that"
	}
	return s.all, state
}

// Read is Records after a look at the ConfigMap itself, since the watch may lag.
func (s *Store) Read(ctx context.Context) ([]Record, StoreState) {
	if s.configMap == nil {
		return s.Records()
	}
	values, err := s.configMap.Read(ctx)
	if err == nil {
		s.mu.Lock()
		s.see(decode(values))
		s.mu.Unlock()
	}
	records, state := s.Records()
	if err != nil {
		state.Problem = cmp.Or(state.Problem, err.Error())
	}
	return records, state
}

// Synced reports whether Records includes what earlier processes kept.
func (s *Store) Synced() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.followWatch()
	return s.stored != nil
}

// followWatch decodes the ConfigMap if it has changed. The caller holds the lock.
func (s *Store) followWatch() {
	if s.configMap == nil {
		return
	}
	values := s.configMap.Values()
	if values == nil || s.watched != nil && maps.Equal(values, s.watched) {
		return
	}
	// The watch may still show the time before the first save, so its lack of a ConfigMap proves a deletion only if it
	// has shown one before.
	hadRecordsKey := s.watched[recordsKey] != ""
	s.watched = values
	if values[recordsKey] != "" || hadRecordsKey || s.stored == nil {
		s.see(decode(values))
	}
}

// see takes in a new state of the ConfigMap. The caller holds the lock.
func (s *Store) see(latest contents) {
	before := cmp.Or(s.stored, &contents{})
	deleted := before.exists && (!latest.exists || !before.since.IsZero() && latest.since.After(before.since))
	if deleted || latest.damaged() {
		s.lostUntil = s.now()
	}
	if latest.damaged() {
		// What this process had read before the damage is saved again.
		s.unsaved, _ = Trim(slices.Concat(before.records, s.unsaved), maxStored)
	}
	s.stored, s.all = &latest, nil
}

// Start saves new records, as fast as the allowance lets it, until ctx ends. It saves the rest before it returns.
func (s *Store) Start(ctx context.Context) error {
	cmstore.SaveEvery(ctx, s.configMap, saveEvery, s.SaveIfDue)
	return nil
}

// SaveIfDue is one round of Start. last means that the process is about to exit.
func (s *Store) SaveIfDue(ctx context.Context, last bool) {
	now := s.now()
	records, _ := s.Records()
	if s.Review != nil {
		s.Review(records, now)
	}
	if s.configMap != nil && s.isDue(now, last) {
		s.save(ctx, now)
	}
}

func (s *Store) isDue(now time.Time, last bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Making the ConfigMap and noting a loss do not wait for the allowance: until then, a loss could go untold.
	urgent := s.stored == nil || !s.stored.exists || s.lostUntil.After(s.stored.lostUntil)
	adding := len(s.unsaved) > 0 && (last || s.allowance.Left(now))
	return (urgent || adding) && (last || !now.Before(s.retryAt))
}

func (s *Store) save(ctx context.Context, now time.Time) {
	var (
		next   contents
		adding []Record
	)
	size, err := s.configMap.Update(ctx, func(values map[string]string) (map[string]string, error) {
		stored := decode(values)
		s.mu.Lock()
		s.see(stored)
		next, adding = stored, slices.Clone(s.unsaved)
		next.full, next.lostUntil = stored.full || s.full, later(stored.lostUntil, s.lostUntil)
		s.mu.Unlock()

		// Every replica records the same pause.
		added := without(slices.Clone(adding), stored.records)
		switch {
		case errors.Is(stored.problem, errLaterFormat):
			return nil, stored.problem
		case stored.exists && len(added) == 0 && next.lostUntil.Equal(stored.lostUntil):
			return nil, nil
		case !stored.exists:
			next.since = later(s.started, next.lostUntil)
		}
		next.records = slices.Concat(stored.records, added)
		changes := next.encode()
		if stored.damaged() {
			s.log.Warn("the ConfigMap "+ConfigMapName+" is damaged, so its data is set aside under the key "+
				cmstore.DamagedKey(recordsKey), zap.Error(stored.problem))
			cmstore.SetAside(changes, recordsKey, values[recordsKey], maxStoredBytes)
		}
		return changes, nil
	})
	s.allowance.Spend(now, size)

	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil && s.saveError == nil {
		s.log.Warn("cannot store the audit's kept records, so they would not outlive this process", zap.Error(err))
	}
	s.saveError = err
	if err != nil {
		s.retryAt = now.Add(retryEvery)
		return
	}
	s.stored, s.unsaved, s.all = &next, without(s.unsaved, adding), nil
}

// without removes the copies of others from records, in place.
func without(records, others []Record) []Record {
	known := make(map[Identity]bool, len(others))
	for i := range others {
		known[others[i].Identity()] = true
	}
	return slices.DeleteFunc(records, func(r Record) bool { return known[r.Identity()] })
}
