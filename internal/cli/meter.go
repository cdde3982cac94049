package cli

import (
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/term"

	"github.com/bundleguard/bundleguard/internal/diagnose/sample"
	"github.com/bundleguard/bundleguard/internal/printers"
)

const (
	clearLine = "\r\x1b[K"
	// logEvery spaces the lines that go to a pipe or a file, where none can be redrawn.
	logEvery = 5 * time.Second
)

// meter shows a sample's progress.
type meter struct {
	out      io.Writer
	terminal bool
	total    time.Duration
	next     time.Duration
}

func newMeter(out io.Writer, total time.Duration) *meter {
	return &meter{out: out, total: total, terminal: isTerminal(out)}
}

func isTerminal(out io.Writer) bool {
	file, isFile := out.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

func (m *meter) show(p sample.Progress) {
	line := fmt.Sprintf("Watching %s, %s of %s: %s, %s", printers.Count(p.Objects, "object"),
		printers.Duration(p.Elapsed), printers.Duration(m.total), printers.Count(p.Writes, "write"),
		printers.Bytes(p.Bytes))
	switch {
	case m.terminal && p.Done:
		fmt.Fprint(m.out, clearLine)
	case p.Done:
		m.next = 0
	case m.terminal && p.Listing:
		fmt.Fprint(m.out, clearLine+"Reading "+printers.Count(p.Objects, "object"))
	case m.terminal:
		fmt.Fprint(m.out, clearLine+line)
	case !p.Listing && p.Elapsed >= m.next:
		fmt.Fprintln(m.out, line)
		m.next += logEvery
	}
}
