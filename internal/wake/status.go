package wake

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

// mostListed bounds the objects that a Status names.
const mostListed = 10

// Counts are what a waker has done since it started.
type Counts struct {
	Wakes    int64 `json:"wakes"`
	Failures int64 `json:"failures"`
	// WakeBytes and CheckpointBytes are what its own writes added to etcd.
	WakeBytes       int64 `json:"wakeBytes"`
	CheckpointBytes int64 `json:"recordBytes"`
}

// Status is what is behind, and whether wakes work.
type Status struct {
	Counts
	Kinds []KindStatus `json:"kinds"`
	// Oldest names the objects that have been behind the longest.
	Oldest []Behind `json:"oldest,omitempty"`
	// Limit is the one that has lately kept further objects from being deferred. It is each kind's Problem too.
	Limit string `json:"limit,omitempty"`
	// CheckpointProblem is why what is behind would not outlive a crash.
	CheckpointProblem string `json:"recordProblem,omitempty"`
}

// KindStatus is the state of one budgeted kind.
type KindStatus struct {
	Kind   string `json:"kind"`
	Behind int    `json:"behind"`
	// Failing counts those of them whose last wake failed, and Failure says why for one.
	Failing int    `json:"failing"`
	Failure string `json:"failure,omitempty"`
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
	limit := w.health.recentLimit(time.Now())
	s.Counts, s.Limit, s.CheckpointProblem = w.health.counts, text(limit), text(w.checkpoint.problem)
	for _, kind := range w.Config().Kinds.Where((*fleet.Kind).Deferred) {
		k := KindStatus{Kind: kind.String(), Problem: text(cmp.Or(w.health.right(kind.GroupKind()), limit))}
		for ref, e := range w.entries {
			if ref.Kind == kind.GroupKind() && e.isBehind() {
				k.add(e)
				s.addIfOld(ref, e.behindSince.UTC())
			}
		}
		s.Kinds = append(s.Kinds, k)
	}
	return s
}

func (k *KindStatus) add(e *entry) {
	k.Behind++
	if e.failure != nil {
		k.Failing, k.Failure = k.Failing+1, max(k.Failure, e.failure.Error())
	}
	if k.Since.IsZero() || e.behindSince.Before(k.Since) {
		k.Since = e.behindSince.UTC()
	}
}

func (s *Status) addIfOld(ref Ref, since time.Time) {
	if len(s.Oldest) == mostListed && since.After(s.Oldest[mostListed-1].Since) {
		return
	}
	s.Oldest = append(s.Oldest, Behind{ref.String(), since})
	slices.SortFunc(s.Oldest,
		func(a, b Behind) int { return cmp.Or(a.Since.Compare(b.Since), strings.Compare(a.Object, b.Object)) })
	s.Oldest = s.Oldest[:min(len(s.Oldest), mostListed)]
}

// ObjectStatus is what one replica knows of whether one object is behind.
type ObjectStatus struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Owner is the GitRepo or HelmOp that sums up a Bundle that is behind, as in "GitRepo fleet-default/shop".
	Owner string `json:"owner,omitempty"`
	// BehindSince is zero if the object is not behind, and so are the three fields after it.
	BehindSince time.Time `json:"behindSince,omitzero"`
	// DeferredAt is when the latest write was deferred.
	DeferredAt time.Time `json:"deferredAt,omitzero"`
	// WakeBy is when the wake goes out at the latest.
	WakeBy time.Time `json:"wakeBy,omitzero"`
	// Failure is why the last wake failed.
	Failure string `json:"failure,omitempty"`
	// CaughtUpAt is when Fleet last worked the status out. That outdates another replica's earlier DeferredAt.
	CaughtUpAt time.Time `json:"caughtUpAt,omitzero"`
}

// Objects returns every object that is behind, or that this replica has seen catch up. A nil Waker has none.
func (w *Waker) Objects() (objects []ObjectStatus) {
	if w == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	add := func(ref Ref) {
		o := ObjectStatus{Kind: fleet.KindName(ref.Kind), Namespace: ref.Namespace, Name: ref.Name}
		o.CaughtUpAt = w.peekInfo(ref).summedAt.UTC()
		if e := w.entries[ref]; e != nil && e.isBehind() {
			o.BehindSince, o.DeferredAt, o.WakeBy = e.behindSince.UTC(), e.markedAt.UTC(), e.scheduledAt.UTC()
			o.Failure = text(e.failure)
			if e.owner != (Ref{}) {
				o.Owner = e.owner.String()
			}
		}
		if !o.BehindSince.IsZero() || !o.CaughtUpAt.IsZero() {
			objects = append(objects, o)
		}
	}
	for ref := range w.entries {
		add(ref)
	}
	for _, ref := range w.infos.Keys() {
		if w.entries[ref] == nil {
			add(ref)
		}
	}
	return objects
}

// NoCluster is the problem of a guard that was started with --cert-dir alone.
const NoCluster = "the guard has no connection to the cluster; run it in a pod, or with --kubeconfig"

func text(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
