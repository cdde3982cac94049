package certs

import (
	"context"
	"fmt"
	"maps"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/bundleguard/bundleguard/internal/kube"
)

// SecretName is the Secret that holds the guard's own CA.
const SecretName = kube.GuardName + "-ca"

// caSecret is the CA that all replicas share.
type caSecret struct {
	client    typedcorev1.SecretInterface
	namespace string
	stored    func() (secret *corev1.Secret, found bool)
	log       *zap.Logger
}

// current returns the shared CA, after making or renewing it if need be. When a renewal fails it returns the
// error together with the old CA, which is still good.
func (s *caSecret) current(ctx context.Context, now time.Time) (*authority, error) {
	secret, found := s.stored()
	if !found {
		// An apply, unlike a create, carries the name in its URL, so RBAC can hold the guard to this one Secret.
		// It sets no data, so it does no harm when another replica was first.
		empty := applycorev1.Secret(SecretName,
			s.namespace).WithLabels(map[string]string{"app.kubernetes.io/name": kube.GuardName})
		var err error
		secret, err = s.client.Apply(ctx, empty, metav1.ApplyOptions{FieldManager: kube.GuardName, Force: true})
		if err != nil {
			return nil, fmt.Errorf("creating the Secret %s/%s: %w", s.namespace, SecretName, err)
		}
	}

	old, unusable := readAuthority(secret.Data, now)
	if unusable == nil && !dueForRenewal(old.cert, now) {
		return old, nil
	}
	ca, err := s.replace(ctx, secret, now)
	if err != nil {
		return old, fmt.Errorf("storing a new CA in the Secret %s/%s: %w", s.namespace, SecretName, err)
	}
	if unusable != nil && len(secret.Data) > 0 {
		s.log.Warn("replaced a CA that could not be used", zap.String("secret", SecretName), zap.Error(unusable))
	}
	s.log.Info("stored a new CA", zap.String("secret", SecretName), zap.Time("expires", ca.cert.NotAfter))
	return ca, nil
}

// replace writes on the condition that the Secret is as it was read. The loser of a race gets a conflict, and
// finds the winner's CA at its next look.
func (s *caSecret) replace(ctx context.Context, secret *corev1.Secret, now time.Time) (*authority, error) {
	ca, err := newAuthority(now)
	if err != nil {
		return nil, err
	}
	data, err := ca.data()
	if err != nil {
		return nil, err
	}
	secret = secret.DeepCopy()
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	maps.Copy(secret.Data, data)
	if _, err := s.client.Update(ctx, secret, metav1.UpdateOptions{FieldManager: kube.GuardName}); err != nil {
		return nil, err
	}
	return ca, nil
}
