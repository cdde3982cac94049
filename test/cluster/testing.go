package cluster

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/test/command"
)

// Main is a whole TestMain: it starts a cluster, stores it in *shared, runs the tests and cleans up, on Ctrl-C too.
//
// End-to-end tests mostly wait, so up to 16 of them run in parallel unless -parallel says otherwise.
func Main(m *testing.M, shared **Cluster, options Options) {
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	c, err := Start(ctx, options)
	if err != nil {
		fmt.Fprintln(os.Stderr, "starting the test cluster:", err)
		os.Exit(1)
	}
	*shared = c
	finished := make(chan int, 1)
	go func() { finished <- m.Run() }()
	code := 1
	select {
	case code = <-finished:
	case <-ctx.Done():
	}
	c.Stop()
	stop()
	os.Exit(code)
}

// New starts a cluster for one test alone.
func New(t testing.TB, options Options) *Cluster {
	t.Helper()
	c, err := Start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Stop)
	return c
}

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// Namespace creates a new namespace named after the test.
func (c *Cluster) Namespace(t testing.TB) string {
	t.Helper()
	name := notInNames.ReplaceAllString(strings.ToLower(t.Name()), "-")
	name = name[:min(len(name), 30)] + "-" + rand.String(5)
	if err := c.CreateNamespace(t.Context(), name); err != nil {
		t.Fatal(err)
	}
	return name
}

// As is ClientFor for tests.
func (c *Cluster) As(t testing.TB, user string, groups ...string) client.WithWatch {
	t.Helper()
	writer, err := c.ClientFor(user, groups...)
	if err != nil {
		t.Fatal(err)
	}
	return writer
}

// Guard is StartGuard for tests. The guard ends with the test, and a test that failed shows its log.
func (c *Cluster) Guard(t testing.TB, options GuardOptions) *Guard {
	t.Helper()
	g, err := c.StartGuard(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the guard's log:\n%s", g.Log())
		}
		g.Kill()
		// A hook whose port is closed fails open at once, so there is no need to wait until the API server forgets it.
		if g.Hooks != nil {
			if err := g.Hooks.remove(context.Background()); err != nil {
				t.Errorf("unregistering the guard: %v", err)
			}
		}
	})
	return g
}

// EtcdTook returns what etcd stored during work. A test that calls it must not share its cluster with a parallel one.
func (c *Cluster) EtcdTook(t testing.TB, work func()) EtcdCounters {
	t.Helper()
	before, err := c.Etcd(t.Context())
	require.NoError(t, err)
	work()
	after, err := c.Etcd(t.Context())
	require.NoError(t, err)
	return after.Since(before)
}

// Sum scrapes the guard and returns Metrics.Sum.
func (g *Guard) Sum(t testing.TB, name string, labels ...string) float64 {
	t.Helper()
	metrics, err := g.Metrics(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return metrics.Sum(name, labels...)
}

// Eventually fails the test unless check returns nil within the timeout.
func Eventually(t testing.TB, timeout time.Duration, check func() error) {
	t.Helper()
	if err := Poll(t.Context(), timeout, func(context.Context) error { return check() }); err != nil {
		t.Fatal(err)
	}
}

// Command prepares a run of bundleguard as the user of a kubeconfig.
func (c *Cluster) Command(t testing.TB, kubeconfig string, args ...string) *command.Run {
	t.Helper()
	binary, err := c.Binary()
	require.NoError(t, err)
	return command.New(t, []string{"KUBECONFIG=" + kubeconfig}, binary, args...)
}

// Reconfigure replaces the config file, and waits until the guard has put the new one in force.
func (g *Guard) Reconfigure(t testing.TB, limit time.Duration, text string) {
	t.Helper()
	loads := func() int { return strings.Count(g.Log(), "config in force") }
	before := loads()
	if err := g.SetConfig(text); err != nil {
		t.Fatal(err)
	}
	Eventually(t, limit, func() error {
		if loads() == before {
			return errors.New("the guard has not read its new config")
		}
		return nil
	})
}
