package server

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"go.uber.org/zap"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/bundleguard/bundleguard/internal/certs"
	"github.com/bundleguard/bundleguard/internal/kube"
	"github.com/bundleguard/bundleguard/internal/pause"
)

// certificates is a serving certificate that keeps itself current.
type certificates interface {
	manager.Runnable
	// Certificate is nil while there is none yet.
	Certificate() *tls.Certificate
	Ready() error
}

// environment is what the guard takes from outside: its certificate, its callers, the cluster and the pause.
type environment struct {
	certificates certificates
	// clients is nil when anyone may call, and cluster when there is none.
	clients      *certs.Clients
	cluster      *kube.Cluster
	pause        *pause.Switch
	registration certs.Registration
}

// newEnvironment checks the options and reads the files that they name. It sends nothing until its runnables start.
func newEnvironment(o ClusterOptions, log *zap.Logger) (e environment, err error) {
	if err := o.check(); err != nil {
		return e, err
	}
	e.pause = &pause.Switch{}
	if o.usesCluster() {
		e.cluster, err = o.connect()
		if err != nil {
			return e, err
		}
		e.pause, e.registration = pause.NewSwitch(e.cluster, time.Now, log), certs.NewRegistration(e.cluster)
	}
	e.certificates, err = e.newCertificates(o, log)
	if err == nil && o.ClientCAFile != "" {
		e.clients, err = certs.NewClients(o.ClientCAFile, o.ClientNames, log)
	}
	return e, err
}

func (e *environment) newCertificates(o ClusterOptions, log *zap.Logger) (certificates, error) {
	where := certs.Cluster{
		Registration: e.registration,
		Namespace:    o.namespace(),
		Overlap:      cmp.Or(o.CAOverlap, DefaultOverlap),
		Now:          time.Now,
		Log:          log,
	}
	if o.CertDir == "" {
		return certs.NewManaged(where, e.cluster.Core.Secrets(o.namespace())), nil
	}
	mounted, err := certs.NewMounted(o.CertDir)
	if err != nil || o.CAFile == "" {
		return mounted, err
	}
	return certs.NewPublished(where, mounted, o.CAFile)
}

// withTLS serves the current certificate, to the callers that are admitted.
func (e *environment) withTLS(listener net.Listener) net.Listener {
	// With HTTP/1.1, a body that waits for memory waits in the sender. HTTP/2 would buffer a megabyte of each.
	config := &tls.Config{
		NextProtos: []string{"http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			if cert := e.certificates.Certificate(); cert != nil {
				return cert, nil
			}
			return nil, errors.New("no certificate yet")
		},
	}
	if e.clients != nil {
		e.clients.Require(config)
	}
	return tls.NewListener(listener, config)
}

func (e *environment) paused() bool {
	paused, _ := e.pause.State()
	return paused
}

// certificateExpiry is zero while there is no certificate.
func (e *environment) certificateExpiry() time.Time {
	if cert := e.certificates.Certificate(); cert != nil {
		return cert.Leaf.NotAfter
	}
	return time.Time{}
}
