package cluster

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/bundleguard/bundleguard/test/tools"
)

// Binary returns the path of bundleguard, which it builds at the first call.
func (c *Cluster) Binary() (string, error) { return c.binary() }

// Build builds this checkout's bundleguard into dir and returns its path, unless BUNDLEGUARD_BIN names one to use.
func Build(ctx context.Context, dir string) (string, error) {
	if path := os.Getenv("BUNDLEGUARD_BIN"); path != "" {
		return filepath.Abs(path)
	}
	root, err := tools.ModuleRoot()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "bundleguard")
	// Leaving out the debug tables shortens the link.
	build := exec.CommandContext(ctx, "go", "-C", root, "build", "-ldflags=-w", "-o", path, "./cmd/bundleguard")
	build.Env = append(os.Environ(), "GOTMPDIR="+dir)
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building bundleguard: %w\n%s", err, out)
	}
	return path, nil
}
