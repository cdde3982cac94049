package tools

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// cacheDir is BUNDLEGUARD_TOOLS, or bundleguard/tools in the user's cache folder.
func cacheDir() (string, error) {
	dir := os.Getenv("BUNDLEGUARD_TOOLS")
	if dir == "" {
		base, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("%w; set BUNDLEGUARD_TOOLS to a folder for the test tools", err)
		}
		dir = filepath.Join(base, "bundleguard", "tools")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return dir, os.MkdirAll(dir, 0o755)
}

// cached returns folder/bin/name in the cache, first calling fill unless an earlier call finished. A marker file
// stands in for a rename into place, which a conda prefix would not survive.
func cached(ctx context.Context, folder, name string, fill func(dir string) error) (string, error) {
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, folder)
	program, marker := filepath.Join(dir, "bin", name), filepath.Join(dir, ".complete")
	defer showProgress(os.Stderr, name)() // Also while another process holds the lock, and is installing it.
	err = locked(ctx, folder, func() error {
		if _, ok := executable(program); ok {
			if _, err := os.Stat(marker); err == nil {
				return nil
			}
		}
		fmt.Fprintf(os.Stderr, "tools: installing %s into %s\n", name, dir)
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
		if err := fill(dir); err != nil {
			return err
		}
		if _, ok := executable(program); !ok {
			return fmt.Errorf("the installation left no %s", program)
		}
		return os.WriteFile(marker, nil, 0o644)
	})
	if err != nil {
		return "", err
	}
	return program, nil
}

// locked runs do while holding a file lock, which the kernel releases even if this process is killed.
func locked(ctx context.Context, name string, do func() error) error {
	cache, err := cacheDir()
	if err != nil {
		return err
	}
	lock, err := os.OpenFile(filepath.Join(cache, name+".lock"), os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return err
	}
	defer lock.Close()
	for {
		err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return do()
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return fmt.Errorf("locking %s: %w", lock.Name(), err)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", lock.Name(), ctx.Err())
		case <-time.After(100 * time.Millisecond):
		}
	}
}
