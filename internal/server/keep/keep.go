// Package keep holds on to the audit's rare records, such as size refusals and pauses, in one small ConfigMap. Routine
// records never displace them there, and they outlive the pod with no volume.
package keep

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"io"
	"slices"
	"strconv"
	"sync"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/kube"
)

const (
	// ConfigMapName is in the guard's namespace. It is no part of the chart, so an upgrade leaves it alone.
	ConfigMapName = kube.GuardName + "-audit"
	recordsKey    = "audit.jsonl.gz"
	// fullKey says that some record has had to make room.
	fullKey = "full"

	maxRecords = 200
	// maxBytes is after gzip, and maxText before.
	maxBytes = 24 << 10
	maxText  = 4 << 20

	saveEvery      = 250 * time.Millisecond
	reviewEvery    = time.Second
	retryEvery     = 5 * time.Second
	requestTimeout = 5 * time.Second
)

// Store is safe for concurrent use.
type Store struct {
	// Review, if set before Run, is shown all records once a second and at the end, and may add more.
	Review func([]audit.Record, time.Time)

	// configMaps and stored are nil for a guard with no cluster, which keeps the records in memory.
	configMaps typedcorev1.ConfigMapInterface
	stored     *kube.Followed[*corev1.ConfigMap]
	allowance  *budget.Allowance
	log        *zap.Logger

	mu sync.Mutex
	contents
	unsaved []audit.Record
	problem error
}

// contents are the ConfigMap's records, as of version.
type contents struct {
	records []audit.Record
	version string
	full    bool
}

// New sends nothing until Run. configMaps may be nil.
func New(configMaps typedcorev1.ConfigMapInterface, allowed *budget.Allowance, log *zap.Logger) *Store {
	s := &Store{configMaps: configMaps, allowance: allowed, log: log}
	if configMaps != nil {
		s.stored = kube.Follow(configMaps, ConfigMapName, &corev1.ConfigMap{}, s.changed)
	}
	return s
}

// Add never waits for the API server.
func (s *Store) Add(record audit.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unsaved = append(s.unsaved, record); len(s.unsaved) >= 2*maxRecords {
		s.unsaved, _ = audit.Trim(s.unsaved, maxRecords)
		s.full = true
	}
}

// State says how well the records are kept.
type State struct {
	// Stored means that they outlive the process, and that all replicas share them.
	Stored bool `json:"stored"`
	// Full means that older ones have had to make room.
	Full bool `json:"full"`
	// Problem is why the latest are not stored.
	Problem string `json:"problem,omitempty"`
}

