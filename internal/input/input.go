// Package input opens the files that users name, however they were saved.
package input

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"net/http"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/bundleguard/bundleguard/internal/printers"
)

// Stdin is the file name that stands for standard input.
const Stdin = "-"

// The limits count bytes after gzip is unpacked.
const (
	// StreamLimit is Open's. It is for traces and audit files, which are read piece by piece.
	StreamLimit = 16 << 30
	// NoLimit is for a file that is followed as it grows.
	NoLimit = math.MaxInt64
)

// File is a user's file as UTF-8 text.
type File struct {
	io.Reader
	// Name is what to call the file in a message.
	Name string

	file *os.File
}

// Open opens a file, or stdin for "-". It unpacks gzip, drops a byte order mark, and decodes the UTF-16 that
// PowerShell's > writes.
func Open(name string, stdin io.Reader) (*File, error) { return OpenLimited(name, stdin, StreamLimit) }

// ReadFile returns all of a file's text, which may take up to limit bytes.
func ReadFile(name string, stdin io.Reader, limit int64) ([]byte, error) {
	file, err := OpenLimited(name, stdin, limit)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(file)
	if err != nil {
		return nil, file.Broken(err)
	}
	return text, nil
}

// OpenLimited is Open with the caller's limit, as anyone who holds a whole file in memory needs. Reading past it fails.
func OpenLimited(name string, stdin io.Reader, limit int64) (*File, error) {
	f := &File{Name: "standard input", Reader: stdin}
	if name != Stdin {
		file, err := os.Open(name)
		if err != nil {
			return nil, fmt.Errorf("cannot open %s: %w; check the path", name, withoutPath(err))
		}
		f.Name, f.Reader, f.file = name, file, file
		switch info, err := file.Stat(); {
		case err != nil:
		case info.IsDir():
			f.Close()
			return nil, fmt.Errorf("%s is a directory: name a file", name)
		case info.Size() > limit:
			f.Close()
			return nil, f.Broken(&http.MaxBytesError{Limit: limit})
		}
	}
	if err := f.decode(limit); err != nil {
		f.Close()
		return nil, f.Broken(err)
	}
	return f, nil
}

func (f *File) decode(limit int64) error {
	buffered := bufio.NewReader(f.Reader)
	f.Reader = buffered
	if magic, _ := buffered.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		unpacked, err := gzip.NewReader(buffered)
		if err != nil {
			return err
		}
		f.Reader = unpacked
	}
	f.Reader = transform.NewReader(http.MaxBytesReader(nil, io.NopCloser(f.Reader), limit), toUTF8())
	return nil
}

// Text decodes text that came by another way than Open, such as a ConfigMap's, as Open would.
func Text(saved []byte) []byte {
	text, _, _ := transform.Bytes(toUTF8(), saved) // The decoders replace what is invalid, and do not fail.
	return text
}

func toUTF8() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

// Broken words an error from reading the file.
func (f *File) Broken(err error) error {
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return fmt.Errorf("%s holds more than the limit of %s: check that it is the right file, or split it", f.Name,
			printers.Bytes(tooLarge.Limit))
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%s ends too early: copy or save it again", f.Name)
	}
	return fmt.Errorf("cannot read %s: %w; copy or save it again", f.Name, withoutPath(err))
}

// Close closes the file, and leaves stdin open.
func (f *File) Close() {
	if f.file != nil {
		_ = f.file.Close() // It was only read.
	}
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
