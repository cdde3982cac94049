package certs

import (
	"crypto/x509"
	"fmt"
	"os"
	"sync/atomic"

	certutil "k8s.io/client-go/util/cert"

	"github.com/bundleguard/bundleguard/internal/input"
)

// caFile is a PEM file of CAs that may be replaced while the guard runs.
type caFile struct {
	path string
	good atomic.Pointer[bundle]
}

func newCAFile(path string) (*caFile, error) {
	f := &caFile{path: path}
	f.good.Store(&bundle{})
	_, err := f.read()
	return f, err
}

// read returns the file's CAs. If that fails, it returns the error and the CAs of the last good read.
func (f *caFile) read() (bundle, error) {
	pem, err := os.ReadFile(f.path)
	if err != nil {
		return *f.good.Load(), fmt.Errorf("reading the CA: %w", err)
	}
	cas, err := certutil.ParseCertsPEM(input.Text(pem))
	if err != nil {
		return *f.good.Load(), fmt.Errorf("%s must hold PEM certificates: %w", f.path, err)
	}
	f.good.Store((*bundle)(&cas))
	return cas, nil
}

// verify checks a chain, leaf first, and returns the CAs of b that vouch for it.
func (b bundle) verify(chain bundle, options x509.VerifyOptions) (bundle, error) {
	options.Roots, options.Intermediates = b.pool(), chain[1:].pool()
	paths, err := chain[0].Verify(options)
	var roots bundle
	for _, path := range paths {
		roots = append(roots, path[len(path)-1])
	}
	return roots, err
}

func (b bundle) pool() *x509.CertPool {
	pool := x509.NewCertPool()
	for _, cert := range b {
		pool.AddCert(cert)
	}
	return pool
}
