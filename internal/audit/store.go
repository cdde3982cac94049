package audit

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"io"
	"slices"
	"strconv"
	"strings"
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
	recordsKey    = "audit.jsonl.gz"
	// fullKey says that some record has had to make room.
	fullKey = "full"

	maxStored = 200
	// maxStoredBytes is after gzip, and maxStoredText before.
	maxStoredBytes = 24 << 10
	maxStoredText  = 4 << 20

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

	mu sync.Mutex
	// watched is the value of recordsKey that the watch showed last.
	watched         string
	stored, unsaved []Record
	// all is both together, or nil if either has changed. It is replaced and never changed, so readers need no copy.
	all  []Record
	full bool
	// saveError is why the last save failed, and retryAt when to try again.
	saveError error
	retryAt   time.Time
}

// NewStore sends nothing until Start. configMaps may be nil.
func NewStore(configMaps typedcorev1.ConfigMapInterface, allowance *budget.Allowance, log *zap.Logger) *Store {
	s := &Store{allowance: allowance, log: log}
	if configMaps != nil {
		s.configMap = cmstore.New(configMaps, ConfigMapName)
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
	// Problem is why the latest are not stored.
	Problem string `json:"problem,omitempty"`
}

// Records returns all that are kept, oldest first. The caller must not change them.
func (s *Store) Records() ([]Record, StoreState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.followWatch()
	if s.all == nil {
		s.all = Distinct(slices.Concat(s.stored, s.unsaved))
	}
	state := StoreState{Stored: s.configMap != nil, Full: s.full}
	switch {
	case s.saveError != nil:
		state.Problem = s.saveError.Error()
	case !s.Synced():
		state.Problem = "cannot read the ConfigMap " + ConfigMapName + "; upgrade the chart, which grants that"
	}
	return s.all, state
}

// Synced reports whether Records includes what earlier processes kept.
func (s *Store) Synced() bool { return s.configMap == nil || s.configMap.Values() != nil }

// followWatch decodes the ConfigMap if it has changed. The caller holds the lock.
func (s *Store) followWatch() {
	if s.configMap == nil {
		return
	}
	values := s.configMap.Values()
	if values[recordsKey] == s.watched {
		return
	}
	s.watched = values[recordsKey]
	s.stored, s.all = s.decode(values), nil
	s.full = s.full || values[fullKey] == "true"
}

// Start saves new records, as fast as the allowance lets it, until ctx ends. It saves the rest before it returns.
func (s *Store) Start(ctx context.Context) error {
	cmstore.SaveEvery(ctx, s.configMap, saveEvery, func(ctx context.Context, last bool) {
		now := time.Now()
		if s.Review != nil {
			records, _ := s.Records()
			s.Review(records, now)
		}
		if s.configMap != nil && (last || now.After(s.retryAt) && s.allowance.Left(now)) {
			s.save(ctx, now)
		}
	})
	return nil
}

func (s *Store) save(ctx context.Context, now time.Time) {
	s.mu.Lock()
	adding, full := slices.Clone(s.unsaved), s.full
	s.mu.Unlock()
	if len(adding) == 0 {
		return
	}

	var saved []Record
	size, err := s.configMap.Update(ctx, func(values map[string]string) (map[string]string, error) {
		saved = s.decode(values)
		added := without(slices.Clone(adding), saved)
		if len(added) == 0 {
			return nil, nil // Another replica has recorded the same pause.
		}
		all := append(saved, added...)
		var packed []byte
		saved, packed = encodeToFit(all)
		full = full || values[fullKey] == "true" || len(saved) < len(Distinct(all))
		return map[string]string{recordsKey: string(packed), fullKey: strconv.FormatBool(full)}, nil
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
	s.stored, s.unsaved, s.all, s.full = saved, without(s.unsaved, adding), nil, s.full || full
}

// without removes the copies of others from records, in place.
func without(records, others []Record) []Record {
	known := make(map[Identity]bool, len(others))
	for i := range others {
		known[others[i].Identity()] = true
	}
	return slices.DeleteFunc(records, func(r Record) bool { return known[r.Identity()] })
}

// encodeToFit returns the records that fit, and a gzipped audit file of them, which `bundleguard audit` reads like any
// other.
func encodeToFit(records []Record) ([]Record, []byte) {
	for n := maxStored; ; n = len(records) * 9 / 10 {
		records, _ = Trim(slices.Clone(records), n)
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		for i := range records {
			_ = json.NewEncoder(packer).Encode(&records[i]) // Neither a record nor a buffer can fail.
		}
		_ = packer.Close()
		if packed.Len() <= maxStoredBytes {
			return records, packed.Bytes()
		}
	}
}

func (s *Store) decode(values map[string]string) (records []Record) {
	if values[recordsKey] == "" {
		return nil
	}
	text, err := gzip.NewReader(strings.NewReader(values[recordsKey]))
	if err == nil {
		_, err = Read(io.LimitReader(text, maxStoredText), func(record Record) error {
			records = append(records, record)
			return nil
		})
	}
	if err != nil {
		s.log.Warn("the ConfigMap "+ConfigMapName+" is damaged, and only its readable records are kept", zap.Error(err))
	}
	records, _ = Trim(records, maxStored)
	return records
}
