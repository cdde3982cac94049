// Package kube connects to a cluster, and explains in one line why a request to it failed.
package kube

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	admissionv1 "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	authenticationv1 "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorizationv1 "k8s.io/client-go/kubernetes/typed/authorization/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/bundleguard/bundleguard/internal/version"
)

// dialTimeout is a third of client-go's, so that a wrong address is reported while someone is still waiting.
const dialTimeout = 10 * time.Second

// Cluster holds the clients for one API server and one user. It has a client for each API group in use, because
// client-go's clientset would link every group into the binary.
type Cluster struct {
	Config         *rest.Config
	Core           corev1.CoreV1Interface
	Admission      admissionv1.AdmissionregistrationV1Interface
	Authentication authenticationv1.AuthenticationV1Interface
	Authorization  authorizationv1.AuthorizationV1Interface
	Discovery      *discovery.DiscoveryClient
	Dynamic        dynamic.Interface
	GuardNamespace string
}

// NewCluster builds the clients for a config. The API server's warnings are dropped, not logged.
func NewCluster(config *rest.Config, guardNamespace string) (*Cluster, error) {
	config = rest.CopyConfig(config)
	config.UserAgent = "bundleguard/" + version.String()
	config.WarningHandler = rest.NoWarnings{}
	config.QPS, config.Burst = cmp.Or(config.QPS, 50), 300
	config.Dial = (&net.Dialer{Timeout: dialTimeout, KeepAlive: 30 * time.Second}).DialContext

	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig's credentials: %w; check them with `kubectl config view`",
			err)
	}
	c := &Cluster{Config: config, GuardNamespace: guardNamespace}
	var errs [6]error
	c.Core, errs[0] = corev1.NewForConfigAndClient(config, client)
	c.Admission, errs[1] = admissionv1.NewForConfigAndClient(config, client)
	c.Authentication, errs[2] = authenticationv1.NewForConfigAndClient(config, client)
	c.Authorization, errs[3] = authorizationv1.NewForConfigAndClient(config, client)
	c.Discovery, errs[4] = discovery.NewDiscoveryClientForConfigAndClient(config, client)
	c.Dynamic, errs[5] = dynamic.NewForConfigAndClient(config, client)
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, fmt.Errorf("cannot use the server %q: %w", config.Host, err)
	}
	return c, nil
}

// ConfigMaps returns the client for the ConfigMaps in the guard's namespace.
func (c *Cluster) ConfigMaps() corev1.ConfigMapInterface { return c.Core.ConfigMaps(c.GuardNamespace) }

// RegisteredNamespace returns the namespace of the Service that the guard's hooks call, which is where the guard is
// installed. It is empty if they call a URL.
func (c *Cluster) RegisteredNamespace(ctx context.Context) (string, error) {
	hooks, err := c.Admission.ValidatingWebhookConfigurations().Get(ctx, GuardName, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	for _, hook := range hooks.Webhooks {
		if service := hook.ClientConfig.Service; service != nil {
			return service.Namespace, nil
		}
	}
	return "", nil
}
