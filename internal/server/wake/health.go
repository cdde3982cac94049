package wake

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/bundleguard/bundleguard/internal/admission/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

const (
	// checkEvery is how often the right to wake is checked, and recheckEvery how often while it is missing.
	checkEvery   = time.Minute
	recheckEvery = 5 * time.Second
	// failureCounts is how long a failed wake stops a kind from being deferred, unless a later one succeeds.
	failureCounts = time.Minute
	// mostListed bounds the objects that a Status names.
	mostListed = 10
)

var errUnchecked = errors.New("the right to wake has not been checked yet")

// health is whether one kind can be woken.
type health struct {
	through            *fleet.Kind
	forbidden, failure error
	checkAt, failedAt  time.Time
}

func (h *health) problem(now time.Time) error {
	if h.forbidden == nil && now.Sub(h.failedAt).Abs() < failureCounts {
		return h.failure
	}
	return h.forbidden
}

func (w *Waker) checkRights(ctx context.Context) {
	for kind, h := range w.kinds {
		if w.Now().Before(h.checkAt) {
			continue
		}
		err := w.Cluster.MayTouch(ctx, h.through)
		if ctx.Err() != nil {
			return
		}
		if h.checkAt = w.Now().Add(checkEvery); err != nil {
			h.checkAt = w.Now().Add(recheckEvery)
		}
		if before := w.setForbidden(h, err); err != nil && (before == nil || errors.Is(before, errUnchecked)) {
			w.Log.Warn("cannot wake Fleet, so this kind is not deferred", zap.Stringer("kind", kind), zap.Error(err))
		}
	}
}

func (w *Waker) setForbidden(h *health, err error) (before error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	before, h.forbidden = h.forbidden, err
	return before
}

// Ready fails until the rights have been checked once, whatever came of it. A nil Waker has none to check.
func (w *Waker) Ready() error {
	if w == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, h := range w.kinds {
		if errors.Is(h.forbidden, errUnchecked) {
			return errUnchecked
		}
	}
	return nil
}

// Counts are what a waker has done since it started.
type Counts struct {
	Wakes    int64 `json:"wakes"`
	Failures int64 `json:"failures"`
	// WakeBytes and RecordBytes are what its own writes added to etcd.
	WakeBytes   int64 `json:"wakeBytes"`
	RecordBytes int64 `json:"recordBytes"`
}

// Status is what is behind, and whether wakes work.
type Status struct {
	Counts
	Kinds []KindStatus `json:"kinds"`
	// Oldest names the objects that have been behind the longest.
	Oldest []Behind `json:"oldest,omitempty"`
	// RecordProblem is why what is behind would not outlive a crash.
	RecordProblem string `json:"recordProblem,omitempty"`
}

// KindStatus is the state of one budgeted kind.
type KindStatus struct {
	Kind   string `json:"kind"`
	Behind int    `json:"behind"`
	// Failing counts those of them whose last wake failed.
	Failing int `json:"failing"`
	// Since is when the one that has been behind the longest fell behind.
	Since time.Time `json:"since,omitzero"`
	// Problem is why the kind cannot be woken.
	Problem string `json:"problem,omitempty"`
}

// Behind is an object whose stored status is not the latest.
type Behind struct {
	Object string    `json:"object"`
	Since  time.Time `json:"since"`
}

// Status takes stock. A nil Waker is that of a guard with no connection to the cluster.
func (w *Waker) Status() (s Status) {
	if w == nil {
		for _, kind := range config.Defaults().Kinds.Where((*fleet.Kind).Deferred) {
			s.Kinds = append(s.Kinds, KindStatus{Kind: kind.String(), Problem: NoCluster})
		}
		return s
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	s.Counts, s.RecordProblem = w.counts, text(w.recordProblem)
	for kind, h := range w.kinds {
		k := KindStatus{Kind: kind.String(), Problem: text(h.problem(w.Now()))}
		for ref, e := range w.entries {
			if ref.Kind != kind || !e.behind() {
				continue
			}
			k.Behind, k.Failing = k.Behind+1, k.Failing+min(e.failures, 1)
			if k.Since.IsZero() || e.behindSince.Before(k.Since) {
				k.Since = e.behindSince.UTC()
			}
			s.Oldest = append(s.Oldest, Behind{ref.String(), e.behindSince.UTC()})
		}
		s.Kinds = append(s.Kinds, k)
	}
	slices.SortFunc(s.Kinds, func(a, b KindStatus) int { return strings.Compare(a.Kind, b.Kind) })
	slices.SortFunc(s.Oldest, func(a, b Behind) int { return cmp.Or(a.Since.Compare(b.Since), strings.Compare(a.Object, b.Object)) })
	s.Oldest = s.Oldest[:min(len(s.Oldest), mostListed)]
	return s
}

// NoCluster is the problem of a guard that was started with --cert-dir alone.
const NoCluster = "the guard has no connection to the cluster; run it in a pod, or with --kubeconfig"

func text(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
