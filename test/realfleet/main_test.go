//go:build realfleet && linux

// Package realfleet takes Fleet's own controllers, agent and CLI through the same story twice, without the guard and
// with it, and holds rollouts to their targets.
//
// FLEET_BIN names the folder of fleetcontroller, fleetagent and fleetcli, and FLEET_CRDS the file of that
// version's CRDs.
package realfleet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/bundleguard/bundleguard/test/cluster"
	"github.com/bundleguard/bundleguard/test/tools"
)

const insideVariable = "BUNDLEGUARD_REALFLEET_INSIDE"

// TestMain runs the tests in a network namespace that has only loopback, because Fleet's agent listens on all
// addresses.
func TestMain(m *testing.M) {
	run := rerunIsolated
	if os.Getenv(insideVariable) != "" {
		run = func() error {
			if err := raiseLoopback(); err != nil {
				return err
			}
			m.Run()
			return nil
		}
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "realfleet:", err)
		os.Exit(1)
	}
}

func rerunIsolated() error {
	if os.Getenv("FLEET_BIN") == "" || os.Getenv("FLEET_CRDS") == "" {
		return errors.New("set FLEET_BIN to the folder of Fleet's programs, and FLEET_CRDS to the file of its CRDs")
	}
	for _, name := range []string{"fleetcontroller", "fleetagent", "fleetcli"} {
		if _, err := exec.LookPath(filepath.Join(os.Getenv("FLEET_BIN"), name)); err != nil {
			return fmt.Errorf("FLEET_BIN: %w", err)
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "bundleguard-realfleet-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	// Whatever may need the network happens out here.
	for _, name := range []string{"etcd", "kube-apiserver"} {
		if _, err := tools.Path(ctx, name); err != nil {
			return err
		}
	}
	guard, err := cluster.Build(ctx, dir)
	if err != nil {
		return err
	}

	runtime.LockOSThread() // the parent-death signal follows this thread
	inside := exec.CommandContext(ctx, os.Args[0], os.Args[1:]...)
	inside.Env = append(os.Environ(), insideVariable+"=1", "BUNDLEGUARD_BIN="+guard, "TMPDIR="+dir)
	inside.Stdout, inside.Stderr = os.Stdout, os.Stderr
	inside.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		Pdeathsig:   syscall.SIGKILL,
	}
	if err := inside.Start(); err != nil {
		return fmt.Errorf("making a network namespace, which needs unprivileged user namespaces: %w", err)
	}
	return inside.Wait()
}

// raiseLoopback brings up loopback, and fails if any other interface is up.
func raiseLoopback() error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			return fmt.Errorf("the interface %s is up, so this is not a network namespace of our own", i.Name)
		}
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}
