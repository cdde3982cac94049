package kube

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Attempt says what a request was for, and what the user should do if it is forbidden or its object is missing.
type Attempt struct {
	// To completes "cannot ...", such as "list pods in bundleguard-system".
	To string
	// IfForbidden is the next step when a right is missing. It has a default.
	IfForbidden string
	// IfMissing is the cause and the next step when the object or its CRD does not exist.
	IfMissing string
}

// explained keeps the API's error for errors.Is and apierrors, under a message of our own.
type explained struct {
	message string
	cause   error
}

func (e *explained) Error() string { return e.message }
func (e *explained) Unwrap() error { return e.cause }

// Explain turns a request's error into one line that names the cause and the next step. It returns nil for nil.
func (c *Cluster) Explain(err error, attempt Attempt) error {
	if err == nil {
		return nil
	}
	return &explained{message: c.explain(err, attempt), cause: err}
}

func (c *Cluster) explain(err error, attempt Attempt) string {
	var (
		untrusted *tls.CertificateVerificationError
		network   *net.OpError
		request   *url.Error
	)
	switch {
	case errors.Is(err, context.Canceled):
		return "interrupted while trying to " + attempt.To
	case apierrors.IsUnauthorized(err):
		return fmt.Sprintf("the cluster at %s does not accept your credentials: log in again, "+
			"or download a new kubeconfig", c.Config.Host)
	case apierrors.IsForbidden(err):
		return fmt.Sprintf("you may not %s: %s", attempt.To,
			cmp.Or(attempt.IfForbidden, "ask a cluster admin for that right"))
	case apierrors.IsNotFound(err) && attempt.IfMissing != "":
		return fmt.Sprintf("cannot %s: %s", attempt.To, attempt.IfMissing)
	case errors.As(err, &untrusted):
		return fmt.Sprintf("cannot trust the cluster at %s (%v): check the kubeconfig's certificate authority",
			c.Config.Host, untrusted.Err)
	case errors.As(err, &network):
		return c.unreachable(network.Err)
	case errors.Is(err, context.DeadlineExceeded):
		return c.unreachable(errors.New("no answer in time"))
	case errors.As(err, &request):
		return c.unreachable(request.Err)
	default:
		return fmt.Sprintf("cannot %s: %v", attempt.To, err)
	}
}

func (c *Cluster) unreachable(why error) string {
	return fmt.Sprintf("cannot reach the cluster at %s (%v): check --context and your network, "+
		"for example with `kubectl cluster-info`", c.Config.Host, why)
}
