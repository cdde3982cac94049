package pause

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/bundleguard/bundleguard/internal/kube"
)

// Switch is a replica's view of the pause.
type Switch struct {
	namespace string
	stored    *kube.Followed[*corev1.ConfigMap]
	current   atomic.Pointer[Pause]
	now       func() time.Time
	log       *zap.Logger
}

// NewSwitch sends nothing until Run.
func NewSwitch(client kubernetes.Interface, namespace string, now func() time.Time, log *zap.Logger) *Switch {
	s := &Switch{namespace: namespace, now: now, log: log}
	s.stored = kube.Follow(client.CoreV1().ConfigMaps(namespace), ConfigMapName, &corev1.ConfigMap{}, s.changed)
	return s
}

// Run follows the ConfigMap until ctx ends.
func (s *Switch) Run(ctx context.Context) { s.stored.Run(ctx) }

// Ready fails until the switch has been read, so that a replica which starts during a pause never enforces.
func (s *Switch) Ready() error {
	if !s.stored.Synced() {
		return fmt.Errorf("cannot yet read the ConfigMap %s/%s: check the API server's address and the ServiceAccount's rights", s.namespace, ConfigMapName)
	}
	return nil
}

// State reports whether the guard is paused, and until when: zero for no end. It takes no lock.
func (s *Switch) State() (paused bool, until time.Time) {
	if p := s.current.Load(); p != nil && p.ActiveAt(s.now()) {
		return true, p.Until
	}
	return false, time.Time{}
}

func (s *Switch) changed(configMap *corev1.ConfigMap, found bool) {
	if !found {
		s.current.Store(nil)
		s.log.Info("resumed")
		return
	}
	p, err := Read(configMap)
	s.current.Store(&p)
	reason := zap.String("reason", p.Reason)
	switch {
	case err != nil:
		s.log.Warn("paused with no end", zap.Error(err), reason)
	case p.Until.IsZero():
		s.log.Warn("paused with no end", reason)
	case p.ActiveAt(s.now()):
		s.log.Warn("paused", zap.Time("until", p.Until), reason)
	default:
		s.log.Info("not paused: the pause has ended", zap.Time("until", p.Until), reason)
	}
}
