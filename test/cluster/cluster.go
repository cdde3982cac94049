// Package cluster runs a real etcd and kube-apiserver on loopback, and bundleguard in front of them.
//
// There is no kubelet and no controller manager: pods never run, nothing is garbage collected, and a deleted namespace
// stays Terminating. Tests share one cluster per package and keep apart by namespace.
package cluster

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/bundleguard/bundleguard/test/tools"
)

// ServiceRange lies on loopback, so the API server never dials anything else for a Service.
const ServiceRange = "127.0.10.0/24"

// Options change how a cluster starts. The zero value is the usual cluster.
type Options struct {
	// APIServerFlags and EtcdFlags come last on those programs' command lines.
	APIServerFlags, EtcdFlags []string
	// NoCRDs leaves Fleet's kinds out, until InstallCRDs is called.
	NoCRDs bool
}

// A Cluster is a running etcd and kube-apiserver.
type Cluster struct {
	// Dir holds the data, logs and certificates. Stop removes it.
	Dir string
	// Kubeconfig is a file for the administrator, as whom Config, Client and Clientset also act.
	Kubeconfig string
	Config     *rest.Config
	Client     client.WithWatch
	Clientset  kubernetes.Interface
	// CA signs the certificates of the API server, its users and the webhooks.
	CA *CA

	options           Options
	etcdAddr, apiAddr string
	binary            func() (string, error)
	lifetime          context.Context
	end               context.CancelFunc

	mu        sync.Mutex
	apiServer *Process
	children  []*Process
}

// Without a logger, controller-runtime prints a stack trace after 30 seconds.
var quietControllerRuntime = sync.OnceFunc(func() { ctrllog.SetLogger(logr.Discard()) })

// Start starts a cluster and waits until it serves. The context bounds only the start.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	quietControllerRuntime()
	dir, err := os.MkdirTemp("", "bundleguard-cluster-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{Dir: dir, Kubeconfig: filepath.Join(dir, "kubeconfig"), options: options}
	c.lifetime, c.end = context.WithCancel(context.WithoutCancel(ctx))
	c.binary = sync.OnceValues(func() (string, error) { return Build(c.lifetime, dir) })
	steps := []func(context.Context) error{c.prepare, c.startEtcd, c.StartAPIServer}
	if !options.NoCRDs {
		steps = append(steps, c.InstallCRDs)
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			c.Stop()
			return nil, err
		}
	}
	return c, nil
}

// Stop kills every process that the cluster started, guards included, and removes Dir. It may be called again.
func (c *Cluster) Stop() {
	c.end()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, child := range c.children {
		child.Kill()
	}
	if err := os.RemoveAll(c.Dir); err != nil {
		fmt.Fprintln(os.Stderr, "cluster:", err)
	}
}

// StartProcess starts a command that Stop will kill.
func (c *Cluster) StartProcess(cmd *exec.Cmd, logFile string) (*Process, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p, err := StartProcess(cmd, logFile)
	if err == nil {
		c.children = append(c.children, p)
	}
	return p, err
}

func (c *Cluster) prepare(context.Context) (err error) {
	if err := freeAddrs(&c.etcdAddr, &c.apiAddr); err != nil {
		return err
	}
	c.CA, err = NewCA()
	if err != nil {
		return err
	}
	if err := c.CA.WriteCertDir(c.Dir); err != nil {
		return err
	}
	c.Config, err = c.ConfigFor("admin")
	if err != nil {
		return err
	}
	c.Client, err = NewClient(c.Config)
	if err != nil {
		return err
	}
	c.Clientset, err = kubernetes.NewForConfig(c.Config)
	if err != nil {
		return err
	}
	return WriteKubeconfig(c.Kubeconfig, c.Config, "default")
}

// StartAPIServer starts the API server again after StopAPIServer, at the same address, and waits until it is ready.
func (c *Cluster) StartAPIServer(ctx context.Context) error {
	path, err := tools.Path(ctx, "kube-apiserver")
	if err != nil {
		return err
	}
	host, port, err := net.SplitHostPort(c.apiAddr)
	if err != nil {
		return err
	}
	key := filepath.Join(c.Dir, "tls.key")
	flags := append([]string{
		"--etcd-servers=" + c.EtcdURL(),
		"--bind-address=" + host,
		"--secure-port=" + port,
		"--advertise-address=" + host,
		"--endpoint-reconciler-type=none", // Endpoints may not hold a loopback address
		"--service-cluster-ip-range=" + ServiceRange,
		"--tls-cert-file=" + filepath.Join(c.Dir, "tls.crt"),
		"--tls-private-key-file=" + key,
		"--client-ca-file=" + filepath.Join(c.Dir, "ca.crt"),
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://" + c.apiAddr,
		"--service-account-key-file=" + key,
		"--service-account-signing-key-file=" + key,
		"--allow-privileged", // so that it is Pod Security admission that refuses such pods
	}, c.options.APIServerFlags...)
	p, err := c.StartProcess(exec.Command(path, flags...), filepath.Join(c.Dir, "kube-apiserver.log"))
	if err != nil {
		return err
	}
	c.mu.Lock()
	c.apiServer = p
	c.mu.Unlock()
	return p.WaitUntil(ctx, func(ctx context.Context) error {
		return c.Clientset.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
}

// StopAPIServer kills the API server, as a crash would. etcd keeps running.
func (c *Cluster) StopAPIServer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.apiServer.Kill()
}

// RestartAPIServer kills the API server and starts it again. Clients and kubeconfigs stay valid.
func (c *Cluster) RestartAPIServer(ctx context.Context) error {
	c.StopAPIServer()
	return c.StartAPIServer(ctx)
}
