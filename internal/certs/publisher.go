package certs

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
	certutil "k8s.io/client-go/util/cert"

	"github.com/bundleguard/bundleguard/internal/kube"
)

// retireAfter is how many overlaps a CA stays in the caBundle once this replica has no use for it. With the default
// overlap that is five minutes, and another replica's mounted Secret lags by up to 100 seconds.
const retireAfter = 5

// publisher keeps the CAs that this replica needs in every caBundle.
type publisher struct {
	configurations []configuration
	overlap        time.Duration
	log            *zap.Logger

	// trusted holds the wanted CAs that are in every caBundle, and spare the unwanted ones that are in any.
	trusted, spare firstSeen
}

// trustedFor returns how long every hook has been seen to trust ca. The time starts when the watch shows the new
// caBundle, and not at the write, because the API servers also learn of it by a watch.
func (p *publisher) trustedFor(ca *x509.Certificate, now time.Time) time.Duration {
	return p.trusted.age(ca, now)
}

// publish repairs each caBundle that lacks a wanted CA, holds a retired one or cannot be read. It writes nothing
// otherwise.
func (p *publisher) publish(ctx context.Context, wanted bundle, now time.Time) error {
	retired := func(cert *x509.Certificate) bool { return p.spare.age(cert, now) >= retireAfter*p.overlap }
	var (
		trusted = slices.Clone(wanted)
		spare   bundle
		errs    []error
	)
	for _, configuration := range p.configurations {
		hooks := configuration.read()
		wrong := false
		for i := range hooks.Webhooks {
			caBundle := &hooks.Webhooks[i].ClientConfig.CABundle
			have := readBundle(*caBundle)
			trusted = slices.DeleteFunc(trusted, func(cert *x509.Certificate) bool { return !have.has(cert) })
			spare = append(spare, slices.DeleteFunc(slices.Clone(have), wanted.has)...)

			repaired, err := certutil.EncodeCertificates(have.repaired(wanted, retired)...)
			if err != nil {
				return err
			}
			wrong = wrong || !bytes.Equal(repaired, *caBundle)
			*caBundle = repaired
		}
		if !wrong {
			continue
		}
		if err := configuration.write(ctx, hooks); err != nil {
			errs = append(errs,
				fmt.Errorf("writing the caBundle of the %s %s: %w", configuration.kind, kube.GuardName, err))
			continue
		}
		p.log.Info("wrote the caBundle", zap.String("kind", configuration.kind))
	}
	p.trusted, p.spare = p.trusted.update(trusted, now), p.spare.update(spare, now)
	return errors.Join(errs...)
}
