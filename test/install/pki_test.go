package install_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/bundleguard/bundleguard/test/cluster"
)

const serviceName = name + "." + namespace + ".svc"

// pair is a certificate and its key, made as a user's own tools would.
type pair struct {
	cert            *x509.Certificate
	key             *ecdsa.PrivateKey
	certPEM, keyPEM []byte
}

func newCA(t *testing.T, daysOld, daysLeft int) *pair {
	t.Helper()
	return newPair(t, nil, &x509.Certificate{
		Subject:   pkix.Name{CommonName: "test CA " + rand.Text()},
		NotBefore: time.Now().AddDate(0, 0, -daysOld), NotAfter: time.Now().AddDate(0, 0, daysLeft),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
}

// issue makes a certificate that is good for a server and for a client of that name.
func (ca *pair) issue(t *testing.T, subject string) *pair {
	t.Helper()
	return newPair(t, ca, &x509.Certificate{
		Subject: pkix.Name{CommonName: subject}, DNSNames: []string{subject},
		NotBefore: ca.cert.NotBefore, NotAfter: ca.cert.NotAfter,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	})
}

func newPair(t *testing.T, ca *pair, template *x509.Certificate) *pair {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	if ca == nil {
		ca = &pair{cert: template, key: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, ca.cert, key.Public(), ca.key)
	require.NoError(t, err)
	p := &pair{key: key}
	p.cert, err = x509.ParseCertificate(der)
	require.NoError(t, err)
	p.certPEM, err = certutil.EncodeCertificates(p.cert)
	require.NoError(t, err)
	p.keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	require.NoError(t, err)
	return p
}

// clientTLS trusts one CA, and shows the client's certificate if there is one.
func clientTLS(ca []byte, client *pair) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: serviceName, MinVersion: tls.VersionTLS12}
	config.RootCAs.AppendCertsFromPEM(ca)
	if client != nil {
		config.Certificates = []tls.Certificate{{Certificate: [][]byte{client.cert.Raw}, PrivateKey: client.key}}
	}
	return config
}

// waitForIssuer waits until each pod serves a certificate from the CA.
func waitForIssuer(t *testing.T, ca []byte, pods ...*pod) {
	t.Helper()
	for _, p := range pods {
		cluster.Eventually(t, waitLimit, func() error {
			conn, err := tls.Dial("tcp", p.addrs["webhook"], clientTLS(ca, nil))
			if err != nil {
				return err
			}
			return conn.Close()
		})
	}
}
