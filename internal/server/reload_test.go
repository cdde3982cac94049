package server

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/bundleguard/bundleguard/internal/config"
)

// The folder is laid out as the kubelet mounts a ConfigMap.
func TestReloadFollowsASymlinkSwapAndKeepsTheLastGoodConfig(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "config.yaml")
	swap := func(text string) {
		version, err := os.MkdirTemp(dir, "..version")
		if err := errors.Join(err, os.WriteFile(filepath.Join(version, "config.yaml"), []byte(text), 0o600),
			os.Symlink(version, dir+"/..new"), os.Rename(dir+"/..new", dir+"/..data")); err != nil {
			t.Fatal(err)
		}
	}
	swap("mode: warn")
	if err := os.Symlink("..data/config.yaml", file); err != nil {
		t.Fatal(err)
	}
	r, err := newReloader(file, nil, zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	expect := func(when string, polls int, mode config.Mode, stale bool) {
		for range polls {
			r.poll()
		}
		if r.Current().Mode != mode || (r.Problem() != nil) != stale {
			t.Errorf("%s: mode %s, problem %v", when, r.Current().Mode, r.Problem())
		}
	}

	expect("at first", 2, config.Warn, false)
	swap("size: {}")
	expect("caught half written", 1, config.Warn, false)
	swap("mode: observe")
	expect("changed", 2, config.Observe, false)
	for _, blank := range []string{"", "\ufeff# The guard's config\n---\n"} {
		swap(blank)
		expect("left empty", 5, config.Observe, true)
	}
	swap("{}")
	expect("the defaults on purpose", 2, config.Enforce, false)
	swap("mode: observe")
	expect("changed again", 2, config.Observe, false)
	swap("mode: nonsense")
	expect("broken", 2, config.Observe, true)
	swap("mode: observe")
	expect("put back", 2, config.Observe, false)
	if err := os.Remove(file); err != nil {
		t.Fatal(err)
	}
	expect("gone", 2, config.Observe, true)
}

func TestAnEmptyFileIsNoConfigAtTheStartEither(t *testing.T) {
	file := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(file, []byte("# mode: observe\n"), 0o600))
	_, err := newReloader(file, nil, zap.NewNop())
	require.ErrorContains(t, err, "is empty; for the defaults, write {}")

	r, err := newReloader("", nil, zap.NewNop())
	require.NoError(t, err)
	require.Equal(t, config.Enforce, r.Current().Mode)
}

func TestEachLoadLogsItsWarnings(t *testing.T) {
	file := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(file, []byte("{}"), 0o600))
	core, logged := observer.New(zap.WarnLevel)
	r, err := newReloader(file, nil, zap.New(core))
	require.NoError(t, err)
	for _, text := range []string{"{}", "size: {limit: 2Mi}"} {
		require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
		for range 4 {
			r.poll()
		}
		require.NoError(t, r.Problem())
	}
	require.Equal(t, 1, logged.Len())
	require.Contains(t, logged.All()[0].ContextMap()["warning"], "size.limit is 2.00 MiB, but etcd takes only")
}
