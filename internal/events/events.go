// Package events tells of size refusals and warnings where a Bundle's author looks: on its GitRepo or HelmOp.
// It also tells the guard's own news, in the guard's namespace.
//
// client-go's recorder limits each object's Events and not their sum, and cannot wait for an owner's UID.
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
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/kube"
)

const (
	// quietFor is how long the same thing is not said again. The API server keeps an Event for an hour.
	quietFor = 30 * time.Minute
	// uidWait is how long an Event waits for its owner's status to be written, as it is when the owner's job ends.
	uidWait = 30 * time.Second

	maxWaiting = 256
	maxSaid    = 2048
	maxOwners  = 10_000
	// maxMessage is the limit of events.k8s.io, through which the Event can be read too.
	maxMessage = 1024

	sendEvery      = 250 * time.Millisecond
	requestTimeout = 5 * time.Second
)

// reasons lists the rules that make an Event, the most urgent first.
var reasons = []struct {
	rule admission.Rule
	word string
}{
	{admission.RuleSizeLimit, "OverSizeLimit"},
	{admission.RuleSizeException, "SizeException"},
	{admission.RuleSizeMoved, "SizeException"},
	{admission.RuleEtcdLimit, "NearEtcdLimit"},
	{admission.RuleSizeWarning, "NearSizeLimit"},
}

// owner's name reads namespace/name.
type owner struct{ kind, name string }

// topic is one thing to say. A Bundle's BundleDeployments share its name, and so its topic.
type topic struct {
	owner  owner
	object string
	reason int
	// commit is set for a refusal, since each commit that fails is news.
	commit string
}

type news struct {
	at      time.Time
	message string
}

// Create stores an Event, and returns it as stored.
type Create func(context.Context, *corev1.Event) (*corev1.Event, error)

// Sender is safe for concurrent use.
type Sender struct {
	create    Create
	allowance *budget.Allowance
	log       *zap.Logger

	mu      sync.Mutex
	waiting map[topic]news
	// own is the latest of the guard's own news, until it is sent.
	own  *corev1.Event
	said *simplelru.LRU[topic, time.Time]
	// uids are learned from the owners' own writes, since the guard may not read them. `kubectl describe` shows only
	// the Events that have the object's UID.
	uids *simplelru.LRU[owner, types.UID]
}

// New sends nothing until Run.
func New(create Create, allowed *budget.Allowance, log *zap.Logger) *Sender {
	s := &Sender{create: create, allowance: allowed, log: log, waiting: map[topic]news{}}
	// These fail only for a size below one.
	s.said, _ = simplelru.NewLRU[topic, time.Time](maxSaid, nil)
	s.uids, _ = simplelru.NewLRU[owner, types.UID](maxOwners, nil)
	return s
}

// OnDecision learns from a decision. It never waits for the API server.
func (s *Sender) OnDecision(d *admission.Decision) {
	object := d.Object
	kind, name := object.Source()
	if !d.Counted() || kind == "" {
		return
	}
	to, isOwner := owner{kind, name}, kind == object.Kind

	about := topic{owner: to, object: object.Name, reason: len(reasons)}
	for i, reason := range reasons {
		// In observe mode the guard only records.
		if reason.rule == d.Rule && d.Mode != config.Observe && len(d.Message)+len(d.Warnings) > 0 {
			about.reason = i
		}
	}
	if d.Action == admission.Reject {
		about.commit = object.Commit
	}
	if !isOwner && about.reason == len(reasons) {
		return
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if isOwner {
		s.uids.Add(to, types.UID(object.UID))
	}
	if about.reason < len(reasons) {
		s.enqueue(about, d)
	}
}

func (s *Sender) enqueue(about topic, d *admission.Decision) {
	_, waits := s.waiting[about]
	if at, said := s.said.Peek(about); waits || said && d.Time.Sub(at) < quietFor {
		return
	}
	// Warnings may take only half of the room, so that they cannot keep a refusal out.
	if len(s.waiting) >= maxWaiting || d.Action != admission.Reject && len(s.waiting) >= maxWaiting/2 {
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
	s.waiting[about] = news{d.Time, message}
}

// Tell sends an Event about one of the guard's own ConfigMaps. It takes the place of one that is still waiting.
func (s *Sender) Tell(namespace, configMap, reason, message string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.own = newEvent(corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: namespace, Name: configMap},
		reason, news{time.Now(), message})
}

// Run sends Events, as fast as the allowance lets it, until ctx ends.
func (s *Sender) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) { s.send(ctx, time.Now()) }, sendEvery)
}

// send tries each Event once. The audit is the record, and an Event only points to it.
func (s *Sender) send(ctx context.Context, now time.Time) {
	if !s.allowance.Left(now) {
		return
	}
	event := s.next(now)
	if event == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stored, err := s.create(ctx, event)
	if err != nil {
		s.log.Warn("cannot create an Event", zap.String("namespace", event.Namespace), zap.Error(err))
		return
	}
	s.allowance.Spend(now, stored.Size())
}

// next takes the most urgent Event that is ready, or returns nil.
func (s *Sender) next(now time.Time) *corev1.Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	if own := s.own; own != nil {
		s.own = nil
		return own
	}
	maps.DeleteFunc(s.waiting, func(_ topic, n news) bool { return now.Sub(n.at) > quietFor })
	ready := slices.DeleteFunc(slices.Collect(maps.Keys(s.waiting)), func(t topic) bool {
		return !s.uids.Contains(t.owner) && now.Sub(s.waiting[t].at) < uidWait
	})
	if len(ready) == 0 {
		return nil
	}
	about := slices.MinFunc(
		ready,
		func(a, b topic) int { return cmp.Or(a.reason-b.reason, s.waiting[a].at.Compare(s.waiting[b].at)) },
	)
	n := s.waiting[about]
	delete(s.waiting, about)
	s.said.Add(about, now)

	uid, _ := s.uids.Get(about.owner)
	namespace, name, _ := strings.Cut(about.owner.name, "/")
	object := corev1.ObjectReference{
		APIVersion: fleet.Group + "/" + fleet.Version,
		Kind:       about.owner.kind,
		Namespace:  namespace,
		Name:       name,
		UID:        uid,
	}
	return newEvent(object, reasons[about.reason].word, n)
}

func newEvent(object corev1.ObjectReference, reason string, n news) *corev1.Event {
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: object.Namespace, GenerateName: kube.GuardName + "-"},
		InvolvedObject: object,
		Type:           corev1.EventTypeWarning, Reason: reason, Message: n.message,
		Source: corev1.EventSource{Component: kube.GuardName}, ReportingController: kube.GuardName,
		FirstTimestamp: metav1.NewTime(n.at), LastTimestamp: metav1.NewTime(n.at), Count: 1,
	}
}
