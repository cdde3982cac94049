package kube

import (
	"fmt"
	"net"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/bundleguard/bundleguard/internal/version"
)

// dialTimeout is a third of client-go's, so that a wrong address is reported while someone is still waiting.
const dialTimeout = 10 * time.Second

// Cluster is one API server, as one user.
type Cluster struct {
	Config         *rest.Config
	Client         kubernetes.Interface
	Dynamic        dynamic.Interface
	GuardNamespace string
}

// NewCluster builds the clients for a config. The API server's warnings are dropped, not logged.
func NewCluster(config *rest.Config, guardNamespace string) (*Cluster, error) {
	config = rest.CopyConfig(config)
	config.UserAgent = "bundleguard/" + version.String()
	config.WarningHandler = rest.NoWarnings{}
	config.QPS, config.Burst = 50, 300
	config.Dial = (&net.Dialer{Timeout: dialTimeout, KeepAlive: 30 * time.Second}).DialContext

	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig's credentials: %w; check them with `kubectl config view`", err)
	}
	client, err := kubernetes.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, fmt.Errorf("cannot use the server %q: %w", config.Host, err)
	}
	dyn, err := dynamic.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, fmt.Errorf("cannot use the server %q: %w", config.Host, err)
	}
	return &Cluster{Config: config, Client: client, Dynamic: dyn, GuardNamespace: guardNamespace}, nil
}
