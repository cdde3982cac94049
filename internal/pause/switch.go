package pause

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/bundleguard/bundleguard/internal/kube"
)

// Switch is a replica's view of the pause. The zero Switch is that of a guard with no cluster, and is never paused.
type Switch struct {
	cluster *kube.Cluster
	// installed is zero if it is not known.
	installed time.Time
	stored    *kube.Followed[*corev1.ConfigMap]
	current   atomic.Pointer[Pause]
	now       func() time.Time
	log       *zap.Logger
}

// NewSwitch sends nothing until Start.
func NewSwitch(cluster *kube.Cluster, now func() time.Time, log *zap.Logger) *Switch {
	s := &Switch{cluster: cluster, now: now, log: log}
	s.stored = kube.Follow(cluster.ConfigMaps(), ConfigMapName, &corev1.ConfigMap{}, s.changed)
	return s
}

// Start follows the ConfigMap until ctx ends.
func (s *Switch) Start(ctx context.Context) error {
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, s.readInstall) // It fails only when ctx ends.
	return s.stored.Start(ctx)
}

// readInstall takes the time of the install from the guard's ServiceAccount. Upgrades keep that, and no pod can outlast
// it, since its token would not. With no such account, or no right to read it, every pause holds.
func (s *Switch) readInstall(ctx context.Context) (done bool, _ error) {
	account, err := s.cluster.Core.ServiceAccounts(s.cluster.GuardNamespace).Get(ctx, kube.GuardName,
		metav1.GetOptions{})
	if err == nil {
		s.installed = account.CreationTimestamp.Time
	}
	return err == nil || apierrors.IsNotFound(err) || apierrors.IsForbidden(err), nil
}

// Ready fails until the switch has been read, so that a replica which starts during a pause never enforces.
func (s *Switch) Ready() error {
	if s.stored != nil && !s.stored.Synced() {
		return fmt.Errorf("cannot yet read the ConfigMap %s/%s: "+
			"check the API server's address and the ServiceAccount's rights", s.cluster.GuardNamespace, ConfigMapName)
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

// Last returns the latest pause, which may have ended, or nil. The caller must not change it.
func (s *Switch) Last() *Pause { return s.current.Load() }

func (s *Switch) changed(configMap *corev1.ConfigMap, found bool) {
	if !found {
		if p := s.current.Load(); p != nil && p.ActiveAt(s.now()) {
			ended := *p
			ended.Resumed = s.now()
			s.current.Store(&ended)
		}
		s.log.Info("resumed")
		return
	}
	p, err := Read(configMap)
	reason := zap.String("reason", p.Reason)
	if p.Since.Before(s.installed) {
		s.log.Warn("ignoring a pause that is left from an earlier install", zap.Time("since", p.Since), reason)
		return
	}
	if before := s.current.Swap(&p); before != nil && before.ID == p.ID && p.ResumedBy != "" {
		return // It is about to be deleted.
	}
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
