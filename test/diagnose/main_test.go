// Package diagnose runs the diagnosis commands as a user would, against a real API server.
package diagnose

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/bundleguard/bundleguard/test/cluster"
)

const waitLimit = 2 * time.Minute

var shared *cluster.Cluster

func TestMain(m *testing.M) { cluster.Main(m, &shared, cluster.Options{}) }

// user is someone with a kubeconfig.
type user string

func admin() user { return user(shared.Kubeconfig) }

func userOf(t *testing.T, config *rest.Config) user {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, cluster.WriteKubeconfig(path, config, "default"))
	return user(path)
}

// unprivileged is a user with only the rights that RBAC grants to that name.
func unprivileged(t *testing.T, name string) user {
	t.Helper()
	config, err := shared.UnprivilegedConfig(name)
	require.NoError(t, err)
	return userOf(t, config)
}

// stream is a command's output, which may be read while it runs.
type stream struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (s *stream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *stream) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

// await waits until the stream holds the text.
func (s *stream) await(t *testing.T, pattern string) {
	t.Helper()
	cluster.Eventually(t, waitLimit, func() error {
		if !regexp.MustCompile(pattern).MatchString(s.String()) {
			return errors.New("no " + pattern + " in:\n" + s.String())
		}
		return nil
	})
}

// command is one run of the real binary.
type command struct {
	*exec.Cmd
	t           *testing.T
	out, errOut stream
}

// start runs bundleguard with the words of line and then more.
func (u user) start(t *testing.T, line string, more ...string) *command {
	t.Helper()
	binary, err := shared.Binary()
	require.NoError(t, err)
	c := &command{t: t, Cmd: exec.CommandContext(t.Context(), binary, append(strings.Fields(line), more...)...)}
	c.Env, c.Stdout, c.Stderr = []string{"KUBECONFIG=" + string(u)}, &c.out, &c.errOut
	require.NoError(t, c.Start())
	return c
}

func (u user) run(t *testing.T, line string, more ...string) *command {
	t.Helper()
	return u.start(t, line, more...).wait()
}

func (c *command) wait() *command {
	c.t.Helper()
	if err := c.Wait(); c.ProcessState == nil {
		c.t.Fatal(err)
	}
	return c
}

func (c *command) interrupt() *command {
	c.t.Helper()
	require.NoError(c.t, c.Process.Signal(os.Interrupt))
	return c.wait()
}

func (c *command) transcript() string {
	return "$ bundleguard " + strings.Join(c.Args[1:], " ") + "\n" + c.errOut.String() + c.out.String()
}

// expect checks the exit code, and that stdout holds each text however it is broken into lines and columns.
func (c *command) expect(code int, texts ...string) *command {
	c.t.Helper()
	c.t.Log(c.transcript())
	if got := c.ProcessState.ExitCode(); got != code {
		c.t.Errorf("exit code %d, want %d", got, code)
	}
	for _, text := range texts {
		if !strings.Contains(strings.Join(strings.Fields(c.out.String()), " "), text) {
			c.t.Errorf("the output lacks %q", text)
		}
	}
	return c
}

// fails checks that the command could not run, and said why in one line that holds each text.
func (c *command) fails(texts ...string) {
	c.t.Helper()
	c.expect(2)
	for _, text := range texts {
		if line := c.errOut.String(); strings.Count(line, "\n") != 1 || !strings.Contains(line, text) || c.out.String() != "" {
			c.t.Errorf("want only one line on stderr, with %q", text)
		}
	}
}

func decode[T any](c *command) (value T) {
	c.t.Helper()
	if err := json.Unmarshal([]byte(c.out.String()), &value); err != nil {
		c.t.Fatalf("%v in:\n%s", err, c.transcript())
	}
	return value
}
