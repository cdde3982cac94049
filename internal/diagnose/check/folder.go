package check

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/text/input"
	"github.com/bundleguard/bundleguard/internal/text/manifest"
	"github.com/bundleguard/bundleguard/internal/text/render"
)

// noCluster is the kubeconfig for `fleet apply -o -`, which dials nothing but exits in silence without one. With this
// one it cannot reach the user's cluster either.
const noCluster = `{"apiVersion": "v1", "kind": "Config", "current-context": "none",
"contexts": [{"name": "none", "context": {"cluster": "none"}}],
"clusters": [{"name": "none", "cluster": {"server": "https://none.invalid"}}]}`

// fleetApply has Fleet's own CLI make the Bundles of a folder.
func fleetApply(ctx context.Context, dir string, options Options) (*input.File, error) {
	workDir, args, err := fleetArgs(dir, options)
	if err != nil {
		return nil, err
	}
	command := "fleet " + strings.Join(args, " ")
	program, err := exec.LookPath("fleet")
	if err != nil {
		return nil, fmt.Errorf("%s is a directory, and Fleet's CLI is not on PATH to make its Bundles: install it as fleet, or in %s run `%s | bundleguard check -`",
			dir, workDir, command)
	}
	scratch, err := os.MkdirTemp("", "bundleguard-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	kubeconfig := filepath.Join(scratch, "kubeconfig")
	if err := os.WriteFile(kubeconfig, []byte(noCluster), 0o600); err != nil {
		return nil, err
	}

	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stderr = workDir, &stderr
	cmd.Env = append(cmd.Environ(), "KUBECONFIG="+kubeconfig)
	stdout, err := cmd.StdoutPipe()
	if err = cmp.Or(err, cmd.Start()); err != nil {
		return nil, fmt.Errorf("cannot run `%s`: %w", command, err)
	}
	text, _ := io.ReadAll(io.LimitReader(stdout, manifest.MaxBytes+1)) // Wait says why it broke off.
	stdout.Close()
	switch err := cmd.Wait(); {
	case len(text) > manifest.MaxBytes:
		return nil, fmt.Errorf("the Bundles of %s take more than the limit of %s: check its folders one by one", dir, render.Bytes(manifest.MaxBytes))
	case err != nil:
		said := strings.TrimSpace(stderr.String())
		lastLine := said[strings.LastIndexByte(said, '\n')+1:]
		return nil, fmt.Errorf("`%s` failed in %s (%w): %.500s", command, workDir, err, cmp.Or(lastLine, "it gave no reason"))
	}
	return &input.File{Reader: bytes.NewReader(text), Name: dir}, nil
}

// fleetArgs follows a GitRepo's job, which runs at the top of the repo and names a Bundle after the GitRepo and the
// path from there.
func fleetArgs(dir string, options Options) (workDir string, args []string, err error) {
	top, path := ".", filepath.Clean(dir)
	// Fleet reads a path as a pattern below its working directory, even an absolute one.
	if !filepath.IsLocal(path) || strings.ContainsAny(filepath.ToSlash(path), `*?[\`) || strings.HasPrefix(path, "-") {
		top, path = dir, "."
	}
	if workDir, err = filepath.Abs(top); err != nil {
		return "", nil, err
	}
	args = []string{"apply", "-o", "-"}
	if options.GitRepo != "" {
		args = append(args, "--label", fleet.GitRepoLabel+"="+options.GitRepo)
	}
	name := strings.TrimLeft(cmp.Or(options.GitRepo, filepath.Base(workDir)), "-/")
	return workDir, append(args, cmp.Or(name, "repo"), path), nil
}
