package sample

import (
	"fmt"
	"io"
	"time"

	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
	"github.com/bundleguard/bundleguard/internal/printers"
)

const (
	clearLine = "\r\x1b[K"
	// logEvery spaces the lines that go to a pipe or a file, where none can be redrawn.
	logEvery = 5 * time.Second
)

// Meter shows a sample's progress.
type Meter struct {
	out      io.Writer
	terminal bool
	total    time.Duration
	next     time.Duration
}

// NewMeter returns a Meter for a sample that lasts for total.
func NewMeter(out io.Writer, total time.Duration) *Meter {
	return &Meter{out: out, total: total, terminal: cmdutil.IsTerminal(out)}
}

// Show redraws the line on a terminal, and otherwise adds one every few seconds.
func (m *Meter) Show(p Progress) {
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
