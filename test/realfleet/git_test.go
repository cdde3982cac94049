//go:build realfleet && linux

package realfleet

import (
	"fmt"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/fixture"
)

// A repo is a Git repository on loopback, and the GitRepo that polls it. The same commits get the same hashes in every
// run.
type repo struct {
	world     *world
	dir       string
	key       client.ObjectKey
	kubelet   *kubelet
	pollEvery time.Duration
}

// serve starts the GitRepo fleet-default/shop on a repository with these folders, and waits for its first job.
func (w *world) serve(t *testing.T, pollEvery time.Duration, folders ...commit) *repo {
	r := &repo{
		world:     w,
		dir:       t.TempDir(),
		pollEvery: pollEvery,
		key:       client.ObjectKey{Namespace: workspace, Name: "shop"},
	}
	r.kubelet = w.startKubelet(t, w.kubeconfig(t, fixture.GitJobUser(workspace, r.key.Name), workspace))
	r.git(t, "init", "--initial-branch", "master")
	git, err := exec.LookPath("git")
	require.NoError(t, err)
	server := httptest.NewServer(
		&cgi.Handler{
			Path: git,
			Args: []string{"http-backend"},
			Env:  []string{"GIT_PROJECT_ROOT=" + r.dir, "GIT_HTTP_EXPORT_ALL=1"},
		},
	)
	t.Cleanup(server.Close)

	r.awaitJob(t, func() {
		r.write(t, folders...)
		w.create(t, "GitRepo", fmt.Sprintf(`{metadata: {namespace: %s, name: %s}, spec: {repo: "%s/.git", branch: `+
			`master, paths: ["*-*"], pollingInterval: %s, targets: [{clusterSelector: {}}]}}`,
			workspace, r.key.Name, server.URL, pollEvery))
	})
	return r
}

func (r *repo) git(t *testing.T, args ...string) string {
	cmd := exec.Command("git",
		append([]string{"-C", r.dir, "-c", "user.name=test", "-c", "user.email=test@example.invalid"}, args...)...)
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"),
		"GIT_AUTHOR_DATE=" + fixture.Epoch,
		"GIT_COMMITTER_DATE=" + fixture.Epoch,
	}
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, string(out))
	return strings.TrimSpace(string(out))
}

func (r *repo) head(t *testing.T) string { return r.git(t, "rev-parse", "HEAD") }

// write commits these folders, and whatever else has changed in the work tree.
func (r *repo) write(t *testing.T, folders ...commit) {
	for _, c := range folders {
		c.write(t, filepath.Join(r.dir, c.bundleName()))
	}
	r.git(t, "add", "--all")
	r.git(t, "commit", "--allow-empty", "--message", "Next")
}

// push commits these folders, and waits for the job. With none, the commit touches no Bundle.
func (r *repo) push(t *testing.T, folders ...commit) run {
	return r.awaitJob(t, func() { r.write(t, folders...) })
}

// awaitJob does something that starts a job. It returns once that job has succeeded, and the GitRepo shows the newest
// commit.
func (r *repo) awaitJob(t *testing.T, cause func()) (job run) {
	start := time.Now()
	cause()
	head, due := r.head(t), start.Add(2*r.pollEvery)
	cluster.Eventually(t, 2*waitLimit, func() error {
		job = r.kubelet.last()
		if job.start.Before(start) || job.commit != head {
			if time.Now().After(due) {
				due = time.Now().Add(2 * r.pollEvery)
				r.restartPolling(t, head)
			}
			return fmt.Errorf("no job has run for %s; the last was %+v", head, job)
		}
		require.NoError(t, job.err)
		time.Sleep(time.Second)
		if s := r.get(t).Status; s.Commit != head || s.GitJobStatus != "Current" {
			return fmt.Errorf("the GitRepo shows the commit %s and a job that is %s", s.Commit, s.GitJobStatus)
		}
		return nil
	})
	return job
}

// restartPolling wakes gitjob if it has missed a commit. Older Fleets can stop polling, with no guard too, until
// something does.
func (r *repo) restartPolling(t *testing.T, head string) {
	if stored := r.get(t); stored.Status.Commit != head {
		t.Log("gitjob has stopped polling")
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"woken":%q}}}`, time.Now())
		require.NoError(t, r.world.Client.Patch(t.Context(), stored, client.RawPatch(types.MergePatchType, patch)))
	}
}

func (r *repo) get(t *testing.T) *fixture.GitRepo {
	stored := &fixture.GitRepo{}
	require.NoError(t, r.world.Client.Get(t.Context(), r.key, stored))
	return stored
}

// bundleName is the name that Fleet gives to the Bundle of a folder.
func (r *repo) bundleName(c commit) string { return r.key.Name + "-" + c.bundleName() }
