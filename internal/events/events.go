// Package events puts size refusals and warnings where a Bundle's author looks: in Events on its GitRepo or HelmOp.
//
// client-go's recorder sends them. It limits each object's Events and not their sum, and cannot wait for an owner's
// UID, so a queue stands in front of it.
package events

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/record"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

const (
	// repeatAfter is how long the same Event is not sent again. The API server keeps one for an hour.
	repeatAfter = 30 * time.Minute
	// uidWait is how long an Event waits for its owner's status to be written, as it is when the owner's job ends.
	uidWait = 30 * time.Second

	maxQueued = 256
	maxSent   = 2048
	maxOwners = 10_000
	// maxMessage is the limit of events.k8s.io, through which the Event can be read too.
	maxMessage = 1024

	sendEvery = 250 * time.Millisecond
)

type reason struct {
	// priority is highest for the most urgent.
	priority int
	name     string
}

// reasons has the rules that make an Event.
var reasons = map[admission.Rule]reason{
	admission.RuleSizeLimit:     {5, "OverSizeLimit"},
	admission.RuleSizeException: {4, "SizeException"},
	admission.RuleSizeMoved:     {3, "SizeException"},
	admission.RuleEtcdLimit:     {2, "NearEtcdLimit"},
	admission.RuleSizeWarning:   {1, "NearSizeLimit"},
}

// owner's name reads namespace/name.
type owner struct{ kind, name string }

// eventKey tells one Event from another. A Bundle's BundleDeployments share its name, and so its key.
type eventKey struct {
	owner  owner
	object string
	reason reason
	// commit is set for a refusal, since each commit that fails gets an Event of its own.
	commit string
}

type queuedEvent struct {
	queuedAt time.Time
	message  string
}

// Queue holds Events until they can be sent. It is safe for concurrent use.
type Queue struct {
	recorder  record.EventRecorder
	allowance *budget.Allowance

	mu     sync.Mutex
	queued map[eventKey]queuedEvent
	sentAt *simplelru.LRU[eventKey, time.Time]
	// uids are learned from the owners' own writes, since the guard may not read them. `kubectl describe` shows only
	// the Events that have the object's UID.
	uids *simplelru.LRU[owner, types.UID]
}

// NewQueue sends nothing until Start.
func NewQueue(recorder record.EventRecorder, allowance *budget.Allowance) *Queue {
	q := &Queue{recorder: recorder, allowance: allowance, queued: map[eventKey]queuedEvent{}}
	// These fail only for a size below one.
	q.sentAt, _ = simplelru.NewLRU[eventKey, time.Time](maxSent, nil)
	q.uids, _ = simplelru.NewLRU[owner, types.UID](maxOwners, nil)
	return q
}

// OnDecision queues the Event that a decision calls for, if any. It never waits for the API server.
func (q *Queue) OnDecision(d *admission.Decision) {
	kind, name := d.Object.Source()
	reason, hasReason := reasons[d.Rule]
	// In observe mode the guard only records.
	makesEvent := hasReason && d.Mode != config.Observe && len(d.Message)+len(d.Warnings) > 0
	isOwner := kind == d.Object.Kind
	if !d.Counted() || kind == "" || !isOwner && !makesEvent {
		return
	}

	key := eventKey{owner: owner{kind, name}, object: d.Object.Name, reason: reason}
	if d.Action == admission.Reject {
		key.commit = d.Object.Commit
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if isOwner {
		q.uids.Add(key.owner, types.UID(d.Object.UID))
	}
	if makesEvent {
		q.add(key, d)
	}
}

func (q *Queue) add(key eventKey, d *admission.Decision) {
	_, isQueued := q.queued[key]
	sentAt, wasSent := q.sentAt.Peek(key)
	if isQueued || wasSent && d.Time.Sub(sentAt) < repeatAfter {
		return
	}
	// Warnings may take only half of the room, so that they cannot keep a refusal out.
	if len(q.queued) >= maxQueued || d.Action != admission.Reject && len(q.queued) >= maxQueued/2 {
		return
	}
	message := cmp.Or(d.Message, strings.Join(d.Warnings, "; "))
	if commit := d.Object.Commit; commit != "" {
		message = fmt.Sprintf("Commit %.12s: %s", commit, message)
	}
	if len(message) > maxMessage {
		const more = "... (`bundleguard audit -o wide` has all of it)"
		message = strings.ToValidUTF8(message[:maxMessage-len(more)], "") + more
	}
	q.queued[key] = queuedEvent{d.Time, message}
}

// WarnOnConfigMap sends an Event about one of the guard's own ConfigMaps at once. The caller keeps these rare.
func (q *Queue) WarnOnConfigMap(namespace, name, reason, message string) {
	object := &corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: namespace, Name: name}
	q.recorder.Event(object, corev1.EventTypeWarning, reason, message)
}

// Start sends Events, as fast as the allowance lets it, until ctx ends.
func (q *Queue) Start(ctx context.Context) error {
	wait.Until(func() { q.sendNext(time.Now()) }, sendEvery, ctx.Done())
	return nil
}

// sendNext sends the most urgent Event that has its owner's UID, or has waited long enough for it.
func (q *Queue) sendNext(now time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	maps.DeleteFunc(q.queued, func(_ eventKey, e queuedEvent) bool { return now.Sub(e.queuedAt) > repeatAfter })
	ready := slices.DeleteFunc(slices.Collect(maps.Keys(q.queued)), func(key eventKey) bool {
		return !q.uids.Contains(key.owner) && now.Sub(q.queued[key].queuedAt) < uidWait
	})
	if len(ready) == 0 || !q.allowance.Left(now) {
		return
	}
	key := slices.MinFunc(ready, func(a, b eventKey) int {
		return cmp.Or(b.reason.priority-a.reason.priority, q.queued[a].queuedAt.Compare(q.queued[b].queuedAt))
	})

	uid, _ := q.uids.Get(key.owner)
	namespace, name, _ := strings.Cut(key.owner.name, "/")
	object := &corev1.ObjectReference{
		APIVersion: fleet.Group + "/" + fleet.Version, Kind: key.owner.kind, Namespace: namespace, Name: name, UID: uid,
	}
	q.recorder.Event(object, corev1.EventTypeWarning, key.reason.name, q.queued[key].message)
	delete(q.queued, key)
	q.sentAt.Add(key, now)
}
