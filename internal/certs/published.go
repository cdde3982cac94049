package certs

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
)

// Published serves a mounted certificate, and keeps its CA, from a file beside it, in the caBundle. When both
// change at once, the old certificate stays in service until the new CA has been trusted for the overlap.
type Published struct {
	*reconciler
	mounted *Mounted
	caFile  *caFile

	leaf atomic.Pointer[tls.Certificate]
	// roots vouch for the leaf in service.
	roots bundle
}

// NewPublished fails unless the CA file vouches for the certificate under the Service's name. The API server would
// otherwise skip the hooks without a word.
func NewPublished(cluster Cluster, mounted *Mounted, caPath string) (*Published, error) {
	return newPublished(newReconciler(cluster), mounted, caPath, cluster.Now())
}

func newPublished(k *reconciler, mounted *Mounted, caPath string, now time.Time) (*Published, error) {
	file, err := newCAFile(caPath)
	if err != nil {
		return nil, err
	}
	p := &Published{reconciler: k, mounted: mounted, caFile: file}
	cas, _ := file.read()
	p.roots, err = p.rootsOf(mounted.Certificate(), cas, now)
	if err != nil {
		return nil, err
	}
	p.leaf.Store(mounted.Certificate())
	return p, nil
}

// Start follows the files and keeps the caBundle current until ctx ends.
func (p *Published) Start(ctx context.Context) error {
	go p.run(ctx, p.step)
	return p.mounted.Start(ctx)
}

// Certificate returns the pair in service.
func (p *Published) Certificate() *tls.Certificate { return p.leaf.Load() }

func (p *Published) step(ctx context.Context, now time.Time) error {
	cas, readErr := p.caFile.read()
	var verifyErr error
	if next, current := p.mounted.Certificate(), p.leaf.Load(); next != current || !cas.hasAll(p.roots) {
		var roots bundle
		roots, verifyErr = p.rootsOf(next, cas, now)
		settled := func(ca *x509.Certificate) bool {
			return p.roots.has(ca) || p.publisher.trustedFor(ca, now) >= p.Overlap
		}
		if verifyErr == nil && (slices.ContainsFunc(roots, settled) || now.After(current.Leaf.NotAfter)) {
			p.roots = roots
			p.leaf.Store(next)
		}
	}
	publishErr := p.publisher.publish(ctx, slices.Concat(p.roots, cas), now)
	p.readyOnceTrusted(p.roots, now)
	return errors.Join(readErr, verifyErr, publishErr)
}

// rootsOf checks a pair as the API server will, and returns the CAs that vouch for it.
func (p *Published) rootsOf(pair *tls.Certificate, cas bundle, now time.Time) (bundle, error) {
	var chain bundle
	for _, der := range pair.Certificate {
		cert, err := x509.ParseCertificate(der)
		if err != nil {
			return nil, fmt.Errorf("reading tls.crt: %w", err)
		}
		chain = append(chain, cert)
	}
	roots, err := cas.verify(chain, x509.VerifyOptions{DNSName: p.serviceName(), CurrentTime: now})
	if err != nil {
		return nil, fmt.Errorf("the API server would not accept tls.crt with the CA in %s: %w", p.caFile.path, err)
	}
	return roots, nil
}
