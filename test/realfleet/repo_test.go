//go:build realfleet && linux

package realfleet

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/test/fixture"
)

// A commit is the content of one folder in a Git repository.
type commit struct {
	workspace, bundle string
	// version is the value of every ConfigMap's key "version".
	version int
	// configMaps says how many there are, and size how many bytes of text they hold together.
	configMaps, size int
	// namespace is where they go. The default is targetNamespace.
	namespace string
	// fleetYAML is added to fleet.yaml.
	fleetYAML string
	// gitRepo is the GitRepo that it belongs to. The default has the name of bundle.
	gitRepo string
	// ballast is the size of a file that is not deployed and does not compress.
	ballast int
}

func (c commit) configMap(i int) string { return fmt.Sprintf("%s-%02d", c.bundle, i) }

// write puts the files into a folder.
func (c commit) write(t *testing.T, dir string) {
	files := map[string]string{"fleet.yaml": "defaultNamespace: " + cmp.Or(c.namespace,
		targetNamespace) + "\n" + c.fleetYAML}
	for i := range c.configMaps {
		text := fixture.JSON(fixture.ChartText(i, c.size/c.configMaps))
		files[c.configMap(i)+".yaml"] = fmt.Sprintf(
			"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\ndata:\n  version: \"%d\"\n  text: %s\n",
			c.configMap(i), c.version, base64.StdEncoding.EncodeToString(text)[:len(text)])
	}
	if c.ballast > 0 {
		noise := make([]byte, c.ballast*3/4)
		_, err := rand.NewChaCha8([32]byte{}).Read(noise)
		require.NoError(t, err)
		files["ballast.txt"] = base64.StdEncoding.EncodeToString(noise)
	}
	require.NoError(t, os.MkdirAll(dir, 0o700))
	for name, content := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
}

// apply runs `fleet apply`, as the GitRepo's job does. Its error holds what the job would log.
func (w *world) apply(t *testing.T, c commit, flags ...string) error {
	dir := t.TempDir()
	c.write(t, filepath.Join(dir, "app"))
	require.NoError(t,
		os.WriteFile(filepath.Join(dir, "targets.yaml"), []byte("targets: [{clusterSelector: {}}]\n"), 0o600))

	// The Bundle gets the name given here, a hyphen and the folder's name.
	args := append([]string{"apply", "--namespace", c.workspace, "--targets-file", "targets.yaml",
		"--commit", fmt.Sprintf("%040d", c.version), "--label", fixture.RepoLabel + "=" + c.repo()}, flags...)
	// Older CLIs give up when the controller writes the Bundle at the same moment, and leave it to the next job.
	conflicted := func(err error) bool { return strings.Contains(err.Error(), "the object has been modified") }
	return retry.OnError(wait.Backoff{Steps: 20, Duration: time.Second}, conflicted, func() error {
		cmd := w.command("fleetcli", w.jobKubeconfig, append(args, c.bundle, "app")...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("fleet apply: %w: %s", err, out)
		}
		return nil
	})
}

func (c commit) repo() string { return cmp.Or(c.gitRepo, c.bundle) }

func (c commit) bundleName() string { return c.bundle + "-app" }

func (c commit) key() client.ObjectKey {
	return client.ObjectKey{Namespace: c.workspace, Name: c.bundleName()}
}
