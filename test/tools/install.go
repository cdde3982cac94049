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
				args := []string{
					"create",
					"--yes",
					"--quiet",
					"--prefix",
					dir,
					"--override-channels",
					"--channel",
					"conda-forge",
				}
				_, err := run(ctx, nil, "micromamba", append(args, packages...)...)
				return err
			})
		})
	}
}

// envtestAssets downloads controller-runtime's build of the Kubernetes programs.
func envtestAssets(ctx context.Context, name string) (string, error) {
	return cached(ctx, "envtest-"+envtestVersion, name, func(dir string) error {
		assets, err := run(ctx, nil, "go", "run", setupEnvtest, "use", envtestVersion, "--bin-dir", dir, "--print",
			"path")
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
