// Package diagnose runs the diagnosis commands as a user would, against a real API server.
package diagnose

import (
	"errors"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/command"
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

// await waits until the stream holds the text.
func await(t *testing.T, s *command.Stream, pattern string) {
	t.Helper()
	cluster.Eventually(t, waitLimit, func() error {
		if !regexp.MustCompile(pattern).MatchString(s.String()) {
			return errors.New("no " + pattern + " in:\n" + s.String())
		}
		return nil
	})
}

// start runs bundleguard with the words of line and then more.
func (u user) start(t *testing.T, line string, more ...string) *command.Run {
	t.Helper()
	return shared.Command(t, string(u), append(strings.Fields(line), more...)...).Start()
}

func (u user) run(t *testing.T, line string, more ...string) *command.Run {
	t.Helper()
	return u.start(t, line, more...).Wait()
}
