package certs

import (
	"context"
	"crypto/tls"
	"fmt"
	"path/filepath"

	"sigs.k8s.io/controller-runtime/pkg/certwatcher"
)

// Mounted serves the certificate in a directory, such as a mounted Secret, and reloads it when it changes.
// A half-written or broken pair leaves the last good one in service.
type Mounted struct {
	watcher *certwatcher.CertWatcher
}

// NewMounted reads tls.crt and tls.key from dir.
func NewMounted(dir string) (*Mounted, error) {
	watcher, err := certwatcher.New(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
	if err != nil {
		return nil, fmt.Errorf("%s must hold a PEM certificate in tls.crt and its key in tls.key, "+
			"with no byte order mark: %w", dir, err)
	}
	return &Mounted{watcher: watcher}, nil
}

// Start watches the files until ctx ends.
func (m *Mounted) Start(ctx context.Context) error {
	if err := m.watcher.Start(ctx); err != nil && ctx.Err() == nil {
		return fmt.Errorf("watching the certificate: %w", err)
	}
	return nil
}

// Certificate returns the pair in service.
func (m *Mounted) Certificate() *tls.Certificate {
	cert, _ := m.watcher.GetCertificate(nil) // It only reads a cached value, and has no error to give.
	return cert
}

// Ready is always nil, since NewMounted fails without a certificate.
func (m *Mounted) Ready() error { return nil }
