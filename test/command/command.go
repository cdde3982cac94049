// Package command runs a program for a test, and checks what it printed.
package command

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Run is one run of a program. Its Cmd may be adjusted before Start or Wait.
type Run struct {
	*exec.Cmd
	Out, ErrOut Stream
	T           testing.TB
}

// New prepares a run that ends with the test at the latest. env is all of its environment, unless it is nil.
func New(t testing.TB, env []string, program string, args ...string) *Run {
	r := &Run{T: t, Cmd: exec.CommandContext(t.Context(), program, args...)}
	r.Env, r.Stdout, r.Stderr = env, &r.Out, &r.ErrOut
	return r
}

// Start starts the program.
func (r *Run) Start() *Run {
	r.T.Helper()
	require.NoError(r.T, r.Cmd.Start())
	return r
}

// Wait starts the program if need be, and waits for its end, whatever its exit code.
func (r *Run) Wait() *Run {
	r.T.Helper()
	if r.Process == nil {
		r.Start()
	}
	if err := r.Cmd.Wait(); r.ProcessState == nil {
		r.T.Fatal(err)
	}
	return r
}

// Interrupt presses Ctrl-C, and waits.
func (r *Run) Interrupt() *Run {
	r.T.Helper()
	require.NoError(r.T, r.Process.Signal(os.Interrupt))
	return r.Wait()
}

// Code returns the exit code.
func (r *Run) Code() int { return r.ProcessState.ExitCode() }

// Printed returns all that the program printed, stderr first.
func (r *Run) Printed() string { return r.ErrOut.String() + r.Out.String() }

// Transcript is Printed below the command line.
func (r *Run) Transcript() string {
	return "$ " + filepath.Base(r.Path) + " " + strings.Join(r.Args[1:], " ") + "\n" + r.Printed()
}

// Err returns nil for exit code 0, and otherwise the transcript.
func (r *Run) Err() error {
	if r.Code() == 0 {
		return nil
	}
	return fmt.Errorf("%s: %s", r.ProcessState, r.Transcript())
}

// Expect checks the exit code, and that stdout holds each text however it is broken into lines and columns.
func (r *Run) Expect(code int, texts ...string) *Run {
	r.T.Helper()
	r.T.Log(r.Transcript())
	assert.Equal(r.T, code, r.Code(), "exit code")
	for _, text := range texts {
		if !strings.Contains(strings.Join(strings.Fields(r.Out.String()), " "), text) {
			r.T.Errorf("the output lacks %q", text)
		}
	}
	return r
}

// Fails checks that bundleguard could not run, and said why in one line that holds each text.
func (r *Run) Fails(texts ...string) {
	r.T.Helper()
	r.Expect(2)
	for _, text := range texts {
		if line := r.ErrOut.String(); strings.Count(line, "\n") != 1 || !strings.Contains(line, text) ||
			r.Out.String() != "" {
			r.T.Errorf("want only one line on stderr, with %q", text)
		}
	}
}

// Decode reads stdout as JSON.
func Decode[T any](r *Run) (value T) {
	r.T.Helper()
	require.NoError(r.T, json.Unmarshal([]byte(r.Out.String()), &value), r.Transcript())
	return value
}

// Stream is output that may be read while it is written.
type Stream struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *Stream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *Stream) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}
