package server

import (
	"io"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestAStuckReaderCostsLinesAndNoTime(t *testing.T) {
	reader, stuck := io.Pipe()
	defer reader.Close()
	w := newAsyncWriter(stuck)
	for range maxQueuedLines + 101 {
		if n, err := w.Write([]byte("line\n")); n != 5 || err != nil {
			t.Fatalf("wrote %d: %v", n, err)
		}
	}
	w.Flush(time.Millisecond)
	// One line may be on its way to the reader.
	if dropped := w.Dropped(); dropped != 100 && dropped != 101 {
		t.Errorf("dropped %d", dropped)
	}
}

// disk takes a set number of bytes in each write.
type disk struct {
	strings.Builder
	room []int
}

func (d *disk) Write(line []byte) (int, error) {
	n := min(len(line), d.room[0])
	d.room = d.room[1:]
	d.Builder.Write(line[:n])
	if n < len(line) {
		return n, syscall.ENOSPC
	}
	return n, nil
}

func TestALineTornByAFullDiskDoesNotSpoilTheNext(t *testing.T) {
	out := &disk{room: []int{99, 2, 0, 99, 99}}
	w := newAsyncWriter(out)
	for _, line := range []string{"one\n", "two\n", "three\n", "four\n", "five\n"} {
		_, _ = w.Write([]byte(line))
	}
	w.Flush(time.Minute)
	if got := out.String(); got != "one\ntw\nfour\nfive\n" || w.Dropped() != 2 {
		t.Errorf("got %q, with %d dropped", got, w.Dropped())
	}
}
