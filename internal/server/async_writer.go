package server

import (
	"bytes"
	"io"
	"sync/atomic"
	"time"
)

// maxQueuedLines is how many lines may wait: about 4 MiB of audit records, or a minute of a bad storm.
const maxQueuedLines = 4096

// asyncWriter writes lines in the background, so that a full disk or a stuck reader delays nobody. It takes one line
// with each Write, and drops it if too many are waiting.
type asyncWriter struct {
	lines   chan []byte
	pending atomic.Int64
	dropped atomic.Uint64
}

// newAsyncWriter returns an asyncWriter whose lines go to out, for as long as the process lives.
func newAsyncWriter(out io.Writer) *asyncWriter {
	w := &asyncWriter{lines: make(chan []byte, maxQueuedLines)}
	go w.drain(out)
	return w
}

// Write never blocks and never fails.
func (w *asyncWriter) Write(line []byte) (int, error) {
	w.pending.Add(1)
	select {
	case w.lines <- bytes.Clone(line):
	default:
		w.pending.Add(-1)
		w.dropped.Add(1)
	}
	return len(line), nil
}

// Dropped returns how many lines found no room, or could not be written.
func (w *asyncWriter) Dropped() uint64 {
	return w.dropped.Load()
}

// Flush waits until the lines so far are written, for no longer than timeout.
func (w *asyncWriter) Flush(timeout time.Duration) {
	for deadline := time.Now().Add(timeout); w.pending.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
}

func (w *asyncWriter) drain(out io.Writer) {
	torn := false
	for line := range w.lines {
		if torn {
			// A full disk cut the last line short. Ending it keeps it from spoiling this one.
			line = append([]byte{'\n'}, line...)
		}
		n, err := out.Write(line)
		if n > 0 {
			torn = line[n-1] != '\n'
		}
		if err != nil {
			w.dropped.Add(1)
		}
		w.pending.Add(-1)
	}
}
