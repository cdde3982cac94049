package audit

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"gopkg.in/natefinch/lumberjack.v2"
)

// An audit file and its backups take at most (1 + 4) x 20 MB = 100 MB.
const (
	rotateAtMegabytes = 20
	backups           = 4
)

// OpenFile opens an audit file for appending, rotated by size. It fails now if the file cannot be opened.
func OpenFile(name string) (file io.Writer, err error) {
	if info, missing := os.Stat(name); missing == nil && !info.Mode().IsRegular() {
		// A device or a pipe must not be renamed away. Opened for reading too, a pipe does not wait for its reader.
		file, err = os.OpenFile(name, os.O_RDWR, 0)
	} else {
		file = &lumberjack.Logger{Filename: name, MaxSize: rotateAtMegabytes, MaxBackups: backups}
		_, err = file.Write(endOfTornLine(name))
	}
	// A full disk costs records, which are counted, and must not keep the guard from starting.
	if err != nil && !errors.Is(err, syscall.ENOSPC) {
		return nil, fmt.Errorf("cannot open the audit file: %w", err)
	}
	return file, nil
}

// endOfTornLine returns a newline if the file ends without one, as after a crash, so that the next record stands alone.
func endOfTornLine(name string) []byte {
	file, err := os.Open(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	last := []byte{'\n'}
	if _, err := file.Seek(-1, io.SeekEnd); err == nil {
		_, _ = file.Read(last) // On failure last stays a newline.
	}
	if last[0] == '\n' {
		return nil
	}
	return []byte{'\n'}
}
