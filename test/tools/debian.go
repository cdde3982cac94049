package tools

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// launcher runs an unpacked program with the libraries and fonts that were unpacked beside it.
const launcher = `#!/bin/sh
root=$(dirname "$0")/../root
for libraries in "$root"/lib/*-linux-gnu "$root"/usr/lib/*-linux-gnu "$root"/usr/lib/*-linux-gnu/pulseaudio; do
	LD_LIBRARY_PATH=$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
done
export LD_LIBRARY_PATH FONTCONFIG_PATH="$root/etc/fonts" XDG_DATA_HOME="$root/usr/share"
exec "$root/%s" "$@"
`

// debian unpacks a package into the cache, with what it depends on and this machine lacks. Installing it would take
// root, and would leave Prometheus running as a service. programs are paths within the package.
func debian(pkg string, programs ...string) installer {
	return func(ctx context.Context, name string) (string, error) {
		if _, ok := executable("apt-get"); !ok {
			return "", fmt.Errorf("that takes Debian's apt-get; put %s on PATH yourself", name)
		}
		return cached(ctx, "debian-"+pkg, name, func(dir string) error {
			if err := unpackDebian(ctx, pkg, dir); err != nil {
				return err
			}
			for _, program := range programs {
				if _, ok := executable(filepath.Join(dir, "root", program)); !ok {
					return fmt.Errorf("this system's package %s has no /%s; put %s on PATH yourself", pkg, program,
						name)
				}
				err := os.WriteFile(filepath.Join(dir, "bin", filepath.Base(program)),
					fmt.Appendf(nil, launcher, program), 0o755)
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
}

// unpackDebian gives apt lists and downloads of its own, so that it changes nothing outside dir.
func unpackDebian(ctx context.Context, pkg, dir string) error {
	state := filepath.Join(dir, "apt")
	defer os.RemoveAll(state)
	err := errors.Join(
		os.MkdirAll(filepath.Join(state, "lists", "partial"), 0o755),
		os.MkdirAll(filepath.Join(state, "archives", "partial"), 0o755),
		os.MkdirAll(filepath.Join(dir, "bin"), 0o755))
	if err != nil {
		return err
	}
	own := []string{
		"-o",
		"Dir::State::Lists=" + filepath.Join(state, "lists"),
		"-o",
		"Dir::Cache=" + state,
		"-o",
		"Debug::NoLocking=true",
	}
	for _, command := range [][]string{
		{"update"}, {"install", "--download-only", "--reinstall", "--no-install-recommends", "--yes", pkg},
	} {
		if _, err := run(ctx, nil, "apt-get", slices.Concat(own, command)...); err != nil {
			return err
		}
	}
	archives, err := os.ReadDir(filepath.Join(state, "archives"))
	if err != nil {
		return err
	}
	for _, archive := range archives {
		if filepath.Ext(archive.Name()) != ".deb" {
			continue
		}
		_, err := run(ctx, nil, "dpkg-deb", "--extract", filepath.Join(state, "archives", archive.Name()),
			filepath.Join(dir, "root"))
		if err != nil {
			return err
		}
	}
	return nil
}
