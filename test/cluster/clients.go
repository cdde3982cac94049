package cluster

import (
	"context"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"slices"
	"strings"
	"sync"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/test/fixture"
)

// Scheme returns the scheme of the built-in kinds, CRDs and the fixtures.
var Scheme = sync.OnceValue(func() *runtime.Scheme {
	s := runtime.NewScheme()
	utilruntime.Must(errors.Join(clientgoscheme.AddToScheme(s), apiextensionsv1.AddToScheme(s), fixture.AddToScheme(s)))
	return s
})

// NewClient returns an uncached client that knows Scheme.
func NewClient(config *rest.Config) (client.WithWatch, error) {
	return client.NewWithWatch(config, client.Options{Scheme: Scheme()})
}

// ConfigFor returns credentials under any user name, with every right. The name of a service account brings that
// account's groups with it. Warnings are dropped unless the caller sets a handler, such as Warnings.
func (c *Cluster) ConfigFor(user string, groups ...string) (*rest.Config, error) {
	groups = append(slices.Clone(groups), "system:masters")
	if account, ok := strings.CutPrefix(user, "system:serviceaccount:"); ok {
		namespace, _, _ := strings.Cut(account, ":")
		groups = append(groups, "system:serviceaccounts", "system:serviceaccounts:"+namespace)
	}
	return c.UnprivilegedConfig(user, groups...)
}

// UnprivilegedConfig returns credentials for a user who has only the rights that RBAC grants.
func (c *Cluster) UnprivilegedConfig(user string, groups ...string) (*rest.Config, error) {
	config := c.anonymous()
	var err error
	config.CertData, config.KeyData, err = c.CA.issue(pkix.Name{CommonName: user, Organization: groups},
		x509.ExtKeyUsageClientAuth)
	return config, err
}

// ServiceAccountConfig returns credentials that hold a real token of an existing ServiceAccount.
func (c *Cluster) ServiceAccountConfig(ctx context.Context, namespace, name string) (*rest.Config, error) {
	token, err := c.Clientset.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, name,
		&authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	config := c.anonymous()
	config.BearerToken = token.Status.Token
	return config, nil
}

// ClientFor returns a client with the credentials of ConfigFor.
func (c *Cluster) ClientFor(user string, groups ...string) (client.WithWatch, error) {
	config, err := c.ConfigFor(user, groups...)
	if err != nil {
		return nil, err
	}
	return NewClient(config)
}

func (c *Cluster) anonymous() *rest.Config {
	return &rest.Config{
		Host:               "https://" + c.apiAddr,
		TLSClientConfig:    rest.TLSClientConfig{CAData: c.CA.PEM},
		QPS:                -1,
		DisableCompression: true,
		WarningHandler:     rest.NoWarnings{},
	}
}

// WriteKubeconfig saves credentials as a kubeconfig file whose context has the given namespace.
func WriteKubeconfig(path string, config *rest.Config, namespace string) error {
	const name = "test"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: name,
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: namespace}},
		Clusters: map[string]*clientcmdapi.Cluster{
			name: {Server: config.Host, CertificateAuthorityData: config.CAData},
		},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: {
			ClientCertificateData: config.CertData, ClientKeyData: config.KeyData, Token: config.BearerToken,
		}},
	}, path)
}

// CreateNamespace makes a namespace, unless it exists, with the default ServiceAccount that its pods need.
func (c *Cluster) CreateNamespace(ctx context.Context, name string) error {
	return errors.Join(
		client.IgnoreAlreadyExists(c.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})),
		client.IgnoreAlreadyExists(c.Client.Create(ctx,
			&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: "default"}})),
	)
}

// Warnings collects the API server's warnings. Set it as a rest.Config's WarningHandler.
type Warnings struct {
	mu    sync.Mutex
	texts []string
}

// HandleWarningHeader implements rest.WarningHandler.
func (w *Warnings) HandleWarningHeader(_ int, _, text string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.texts = append(w.texts, text)
}

// Take returns the warnings received since the last call.
func (w *Warnings) Take() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	texts := w.texts
	w.texts = nil
	return texts
}
