package certs

import (
	"crypto/x509"
	"slices"
	"time"

	certutil "k8s.io/client-go/util/cert"
)

// maxSpare is how many CAs a caBundle may hold that this replica does not need. The newest are kept.
const maxSpare = 4

// bundle is what one caBundle trusts, oldest first.
type bundle []*x509.Certificate

// readBundle returns no certificates for an empty or a broken caBundle, since both are repaired by writing it anew.
func readBundle(pem []byte) bundle {
	certs, _ := certutil.ParseCertsPEM(pem)
	return certs
}

func (b bundle) has(cert *x509.Certificate) bool { return slices.ContainsFunc(b, cert.Equal) }

func (b bundle) hasAll(certs bundle) bool {
	return !slices.ContainsFunc(certs, func(cert *x509.Certificate) bool { return !b.has(cert) })
}

// firstSeen maps each certificate of a set to the time since which it has been in that set without a break.
type firstSeen map[string]time.Time

// update forgets all but certs, and notes the time for those that are new.
func (f firstSeen) update(certs bundle, now time.Time) firstSeen {
	next := make(firstSeen, len(certs))
	for _, cert := range certs {
		next[string(cert.Raw)] = now.Add(-f.age(cert, now))
	}
	return next
}

// age is zero for a certificate that is not known.
func (f firstSeen) age(cert *x509.Certificate, now time.Time) time.Duration {
	if since, ok := f[string(cert.Raw)]; ok {
		return now.Sub(since)
	}
	return 0
}

// repaired returns b with every wanted CA, and without the others for which retired is true.
func (b bundle) repaired(wanted bundle, retired func(*x509.Certificate) bool) bundle {
	var result bundle
	spare := 0
	for _, cert := range slices.Backward(b) {
		switch {
		case result.has(cert):
		case wanted.has(cert):
			result = append(result, cert)
		case spare < maxSpare && !retired(cert):
			result = append(result, cert)
			spare++
		}
	}
	slices.Reverse(result)
	for _, cert := range wanted {
		if !result.has(cert) {
			result = append(result, cert)
		}
	}
	return result
}
