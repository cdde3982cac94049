package certs

import (
	"context"
	"crypto/tls"
	"errors"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/bundleguard/bundleguard/internal/kube"
)

// Managed serves from a CA that the replicas keep in one Secret. Each replica signs its own leaf, whose key never
// leaves its memory.
type Managed struct {
	*reconciler
	secret       *caSecret
	followSecret func(context.Context) error

	leaf atomic.Pointer[tls.Certificate]
	// issuer signed the leaf. During a change of CA it is the old one.
	issuer *authority
}

// NewManaged sends nothing until Start.
func NewManaged(cluster Cluster, client typedcorev1.SecretInterface) *Managed {
	m := &Managed{reconciler: newReconciler(cluster)}
	stored := kube.Follow(client, SecretName, &corev1.Secret{}, func(*corev1.Secret, bool) { m.noteChange() })
	m.secret = &caSecret{client: client, namespace: cluster.Namespace, stored: stored.Get, log: cluster.Log}
	m.followers, m.followSecret = append(m.followers, stored), stored.Start
	return m
}

// Start keeps the CA, the leaf and the caBundle current until ctx ends. It retries whatever fails.
func (m *Managed) Start(ctx context.Context) error {
	go m.run(ctx, m.step)
	return m.followSecret(ctx)
}

// Certificate returns the leaf in service, or nil before there is one.
func (m *Managed) Certificate() *tls.Certificate { return m.leaf.Load() }

// step updates the CA, the leaf and the caBundle. It carries on after a failure, so that the leaf is renewed even if
// the cluster takes no writes.
func (m *Managed) step(ctx context.Context, now time.Time) error {
	shared, secretErr := m.secret.current(ctx, now)
	if shared == nil {
		shared = m.issuer
	}
	if shared == nil {
		return secretErr
	}

	issuer := m.issuer
	if issuer == nil || now.After(issuer.cert.NotAfter) || m.publisher.trustedFor(shared.cert, now) >= m.Overlap {
		issuer = shared
	}
	leafErr := m.serveFrom(issuer, now)
	publishErr := m.publisher.publish(ctx, bundle{issuer.cert, shared.cert}, now)
	if leafErr == nil {
		m.readyOnceTrusted(bundle{issuer.cert}, now)
	}
	return errors.Join(secretErr, leafErr, publishErr)
}

func (m *Managed) serveFrom(issuer *authority, now time.Time) error {
	if current := m.leaf.Load(); current != nil && m.issuer.cert.Equal(issuer.cert) {
		canLastLonger := current.Leaf.NotAfter.Before(issuer.cert.NotAfter)
		if !canLastLonger || !dueForRenewal(current.Leaf, now) {
			return nil
		}
	}
	leaf, err := issuer.issue(m.serviceName(), now)
	if err != nil {
		return err
	}
	m.issuer = issuer
	m.leaf.Store(leaf)
	m.Log.Info("serving a new certificate", zap.String("issuer", issuer.cert.Subject.CommonName),
		zap.Time("expires", leaf.Leaf.NotAfter))
	return nil
}