// Records returns all that are kept, oldest first.
func (s *Store) Records() ([]audit.Record, State) {
	state := State{Stored: s.stored != nil}
	if !s.Synced() {
		state.Problem = "cannot read the ConfigMap " + ConfigMapName + "; upgrade the chart, which grants that"
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if state.Full = s.full; s.problem != nil {
		state.Problem = s.problem.Error()
	}
	return audit.Distinct(slices.Concat(s.records, s.unsaved)), state
}

// Synced reports whether Records includes what earlier processes kept.
func (s *Store) Synced() bool { return s.stored == nil || s.stored.Synced() }

func (s *Store) changed(configMap *corev1.ConfigMap, found bool) {
	if !found {
		configMap = &corev1.ConfigMap{}
	}
	records, err := decode(configMap.BinaryData[recordsKey])
	if err != nil {
		s.log.Warn("the ConfigMap "+ConfigMapName+" is damaged, and only its readable records are kept", zap.Error(err))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records, s.version = records, configMap.ResourceVersion
	s.full = s.full || configMap.Data[fullKey] == "true"
}

// Run saves new records, as fast as the allowance lets it, until ctx ends. It then takes up to timeout to save the
// rest.
func (s *Store) Run(ctx context.Context, timeout time.Duration) {
	go wait.Until(s.review, reviewEvery, ctx.Done())
	if s.stored == nil {
		<-ctx.Done()
		s.review()
		return
	}
	last, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	context.AfterFunc(ctx, func() { time.AfterFunc(timeout, stop) })
	go func() { _ = s.stored.Start(last) }()

	var retryAt time.Time
	wait.Until(func() {
		if now := time.Now(); now.After(retryAt) && s.allowance.Left(now) {
			if _, err := s.save(last); err != nil {
				retryAt = now.Add(retryEvery)
			}
		}
	}, saveEvery, ctx.Done())
	s.review()
	// An error has been logged, and the records are in the audit's own output too.
	_ = wait.PollUntilContextCancel(last, saveEvery/5, true, s.save)
}

func (s *Store) review() {
	if s.Review != nil {
		records, _ := s.Records()
		s.Review(records, time.Now())
	}
}

// save reports whether nothing is left to save. It adds to the version that it knows, so if another replica was first,
// it fails and is done again once that one's records have arrived.
func (s *Store) save(ctx context.Context) (done bool, err error) {
	next, adding := s.withUnsaved()
	if len(adding) == 0 || !s.Synced() {
		return true, nil
	}

	written, err := s.write(ctx, next)
	if apierrors.IsConflict(err) {
		return false, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil && s.problem == nil {
		s.log.Warn("cannot store the audit's kept records, so they would not outlive this process", zap.Error(err))
	}
	if s.problem = err; written == nil {
		return false, err
	}
	if s.version == next.version { // The watch has yet to show this write.
		s.records, s.version = written.records, written.version
	}
	s.unsaved = without(s.unsaved, adding)
	return len(s.unsaved) == 0, nil
}

func (s *Store) withUnsaved() (next contents, adding []audit.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsaved = without(s.unsaved, s.records)
	return contents{slices.Concat(s.records, s.unsaved), s.version, s.full}, slices.Clone(s.unsaved)
}

// write returns nil if it has only made the ConfigMap.
func (s *Store) write(ctx context.Context, next contents) (*contents, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if next.version == "" {
		return nil, kube.MakeConfigMap(ctx, s.configMaps, ConfigMapName)
	}

	records, dropped := audit.Trim(next.records, maxRecords)
	packed := encode(records)
	for len(packed) > maxBytes {
		records, dropped = audit.Trim(records, len(records)*9/10)
		packed = encode(records)
	}
	patch, _ := json.Marshal(corev1.ConfigMap{ // Text and bytes always encode.
		ObjectMeta: metav1.ObjectMeta{ResourceVersion: next.version},
		BinaryData: map[string][]byte{recordsKey: packed},
		Data:       map[string]string{fullKey: strconv.FormatBool(next.full || dropped > 0)},
	})
	stored, err := s.configMaps.Patch(ctx, ConfigMapName, types.MergePatchType, patch,
		metav1.PatchOptions{FieldManager: kube.GuardName})
	if err != nil {
		return nil, err
	}
	s.allowance.Spend(time.Now(), stored.Size())
	return &contents{records: records, version: stored.ResourceVersion}, nil
}

func without(records, others []audit.Record) []audit.Record {
	if len(records) == 0 {
		return nil
	}
	known := make(map[audit.Identity]bool, len(others))
	for i := range others {
		known[others[i].Identity()] = true
	}
	return slices.DeleteFunc(records, func(r audit.Record) bool { return known[r.Identity()] })
}

// encode gives a gzipped audit file, which `bundleguard audit` reads like any other.
func encode(records []audit.Record) []byte {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	for i := range records {
		_ = json.NewEncoder(packer).Encode(&records[i]) // Neither a record nor a buffer can fail.
	}
	_ = packer.Close()
	return packed.Bytes()
}

func decode(packed []byte) (records []audit.Record, err error) {
	if len(packed) == 0 {
		return nil, nil
	}
	text, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	_, err = audit.Read(io.LimitReader(text, maxText), func(record audit.Record) error {
		records = append(records, record)
		return nil
	})
	records, _ = audit.Trim(records, maxRecords)
	return records, err
}
