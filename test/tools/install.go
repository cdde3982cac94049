package tools

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// condaOr installs pinned packages from conda-forge, and uses the fallback where there is no micromamba.
func condaOr(fallback installer, folder string, packages ...string) installer {
	return func(ctx context.Context, name string) (string, error) {
		if _, ok := executable("micromamba"); !ok {
			return fallback(ctx, name)
		}
		return cached(ctx, folder, name, func(dir string) error {
			// Two runs of micromamba would share its package cache.
			return locked(ctx, "micromamba", func() error {
				args := []string{"create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "--channel", "conda-forge"}
				_, err := run(ctx, nil, "micromamba", append(args, packages...)...)
				return err
			})
		})
	}
}

// envtestAssets downloads controller-runtime's build of the Kubernetes programs.
func envtestAssets(ctx context.Context, name string) (string, error) {
	return cached(ctx, "envtest-"+envtestVersion, name, func(dir string) error {
		assets, err := run(ctx, nil, "go", "run", setupEnvtest, "use", envtestVersion, "--bin-dir", dir, "--print", "path")
		if err != nil {
			return err
		}
		return os.Symlink(assets, filepath.Join(dir, "bin"))
	})
}

func goInstall(pkg, version string) installer {
	return func(ctx context.Context, name string) (string, error) {
		return cached(ctx, name+"-"+version, name, func(dir string) error {
			_, err := run(ctx, []string{"GOBIN=" + filepath.Join(dir, "bin")}, "go", "install", pkg+"@v"+version)
			return err
		})
	}
}

func buildEtcd(ctx context.Context, name string) (string, error) {
	return cached(ctx, "etcd-"+etcdVersion, name, func(dir string) error {
		root, err := ModuleRoot()
		if err != nil {
			return err
		}
		_, err = run(ctx, []string{"GOWORK=off"}, "go", "-C", filepath.Join(root, "test", "tools", "etcd"),
			"build", "-o", filepath.Join(dir, "bin", name), "go.etcd.io/etcd/server/v3")
		return err
	})
}

// debian installs a system package, but only as root: nothing here may stop to ask for a password.
func debian(pkg string) installer {
	return func(ctx context.Context, name string) (path string, err error) {
		if _, ok := executable("apt-get"); !ok || os.Geteuid() != 0 {
			return "", fmt.Errorf("that takes apt-get and root; put %s on PATH yourself (on Debian: sudo apt-get install %s)", name, pkg)
		}
		err = locked(ctx, "apt", func() error {
			var ok bool
			if path, ok = executable(name); ok {
				return nil
			}
			fmt.Fprintf(os.Stderr, "tools: installing the Debian package %s\n", pkg)
			env := []string{"DEBIAN_FRONTEND=noninteractive"}
			if _, err := run(ctx, env, "apt-get", "update"); err != nil {
				return err
			}
			_, err := run(ctx, env, "apt-get", "install", "--yes", "--no-install-recommends", "-o", "DPkg::Lock::Timeout=300", pkg)
			if err != nil {
				return err
			}
			if path, ok = executable(name); !ok {
				return fmt.Errorf("the package %s did not put %s on PATH", pkg, name)
			}
			return nil
		})
		return path, err
	}
}

// run returns a command's trimmed output, or an error that holds what the command complained of.
func run(ctx context.Context, env []string, name string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env = append(os.Environ(), env...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
