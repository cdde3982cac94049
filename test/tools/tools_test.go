package tools

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// isolate gives the test an empty cache, and a PATH of one empty folder, which it returns.
func isolate(t *testing.T) string {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	t.Setenv("KUBEBUILDER_ASSETS", "")
	t.Setenv("BUNDLEGUARD_TOOLS", t.TempDir())
	return dir
}

func script(t *testing.T, dir, name, body string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte("#!/bin/sh\nPATH=/usr/bin:/bin\n"+body+"\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}

func wantError(t *testing.T, name, want string) {
	t.Helper()
	if _, err := Path(t.Context(), name); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v, want an error with %q", name, err, want)
	}
}

func TestAssetsComeBeforePath(t *testing.T) {
	onPath := script(t, isolate(t), "etcd", "echo etcd Version: 3.5.0")
	if got := Must(t, "etcd"); got != onPath {
		t.Errorf("got %s, want %s", got, onPath)
	}
	asset := script(t, t.TempDir(), "etcd", "echo etcd Version: 3.6.4")
	t.Setenv("KUBEBUILDER_ASSETS", filepath.Dir(asset))
	if got := Must(t, "etcd"); got != asset {
		t.Errorf("got %s, want %s", got, asset)
	}
}

func TestOldEtcdIsNeverUsed(t *testing.T) {
	dir := isolate(t)
	script(t, dir, "etcd", "echo etcd Version: 3.4.37")
	script(t, dir, "go", "echo no compiler here >&2; exit 1")
	wantError(t, "etcd", "no compiler here")
	t.Setenv("KUBEBUILDER_ASSETS", dir)
	wantError(t, "etcd", "version 3.4.37: the tests need 3.5 or later")
}

func TestConcurrentCallersShareOneInstallationAndAFailedOneIsRedone(t *testing.T) {
	dir := isolate(t)
	script(t, dir, "kubectl", "exit 1") // no kube-apiserver is beside it
	install := `echo "$@" >> "$0.calls"; mkdir -p "$5/bin"; cp "$0" "$5/bin/kubectl"`
	script(t, dir, "micromamba", install+"; echo the disk is full >&2; exit 1")
	wantError(t, "kubectl", "the disk is full")

	calls := script(t, dir, "micromamba", install) + ".calls"
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			if path, err := Path(t.Context(), "kubectl"); err != nil ||
				!strings.HasPrefix(path, os.Getenv("BUNDLEGUARD_TOOLS")) {
				t.Errorf("got %q, %v; want a path in the cache", path, err)
			}
		})
	}
	callers.Wait()
	log, err := os.ReadFile(calls)
	if err != nil ||
		strings.Count(string(log),
			"--override-channels --channel conda-forge kubernetes-server="+kubernetesVersion) != 2 {
		t.Errorf("want one failed and one good call of micromamba, got %v:\n%s", err, log)
	}
}

func TestWithoutMicromambaSetupEnvtestIsUsed(t *testing.T) {
	// The arguments are: run PACKAGE use VERSION --bin-dir DIR --print path.
	script(t, isolate(t), "go",
		`case "$2" in *setup-envtest*) mkdir -p "$6/k8s"; cp "$0" "$6/k8s/kube-apiserver"; echo "$6/k8s";; esac`)
	if path := Must(t, "kube-apiserver"); !strings.HasSuffix(path, "envtest-"+envtestVersion+"/bin/kube-apiserver") {
		t.Errorf("got %s", path)
	}
}

func TestDebianPackageIsUnpackedAndNotInstalled(t *testing.T) {
	dir := isolate(t)
	// The arguments are: -o LISTS -o Dir::Cache=DIR -o NOLOCKING COMMAND..., and for dpkg-deb: --extract ARCHIVE DIR.
	script(t, dir, "apt-get",
		`case "$7 $8" in "update "|"install --download-only") touch "${4#*=}/archives/a.deb";; *) exit 1;; esac`)
	script(t, dir, "dpkg-deb",
		`mkdir -p "$3/usr/bin"; cp /bin/echo "$3/usr/bin/prometheus"; cp /bin/echo "$3/usr/bin/promtool"`)
	wantError(t, "chromium", "package chromium has no /usr/lib/chromium/chromium")

	promtool := exec.Command(Must(t, "promtool"), "two words")
	promtool.Env = []string{"PATH=/usr/bin:/bin"}
	if out, err := promtool.CombinedOutput(); err != nil || string(out) != "two words\n" {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestToolThatCannotBeHadIsExplained(t *testing.T) {
	isolate(t)
	wantError(t, "promtool", "put promtool on PATH yourself")
	wantError(t, "vim", `unknown tool "vim": choose one of chromium, etcd,`)
}

func TestEtcdVersionIsThatOfItsModule(t *testing.T) {
	module, err := os.ReadFile("etcd/go.mod")
	if err != nil || !strings.Contains(string(module), "go.etcd.io/etcd/server/v3 v"+etcdVersion+" ") {
		t.Errorf("etcd/go.mod does not pin %s (%v)", etcdVersion, err)
	}
}

func TestOnlyALongInstallationShowsProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		showProgress(&out, "helm")()
		stop := showProgress(&out, "etcd")
		time.Sleep(40 * time.Second)
		stop()
		time.Sleep(time.Minute)
		if got := out.String(); strings.Count(got, "\n") != 2 ||
			!strings.Contains(got, "still installing etcd, 30s so far") {
			t.Errorf("got:\n%s", got)
		}
	})
}
