package certs

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"time"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/bundleguard/bundleguard/internal/input"
)

// The CA Secret is a stored format, which later releases must open: one PEM certificate and its PEM key, under
// these two names. Other keys in the Secret are ignored and left as they are.
const (
	caCertKey = "ca.crt"
	caKeyKey  = "ca.key"
)

const (
	day = 24 * time.Hour
	// The CA and the leaf are renewed with a third of their life left: 120 days and 30 days. The alert on expiry starts
	// at 14 days, so it means that renewal has been failing for over two weeks.
	caLifetime   = 360 * day
	leafLifetime = 90 * day
	// backdate makes a new certificate valid for an API server whose clock is behind.
	backdate = time.Hour
)

// authority is a CA that can sign.
type authority struct {
	cert *x509.Certificate
	key  crypto.PrivateKey
}

func newAuthority(now time.Time) (*authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "bundleguard CA " + now.UTC().Format(time.RFC3339)},
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.Add(caLifetime),
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLenZero:        true,
	}
	cert, err := sign(template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	return &authority{cert: cert, key: key}, nil
}

// readAuthority returns the CA in a Secret's data, or an error if that CA cannot sign now.
func readAuthority(data map[string][]byte, now time.Time) (*authority, error) {
	pair, err := tls.X509KeyPair(input.Text(data[caCertKey]), input.Text(data[caKeyKey]))
	if err != nil {
		return nil, fmt.Errorf("%s and %s are not a PEM certificate and its key: %w", caCertKey, caKeyKey, err)
	}
	cert := pair.Leaf
	switch {
	case !cert.IsCA || (cert.KeyUsage != 0 && cert.KeyUsage&x509.KeyUsageCertSign == 0):
		return nil, errors.New(caCertKey + " is not a CA certificate")
	case now.Before(cert.NotBefore) || now.After(cert.NotAfter):
		return nil, fmt.Errorf("%s is valid only from %s to %s", caCertKey, cert.NotBefore.Format(time.RFC3339),
			cert.NotAfter.Format(time.RFC3339))
	}
	return &authority{cert: cert, key: pair.PrivateKey}, nil
}

// data returns the authority in the Secret's format.
func (a *authority) data() (map[string][]byte, error) {
	cert, err := certutil.EncodeCertificates(a.cert)
	if err != nil {
		return nil, err
	}
	key, err := keyutil.MarshalPrivateKeyToPEM(a.key)
	if err != nil {
		return nil, err
	}
	return map[string][]byte{caCertKey: cert, caKeyKey: key}, nil
}

// issue makes a serving certificate with a new key. The certificate never outlives the CA, so an alert on its expiry
// covers the CA too.
func (a *authority) issue(dnsName string, now time.Time) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	notAfter := now.Add(leafLifetime)
	if notAfter.After(a.cert.NotAfter) {
		notAfter = a.cert.NotAfter
	}
	leaf, err := sign(&x509.Certificate{
		Subject:     pkix.Name{CommonName: "bundleguard"},
		DNSNames:    []string{dnsName},
		NotBefore:   now.Add(-backdate),
		NotAfter:    notAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, a.cert, key.Public(), a.key)
	if err != nil {
		return nil, err
	}
	return &tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key, Leaf: leaf}, nil
}

func sign(
	template, parent *x509.Certificate,
	public crypto.PublicKey,
	signer crypto.PrivateKey,
) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, parent, public, signer)
	if err != nil {
		return nil, fmt.Errorf("signing a certificate: %w", err)
	}
	return x509.ParseCertificate(der)
}

// dueForRenewal reports whether less than a third of a certificate's life is left.
func dueForRenewal(cert *x509.Certificate, now time.Time) bool {
	return cert.NotAfter.Sub(now) < cert.NotAfter.Sub(cert.NotBefore)/3
}
