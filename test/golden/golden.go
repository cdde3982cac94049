// Package golden runs the command line on a fixed clock, and compares what it prints with files. To accept a change,
// run the test with -update and read the diff.
package golden

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bundleguard/bundleguard/internal/cmd"
)

var update = flag.Bool("update", false, "write the golden files anew")

// now is when every command runs: an hour after the stories begin.
var now = time.Date(2026, 3, 1, 13, 0, 0, 0, time.UTC)

// Hostile is text that a terminal, a spreadsheet, Markdown and HTML would each act on.
const Hostile = "=1+1|`<b>\"x\"</b>\x1b[2J\u202e"

// Suite is the golden files of one command.
type Suite struct {
	t   *testing.T
	dir string
	// addresses holds by turns a listener's address, and the text that stands for it.
	addresses []string
}

// New takes the files in testdata, and moves the test into an empty folder with no cluster in reach.
func New(t *testing.T) *Suite {
	dir, err := filepath.Abs("testdata")
	require.NoError(t, err)
	t.Setenv("KUBECONFIG", os.DevNull)
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Chdir(t.TempDir())
	return &Suite{t: t, dir: dir}
}

// Save writes an input file.
func (s *Suite) Save(name, text string) {
	require.NoError(s.t, os.MkdirAll(filepath.Dir(name), 0o700))
	require.NoError(s.t, os.WriteFile(name, []byte(text), 0o600))
}

// Commands compares the transcript of some command lines with the file NAME.golden.
func (s *Suite) Commands(name string, lines ...string) {
	s.t.Helper()
	s.Compare(name, s.Transcript(lines...))
}

// Transcript gives each command line with its standard error, its standard output, and any exit code but 0.
func (s *Suite) Transcript(lines ...string) string {
	var text strings.Builder
	for _, line := range lines {
		s.onFixedClock(func() {
			var out, errOut bytes.Buffer
			code := Run(context.Background(), line, &out, &errOut)
			fmt.Fprintln(&text, "$ bundleguard", line)
			for notice := range strings.Lines(errOut.String()) {
				text.WriteString("[stderr] " + notice)
			}
			text.Write(out.Bytes())
			if code != 0 {
				fmt.Fprintf(&text, "[exit code %d]\n", code)
			}
		})
	}
	return strings.NewReplacer(s.addresses...).Replace(text.String())
}

func (s *Suite) onFixedClock(work func()) {
	synctest.Test(s.t, func(*testing.T) {
		time.Sleep(time.Until(now))
		work()
	})
}

// Run runs a command line on the real clock, and returns its exit code.
func Run(ctx context.Context, line string, out, errOut io.Writer) int {
	return cmd.Run(ctx, strings.Fields("bundleguard "+line), strings.NewReader(""), out, errOut)
}

// Compare compares a text with the file NAME.golden.
func (s *Suite) Compare(name, got string) {
	s.t.Helper()
	file := filepath.Join(s.dir, name+".golden")
	if *update {
		s.Save(file, got)
	}
	want, err := os.ReadFile(file)
	require.NoError(s.t, err)
	assert.Equal(s.t, string(want), got, "%s; -update accepts the change", file)
}
