// Package tools finds the programs that the tests, the demo and the Makefile run, and installs those that are missing.
//
// A program is taken from the folder named by KUBEBUILDER_ASSETS, then from PATH, and is otherwise installed into the
// user's cache folder. Several processes may ask for the same program at once.
package tools

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/version"
)

// Path returns the absolute path of the named program, installing it if need be. Names lists the known programs.
func Path(ctx context.Context, name string) (string, error) {
	t, ok := catalog()[name]
	if !ok {
		return "", fmt.Errorf("unknown tool %q: choose one of %s", name, strings.Join(Names(), ", "))
	}
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" {
		if path, ok := executable(filepath.Join(assets, name)); ok {
			// Someone chose this folder, so a program that is too old is an error and is not passed over.
			if err := t.checkVersion(ctx, path); err != nil {
				return "", fmt.Errorf("KUBEBUILDER_ASSETS: %w", err)
			}
			return path, nil
		}
	}
	if path, ok := t.onPath(name); ok {
		err := t.checkVersion(ctx, path)
		if err == nil {
			return path, nil
		}
		fmt.Fprintf(os.Stderr, "tools: passing over %v\n", err)
	}
	path, err := t.install(ctx, name)
	if err != nil {
		return "", fmt.Errorf("%s is not in KUBEBUILDER_ASSETS or PATH, and installing it failed: %w", name, err)
	}
	return path, nil
}

// Must is Path for tests: a program that cannot be had fails the test.
func Must(t testing.TB, name string) string {
	t.Helper()
	path, err := Path(t.Context(), name)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Names lists the programs that Path knows.
func Names() []string {
	return slices.Sorted(maps.Keys(catalog()))
}

// ModuleRoot returns the folder of bundleguard's go.mod. The working directory must be somewhere below it.
func ModuleRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, "cmd", "bundleguard")); err == nil {
			return dir, nil
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			return "", errors.New("the working directory is not inside a checkout of bundleguard")
		}
		dir = parent
	}
}

func (t tool) onPath(name string) (string, bool) {
	if t.beside == "" {
		return executable(name)
	}
	neighbour, ok := executable(t.beside)
	if !ok {
		return "", false
	}
	return executable(filepath.Join(filepath.Dir(neighbour), name))
}

func executable(file string) (string, bool) {
	path, err := exec.LookPath(file)
	if err != nil {
		return "", false
	}
	path, err = filepath.Abs(path)
	return path, err == nil
}

var versionPattern = regexp.MustCompile(`\d+\.\d+\.\d+`)

func (t tool) checkVersion(ctx context.Context, path string) error {
	if t.oldest == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	out, err := exec.CommandContext(ctx, path, t.versionArg).Output()
	if err != nil {
		return fmt.Errorf("%s, which does not tell its version: %w", path, err)
	}
	found, err := version.ParseGeneric(versionPattern.FindString(string(out)))
	if err != nil {
		return fmt.Errorf("%s, which gives its version as %q", path, strings.TrimSpace(string(out)))
	}
	if found.LessThan(version.MustParseGeneric(t.oldest)) {
		return fmt.Errorf("%s, version %s: the tests need %s or later", path, found, t.oldest)
	}
	return nil
}
