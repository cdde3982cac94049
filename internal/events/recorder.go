package events

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/bundleguard/bundleguard/internal/budget"
	"github.com/bundleguard/bundleguard/internal/kube"
)

// NewRecorder returns a recorder that works until ctx ends, and charges what it stores to the allowance.
func NewRecorder(ctx context.Context, events typedcorev1.EventInterface, a *budget.Allowance) record.EventRecorder {
	// The Queue has dropped the repeats, so the recorder is not to combine or drop what is left.
	correlation := record.CorrelatorOptions{MaxEvents: maxSent, BurstSize: maxSent, LRUCacheSize: maxQueued}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(correlation))
	broadcaster.StartRecordingToSink(sink{&typedcorev1.EventSinkImpl{Interface: events}, a})
	return broadcaster.NewRecorder(runtime.NewScheme(), corev1.EventSource{Component: kube.GuardName})
}

type sink struct {
	record.EventSink
	allowance *budget.Allowance
}

func (s sink) Create(event *corev1.Event) (*corev1.Event, error) {
	stored, err := s.EventSink.Create(event)
	if err == nil {
		s.allowance.Spend(time.Now(), stored.Size())
	}
	return stored, err
}

// Patch is how the recorder repeats an Event. The guard may only create them, so the repeat becomes a new one.
func (s sink) Patch(event *corev1.Event, _ []byte) (*corev1.Event, error) {
	repeat := event.DeepCopy()
	repeat.Name, repeat.GenerateName, repeat.ResourceVersion = "", kube.GuardName+"-", ""
	return s.Create(repeat)
}
