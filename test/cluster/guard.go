package cluster

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"
)

// AssumeNoMissedDeletes is the flag with which a guard refuses Fleet's oversized Bundles from its first moment.
const AssumeNoMissedDeletes = "--assume-no-missed-deletes"

// GuardOptions say how a guard runs. The zero value is a guard with the default config, for every namespace.
type GuardOptions struct {
	// Config is the text of the config file.
	Config string
	// Binary is another build to run in place of this checkout's.
	Binary string
	// Flags come last on the command line, and Env last in the environment.
	Flags, Env []string
	// Stdout, if set, takes the process's standard output, and the audit goes there in place of a file.
	Stdout io.Writer
	// Hooks says which writes reach the guard.
	Hooks HookOptions
	// Namespace is the guard's own, which replicas share. The default is a new one.
	Namespace string
	// Credentials are the guard's. The default has every right.
	Credentials *rest.Config
	// NoCluster starts the guard with no kubeconfig, so that it cannot wake.
	NoCluster bool
	// JustStarted leaves the guard unsure whether a Bundle was deleted before its start, as a real one is at first.
	JustStarted bool
	// Unregistered starts the process alone, for a caller that registers something else in front of it.
	Unregistered bool
}

// A Guard is a `bundleguard serve` process.
type Guard struct {
	*Process
	// Hooks is nil if the guard is not registered.
	Hooks *Hooks
	// Addr serves the hooks over TLS. MetricsAddr and AdminAddr are plain HTTP.
	Addr, MetricsAddr, AdminAddr string
	// Dir holds ConfigFile, AuditFile, the certificate and the log.
	Dir, ConfigFile, AuditFile string

	// Namespace holds the pause and the record of what is behind. It is empty for a guard with no cluster.
	Namespace string

	cluster *Cluster
	options GuardOptions
}

// StartGuard runs a guard, registers it, and returns once the API server calls both of its hooks.
func (c *Cluster) StartGuard(ctx context.Context, options GuardOptions) (*Guard, error) {
	dir, err := os.MkdirTemp(c.Dir, "guard-")
	if err != nil {
		return nil, err
	}
	g := &Guard{
		Dir: dir, ConfigFile: filepath.Join(dir, "config.yaml"), AuditFile: filepath.Join(dir, "audit.jsonl"),
		cluster: c, options: options,
	}
	err = errors.Join(freeAddrs(&g.Addr, &g.MetricsAddr, &g.AdminAddr), c.CA.WriteCertDir(dir),
		g.SetConfig(options.Config))
	if err != nil {
		return nil, err
	}
	if !options.NoCluster {
		if err := g.connect(ctx); err != nil {
			return nil, err
		}
	}
	if err := g.Restart(ctx); err != nil {
		return nil, err
	}
	if !options.Unregistered {
		options.Hooks.Config = cmp.Or(options.Hooks.Config, options.Config)
		g.Hooks, err = c.Register(ctx, g.URL(), options.Hooks)
		if err != nil {
			g.Kill()
			return nil, fmt.Errorf("%w\n%s", err, g.Log())
		}
	}
	return g, nil
}

// connect gives the guard a namespace and a kubeconfig.
func (g *Guard) connect(ctx context.Context) (err error) {
	g.Namespace = cmp.Or(g.options.Namespace, "guard-"+rand.String(8))
	credentials := g.options.Credentials
	if credentials == nil {
		credentials, err = g.cluster.ConfigFor("system:serviceaccount:" + g.Namespace + ":bundleguard")
		if err != nil {
			return err
		}
	}
	kubeconfig := filepath.Join(g.Dir, "kubeconfig")
	g.options.Flags = append([]string{"--kubeconfig", kubeconfig, "--namespace", g.Namespace}, g.options.Flags...)
	return errors.Join(g.cluster.CreateNamespace(ctx, g.Namespace),
		WriteKubeconfig(kubeconfig, credentials, g.Namespace))
}

// Restart kills the process if it still runs, and starts another at the same addresses.
func (g *Guard) Restart(ctx context.Context) error {
	if g.Process != nil {
		g.Kill()
	}
	binary, err := g.cluster.Binary()
	if err != nil {
		return err
	}
	cmd := exec.Command(cmp.Or(g.options.Binary, binary), "serve", "--cert-dir", g.Dir, "--config", g.ConfigFile,
		"--listen", g.Addr, "--metrics-listen", g.MetricsAddr, "--admin-listen", g.AdminAddr)
	cmd.Stdout = g.options.Stdout
	if cmd.Stdout == nil {
		cmd.Args = append(cmd.Args, "--audit-file", g.AuditFile)
	}
	if !g.options.JustStarted && g.options.Binary == "" {
		cmd.Args = append(cmd.Args, AssumeNoMissedDeletes)
	}
	cmd.Args = append(cmd.Args, g.options.Flags...)
	cmd.Env = append(os.Environ(), g.options.Env...)
	p, err := g.cluster.StartProcess(cmd, filepath.Join(g.Dir, "guard.log"))
	if err != nil {
		return err
	}
	g.Process = p
	err = p.WaitUntil(ctx, func(ctx context.Context) error {
		_, err := get(ctx, "http://"+g.MetricsAddr+"/readyz")
		return err
	})
	if err != nil {
		p.Kill()
	}
	return err
}

// Stop unregisters the guard and kills it.
func (g *Guard) Stop(ctx context.Context) error {
	defer g.Kill()
	if g.Hooks == nil {
		return nil
	}
	return g.Hooks.Unregister(ctx)
}

// URL is the base of /mutate and /validate.
func (g *Guard) URL() string { return "https://" + g.Addr }

// AdminURL is what `bundleguard top --url` takes.
func (g *Guard) AdminURL() string { return "http://" + g.AdminAddr }

// SetConfig replaces the config file in one step. It does not wait for the guard to notice.
func (g *Guard) SetConfig(text string) error {
	next := g.ConfigFile + ".next"
	if err := os.WriteFile(next, []byte(cmp.Or(text, "{}\n")), 0o600); err != nil {
		return err
	}
	return os.Rename(next, g.ConfigFile)
}

// Metrics scrapes the guard.
func (g *Guard) Metrics(ctx context.Context) (Metrics, error) {
	return Scrape(ctx, "http://"+g.MetricsAddr+"/metrics")
}

// Audit decodes the complete lines of a guard's audit file. The guard writes them in the background, so poll for one.
func Audit[Record any](g *Guard) ([]Record, error) {
	data, err := os.ReadFile(g.AuditFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var records []Record
	for line := range bytes.Lines(data[:bytes.LastIndexByte(data, '\n')+1]) {
		var record Record
		if err := json.Unmarshal(line, &record); err != nil {
			return nil, fmt.Errorf("%s: line %d: %w", g.AuditFile, len(records)+1, err)
		}
		records = append(records, record)
	}
	return records, nil
}
