package source

import (
	"bytes"
	"cmp"
	"math"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/cmd/coverage"
	"github.com/bundleguard/bundleguard/internal/printers"
	"github.com/bundleguard/bundleguard/internal/review"
)

// maxStateBytes bounds the earlier states that are kept to compare with: 400 Bundles of the largest size.
const maxStateBytes = 512 << 20

// States turns the states that objects were stored in, one after another, into the writes that led to them.
type States struct {
	*Simulation
	latest     *simplelru.LRU[string, parsedState]
	bytes      int
	uncompared int64
}

type parsedState struct {
	*dedupe.Document
	text []byte
}

// State is an object as it was stored.
type State struct {
	// Key tells objects apart.
	Key      string
	Kind     schema.GroupKind
	Resource string
	// JSON has no resourceVersion, which etcd does not store either.
	JSON []byte
	// Bytes is what it took in etcd. Zero means as much as its JSON.
	Bytes  int64
	Create bool
	// Opaque means that JSON holds no more than the object's names.
	Opaque bool
}

// NewStates returns states that feed a simulation.
func NewStates(simulation *Simulation) *States {
	s := &States{Simulation: simulation}
	// NewLRU fails only for a size below one.
	s.latest, _ = simplelru.NewLRU(math.MaxInt, func(_ string, gone parsedState) { s.bytes -= gone.Len() })
	return s
}

// Remember keeps a state to compare the next one with, and returns it with the one before.
func (s *States) Remember(state State) (before, after *dedupe.Document, err error) {
	earlier, _ := s.latest.Peek(state.Key)
	after, err = dedupe.Read(state.JSON, earlier.Document)
	if err != nil {
		return nil, nil, err
	}
	s.Forget(state.Key)
	s.latest.Add(state.Key, parsedState{after, state.JSON})
	s.bytes += after.Len()
	for s.bytes > maxStateBytes {
		s.latest.RemoveOldest()
	}
	return earlier.Document, after, nil
}

// Text returns the JSON of an object's latest state, or nil.
func (s *States) Text(key string) []byte {
	state, _ := s.latest.Peek(key)
	return state.text
}

// Forget drops an object's state.
func (s *States) Forget(key string) { s.latest.Remove(key) }

// Write counts the write that led to a state, and returns the request that would have made it.
func (s *States) Write(state State) (*review.Request, error) {
	before, after, err := s.Remember(state)
	if err != nil {
		return nil, err
	}
	request := &review.Request{
		Group:     state.Kind.Group,
		Kind:      state.Kind.Kind,
		Resource:  state.Resource,
		Operation: admissionv1.Create,
		Incoming:  after,
	}
	var paths []string
	if !state.Create {
		request.Operation, request.Stored = admissionv1.Update, cmp.Or(before, after)
		rules := s.config.Kinds.Get(request.Group, request.Kind).Rules(request.Stored, after)
		paths = dedupe.Classify(request.Stored, after, dedupe.Main, rules).Paths
		// A state does not say which endpoint was written. Unless status alone differs, it was the object itself.
		if len(paths) == 0 && !bytes.Equal(request.Stored.Field("status"), after.Field("status")) {
			request.Subresource, paths = "status", dedupe.Classify(request.Stored, after, dedupe.Status, rules).Paths
		}
	}
	request.User = writerOf(request.Stored, after, request.Subresource, paths)

	d := s.Decide(request)
	uncompared := !state.Create && before == nil
	if uncompared && !state.Opaque {
		s.uncompared++
	}
	if uncompared || state.Opaque {
		d.Class = dedupe.Change
	}
	if uncompared || s.mode == Count && d.Class != dedupe.Relabel {
		d.Outcome, d.AvoidedBytes = admission.Outcome{Action: admission.Pass}, 0
	}
	d.Bytes = cmp.Or(state.Bytes, max(d.Bytes, int64(after.Len())))
	d.StoredBytes, d.AvoidedBytes = d.Bytes, min(d.AvoidedBytes, d.Bytes) // Whatever its class, it was stored.
	s.OnDecision(d)
	return request, nil
}

// Describe says what could not be compared.
func (s *States) Describe(covered *coverage.Coverage) {
	if s.uncompared > 0 {
		covered.Gapf("%s had no earlier state to compare with, and count as changes with no path. "+
			"Up to %s of states are kept; narrow a sample with -n.",
			printers.Count(s.uncompared, "write"), printers.Bytes(maxStateBytes))
	}
}
