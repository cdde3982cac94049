package cluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

// A Process is a child that does not outlive this program.
type Process struct {
	// LogFile receives the child's standard error, and its standard output unless that was sent elsewhere.
	LogFile string

	cmd  *exec.Cmd
	done chan struct{}
	err  error
}

// StartProcess starts a command, appending what it prints to logFile.
func StartProcess(cmd *exec.Cmd, logFile string) (*Process, error) {
	log, err := os.OpenFile(logFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	if cmd.Stderr == nil {
		cmd.Stderr = log
	}
	cmd.SysProcAttr = dieWithParent()
	p := &Process{LogFile: logFile, cmd: cmd, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux sends the parent-death signal when the starting thread ends, so that thread is kept until the child
		// does.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// PID returns the child's process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends the child a signal.
func (p *Process) Signal(sig os.Signal) error { return p.cmd.Process.Signal(sig) }

// Done is closed once the child has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait blocks until the child has exited, and returns nil if its exit code was 0.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Kill ends the child at once, even a frozen one, and waits for it. It may be called again.
func (p *Process) Kill() {
	_ = p.Signal(syscall.SIGKILL) // fails only if the child has exited
	<-p.done
}

// Log returns all that the child has printed.
func (p *Process) Log() string {
	data, err := os.ReadFile(p.LogFile)
	if err != nil {
		return err.Error()
	}
	return string(data)
}

// WaitUntil polls ready until it returns nil. It gives up if the child exits, and quotes the end of its log.
func (p *Process) WaitUntil(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-p.done:
			cancel(fmt.Errorf("it exited with %s", p.cmd.ProcessState))
		case <-ctx.Done():
		}
	}()
	if err := Poll(ctx, startTimeout, ready); err != nil {
		lines := strings.Split(strings.TrimSpace(p.Log()), "\n")
		tail := strings.Join(lines[max(0, len(lines)-20):], "\n")
		return fmt.Errorf("%s did not become ready: %w\n%s", filepath.Base(p.cmd.Path), err, tail)
	}
	return nil
}

// handedOut remembers this program's ports, which may not be bound yet or may be between two runs of a server.
var handedOut sync.Map

// FreeAddr returns an unused loopback address. Its port lies below the range from which the kernel picks for outgoing
// connections, so none of those takes it before the server starts.
func FreeAddr() (string, error) {
	const first, count = 12000, 20000
	for range 1000 {
		addr := fmt.Sprintf("127.0.0.1:%d", first+rand.IntN(count))
		if _, taken := handedOut.LoadOrStore(addr, true); taken {
			continue
		}
		if l, err := net.Listen("tcp", addr); err == nil {
			return addr, l.Close()
		}
	}
	return "", errors.New("no free port on 127.0.0.1")
}

func freeAddrs(addrs ...*string) (err error) {
	for _, addr := range addrs {
		*addr, err = FreeAddr()
		if err != nil {
			return err
		}
	}
	return nil
}

// startTimeout is generous, for machines that are busy with other tests.
const startTimeout = 3 * time.Minute

// Poll calls check until it returns nil. When time runs out it returns the last complaint.
func Poll(ctx context.Context, timeout time.Duration, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("gave up after %s", timeout))
	defer cancel()
	var last error
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), last)
		case <-time.After(pause):
		}
	}
}
