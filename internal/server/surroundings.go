// Package incluster joins the server to its surroundings: its certificate and the pause switch.
package incluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/kubernetes"

	"github.com/bundleguard/bundleguard/internal/kube/pause"
	"github.com/bundleguard/bundleguard/internal/server/certs"
)

// source is a serving certificate that keeps itself current.
type source interface {
	Run(context.Context) error
	// Certificate is nil while there is none yet.
	Certificate() *tls.Certificate
	Ready() error
}

// Runtime is what the server asks about its certificate and the pause.
type Runtime struct {
	source source
	// clients is nil when anyone may call, and pause when there is no cluster.
	clients *certs.Clients
	pause   *pause.Switch

	// Registration is empty when there is no cluster.
	Registration certs.Registration
	// Client is nil when there is no cluster. Namespace is the guard's own.
	Client    kubernetes.Interface
	Namespace string
}

// New checks the options and reads the files that they name. It sends nothing until Start.
func New(o Options, log *zap.Logger) (*Runtime, error) {
	err := o.check()
	if err != nil {
		return nil, err
	}
	r := &Runtime{Namespace: o.namespace()}
	cluster := certs.Cluster{Namespace: o.namespace(), Overlap: cmp.Or(o.CAOverlap, DefaultOverlap), Now: time.Now, Log: log}
	if o.usesCluster() {
		if cluster.Client, err = o.connect(); err != nil {
			return nil, err
		}
		r.Client = cluster.Client
		r.pause = pause.NewSwitch(cluster.Client, cluster.Namespace, time.Now, log)
		r.Registration = certs.NewRegistration(cluster.Client, cluster.Namespace)
	}
	if r.source, err = newSource(o, cluster); err != nil {
		return nil, err
	}
	if o.ClientCAFile != "" {
		if r.clients, err = certs.NewClients(o.ClientCAFile, o.ClientNames, log); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func newSource(o Options, cluster certs.Cluster) (source, error) {
	if o.CertDir == "" {
		return certs.NewManaged(cluster), nil
	}
	mounted, err := certs.NewMounted(o.CertDir)
	if err != nil {
		return nil, err
	}
	if o.CAFile == "" {
		return mounted, nil
	}
	return certs.NewPublished(cluster, mounted, o.CAFile)
}

// Start keeps the certificate and the pause current until ctx ends.
func (r *Runtime) Start(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return r.source.Run(ctx) })
	group.Go(func() error { r.Registration.Run(ctx); return nil })
	if r.pause != nil {
		group.Go(func() error { r.pause.Run(ctx); return nil })
	}
	return group.Wait()
}

// ConfigureTLS makes config serve the current certificate, to the callers that are admitted.
func (r *Runtime) ConfigureTLS(config *tls.Config) {
	config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		if cert := r.source.Certificate(); cert != nil {
			return cert, nil
		}
		return nil, errors.New("no certificate yet")
	}
	if r.clients != nil {
		r.clients.Require(config)
	}
}

// Ready says why the API server should not call this replica yet.
func (r *Runtime) Ready() error {
	if err := r.source.Ready(); err != nil || r.pause == nil {
		return err
	}
	return r.pause.Ready()
}

// Pause reports whether the guard is paused, and until when: zero for no end. It takes no lock.
func (r *Runtime) Pause() (paused bool, until time.Time) {
	if r.pause == nil {
		return false, time.Time{}
	}
	return r.pause.State()
}

// LastPause returns the latest pause, which may have ended, or nil.
func (r *Runtime) LastPause() *pause.Pause {
	if r.pause == nil {
		return nil
	}
	return r.pause.Last()
}

// CertificateExpiry returns when the serving certificate expires, or zero while there is none.
func (r *Runtime) CertificateExpiry() time.Time {
	if cert := r.source.Certificate(); cert != nil {
		return cert.Leaf.NotAfter
	}
	return time.Time{}
}
