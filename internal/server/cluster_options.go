package server

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/bundleguard/bundleguard/internal/kube"
)

// DefaultOverlap gives API servers, which normally learn of a new caBundle within milliseconds, ample time under load.
const DefaultOverlap = time.Minute

// ClusterOptions say where the certificate comes from, who may call, and where the guard is installed.
type ClusterOptions struct {
	// CertDir holds tls.crt and tls.key. Without it the guard keeps its own CA in the cluster.
	CertDir string
	// CAFile holds the CA of CertDir's certificate, for the guard to keep in the caBundle. Optional.
	CAFile string
	// CAOverlap is how long a new CA is trusted before the guard serves from it. The default is a minute.
	CAOverlap time.Duration
	// ClientCAFile, if set, holds the CAs of the only client certificates that may call the hooks.
	ClientCAFile string
	// ClientNames, if set, are the only common names that may.
	ClientNames []string
	// Namespace is the guard's own. The default is bundleguard-system.
	Namespace string
	// Kubeconfig defaults to $KUBECONFIG, then to the pod's ServiceAccount.
	Kubeconfig string
}

func (o ClusterOptions) check() error {
	switch {
	case o.CAFile != "" && o.CertDir == "":
		return errors.New("--ca-file needs --cert-dir: without it the guard makes its own CA")
	case len(o.ClientNames) > 0 && o.ClientCAFile == "":
		return errors.New("--client-name needs --client-ca-file: anyone can put a name in a certificate")
	case o.CAOverlap < 0:
		return fmt.Errorf("--ca-overlap is %s and cannot be negative", o.CAOverlap)
	}
	if problems := validation.IsDNS1123Label(o.namespace()); len(problems) > 0 {
		return fmt.Errorf("--namespace %q is not a namespace's name: %s", o.Namespace, strings.Join(problems, "; "))
	}
	return nil
}

func (o ClusterOptions) namespace() string { return cmp.Or(o.Namespace, kube.DefaultGuardNamespace) }

func (o ClusterOptions) usesCluster() bool {
	return o.CertDir == "" || o.CAFile != "" || o.Namespace != "" || o.Kubeconfig != ""
}

func (o ClusterOptions) connect() (*kube.Cluster, error) {
	config, err := o.restConfig()
	if errors.Is(err, rest.ErrNotInCluster) {
		return nil, errors.New("not in a pod, and no kubeconfig was given: pass --kubeconfig, " +
			"or serve without a cluster by giving --cert-dir alone")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the cluster's credentials: %w", err)
	}
	config.QPS = -1 // Each user of the client has a limit of its own.
	return kube.NewCluster(config, o.namespace())
}

// restConfig never reads ~/.kube/config. A serve that was started on a laptop to see what it does must not write
// a CA into whichever cluster was last in use.
func (o ClusterOptions) restConfig() (*rest.Config, error) {
	rules := clientcmd.ClientConfigLoadingRules{
		ExplicitPath: o.Kubeconfig,
		Precedence:   filepath.SplitList(os.Getenv(clientcmd.RecommendedConfigPathEnvVar)),
	}
	if rules.ExplicitPath == "" && len(rules.Precedence) == 0 {
		return rest.InClusterConfig()
	}
	file, err := rules.Load()
	if err != nil {
		return nil, err
	}
	return clientcmd.NewDefaultClientConfig(*file, &clientcmd.ConfigOverrides{}).ClientConfig()
}
