// Package incluster joins the server to its surroundings: its certificate and the pause switch.
package incluster

import (
	"context"
	"crypto/tls"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/bundleguard/bundleguard/internal/certs"
)

// Options says where the certificate comes from.
type Options struct {
	// CertDir holds tls.crt and tls.key.
	CertDir string
}

// AddFlags registers the options as flags of serve.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.CertDir, "cert-dir", "", "directory with tls.crt and tls.key, reloaded on change")
}

// Runtime is what the server asks about its certificate and the pause.
type Runtime struct {
	source *certs.Mounted
}

// New checks the options and reads the certificate.
func New(o Options, _ *zap.Logger, reg prometheus.Registerer) (*Runtime, error) {
	if o.CertDir == "" {
		return nil, errors.New("no certificate: give --cert-dir a directory with tls.crt and tls.key")
	}
	source, err := certs.NewMounted(o.CertDir)
	if err != nil {
		return nil, err
	}
	r := &Runtime{source: source}
	return r, reg.Register(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "bundleguard_certificate_expiry_timestamp_seconds",
		Help: "When the serving certificate expires.",
	}, func() float64 { return float64(r.CertificateExpiry().Unix()) }))
}

// Start keeps the certificate current until ctx ends.
func (r *Runtime) Start(ctx context.Context) error { return r.source.Run(ctx) }

// ConfigureTLS makes config serve the current certificate.
func (r *Runtime) ConfigureTLS(config *tls.Config) {
	config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return r.source.Certificate(), nil }
}

// Ready says why the API server could not call this replica yet.
func (r *Runtime) Ready() error { return r.source.Ready() }

// Pause reports whether the guard is paused, and until when.
func (r *Runtime) Pause() (paused bool, until time.Time) { return false, time.Time{} }

// CertificateExpiry returns when the serving certificate expires.
func (r *Runtime) CertificateExpiry() time.Time { return r.source.Certificate().Leaf.NotAfter }
