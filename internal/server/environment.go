package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"go.uber.org/zap"

	"github.com/bundleguard/bundleguard/internal/certs"
	"github.com/bundleguard/bundleguard/internal/kube"
	"github.com/bundleguard/bundleguard/internal/pause"
)

// certificates is a serving certificate that keeps itself current.
type certificates interface {
	Run(context.Context) error
	// Certificate is nil while there is none yet.
	Certificate() *tls.Certificate
	Ready() error
}

// surroundings are what the guard takes from outside: its certificate, its callers, the cluster and the pause.
type surroundings struct {
	certificates certificates
	// clients is nil when anyone may call, and cluster when there is none.
	clients      *certs.Clients
	cluster      *kube.Cluster
	pause        *pause.Switch
	registration certs.Registration
}

// newSurroundings checks the options and reads the files that they name. It sends nothing until follow.
func newSurroundings(o ClusterOptions, log *zap.Logger) (s surroundings, err error) {
	if err := o.check(); err != nil {
		return s, err
	}
	if s.pause = (&pause.Switch{}); o.usesCluster() {
		if s.cluster, err = o.connect(); err != nil {
			return s, err
		}
		s.pause, s.registration = pause.NewSwitch(s.cluster, time.Now, log), certs.NewRegistration(s.cluster)
	}
	if s.certificates, err = s.newCertificates(o, log); err == nil && o.ClientCAFile != "" {
		s.clients, err = certs.NewClients(o.ClientCAFile, o.ClientNames, log)
	}
	return s, err
}

func (s *surroundings) newCertificates(o ClusterOptions, log *zap.Logger) (certificates, error) {
	where := certs.Cluster{
		Registration: s.registration,
		Namespace:    o.namespace(),
		Overlap:      cmp.Or(o.CAOverlap, DefaultOverlap),
		Now:          time.Now,
		Log:          log,
	}
	if o.CertDir == "" {
		return certs.NewManaged(where, s.cluster.Core.Secrets(o.namespace())), nil
	}
	mounted, err := certs.NewMounted(o.CertDir)
	if err != nil || o.CAFile == "" {
		return mounted, err
	}
	return certs.NewPublished(where, mounted, o.CAFile)
}

// follow keeps the certificate and the pause current until ctx ends.
func (s *surroundings) follow(ctx context.Context) error {
	if s.cluster != nil {
		s.registration.Start(ctx)
		go s.pause.Run(ctx)
	}
	return s.certificates.Run(ctx)
}

// withTLS serves the current certificate, to the callers that are admitted.
func (s *surroundings) withTLS(listener net.Listener) net.Listener {
	// With HTTP/1.1, a body that waits for memory waits in the sender. HTTP/2 would buffer a megabyte of each.
	config := &tls.Config{
		NextProtos: []string{"http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			if cert := s.certificates.Certificate(); cert != nil {
				return cert, nil
			}
			return nil, errors.New("no certificate yet")
		},
	}
	if s.clients != nil {
		s.clients.Require(config)
	}
	return tls.NewListener(listener, config)
}

func (s *surroundings) paused() bool {
	paused, _ := s.pause.State()
	return paused
}

// certificateExpiry is zero while there is no certificate.
func (s *surroundings) certificateExpiry() time.Time {
	if cert := s.certificates.Certificate(); cert != nil {
		return cert.Leaf.NotAfter
	}
	return time.Time{}
}
