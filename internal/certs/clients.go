package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"
)

// Clients admits only callers that show a client certificate from given CAs.
type Clients struct {
	caFile *caFile
	names  []string
	log    *zap.Logger
}

// NewClients reads the CAs. With names, a certificate's common name must also be one of them, which matters when
// the CA is the cluster's own and has signed for every kubelet and admin too.
func NewClients(caPath string, names []string, log *zap.Logger) (*Clients, error) {
	file, err := newCAFile(caPath)
	if err != nil {
		return nil, err
	}
	return &Clients{caFile: file, names: names, log: log}, nil
}

// Require makes config refuse every other caller in the handshake.
func (c *Clients) Require(config *tls.Config) {
	// ClientCAs cannot change while a server runs, so the check is made in VerifyConnection, which also sees resumed
	// sessions.
	config.ClientAuth = tls.RequireAnyClientCert
	config.VerifyConnection = c.verify
}

// verify reads the CA file at each handshake. That is cheap, since the API server keeps its connections open.
func (c *Clients) verify(state tls.ConnectionState) error {
	if len(state.PeerCertificates) == 0 {
		return errors.New("no client certificate")
	}
	cas, err := c.caFile.read()
	if err != nil {
		c.log.Warn("keeping the last client CA", zap.Error(err))
	}
	options := x509.VerifyOptions{KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	if _, err := cas.verify(state.PeerCertificates, options); err != nil {
		return fmt.Errorf("client certificate: %w", err)
	}
	if name := state.PeerCertificates[0].Subject.CommonName; len(c.names) > 0 && !slices.Contains(c.names, name) {
		return fmt.Errorf("the client certificate is for %q, and only %q may call", name, c.names)
	}
	return nil
}
