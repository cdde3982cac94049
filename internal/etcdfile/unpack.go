package etcdfile

import (
	"archive/zip"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/bundleguard/bundleguard/internal/printers"
)

// maxUnpacked bounds the disk that a packed file may take. It is twice the largest quota that etcd recommends.
const maxUnpacked = 16 << 30

var errTooLarge = fmt.Errorf("it unpacks to more than %s; unpack it yourself, and name the result",
	printers.Bytes(maxUnpacked))

// openUnpacked opens the file itself, or an unpacked copy, since only a plain file can be mapped into memory.
func (f *File) openUnpacked() (*os.File, error) {
	info, err := os.Stat(f.Name)
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot open %s: %w; check the path", f.Name, errors.Unwrap(err))
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file: name a snapshot, or a member's snap/db", f.Name)
	case info.Size() == 0:
		return nil, fmt.Errorf("%s is empty: copy or save it again", f.Name)
	}
	file, err := os.Open(f.Name)
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w", f.Name, errors.Unwrap(err))
	}
	head := make([]byte, 16)
	_, _ = file.ReadAt(head, 0) // bbolt reports a file that is shorter, or cannot be read.

	var packed io.Reader
	switch magic := string(head); {
	case strings.HasPrefix(magic, "PK"):
		packed, err = largestEntry(file, info.Size())
	case strings.HasPrefix(magic, "\x1f\x8b"):
		packed, err = gzip.NewReader(file)
	case strings.HasPrefix(magic, "SQLite format"):
		file.Close()
		return nil, fmt.Errorf("%s is a SQLite database, as k3s keeps with kine, and not an etcd snapshot", f.Name)
	default:
		return file, nil
	}
	defer file.Close()
	var unpacked *os.File
	if err == nil {
		unpacked, err = f.copyToTemp(packed)
	}
	if errors.Is(err, zip.ErrFormat) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, fmt.Errorf("%s ends too early, or is damaged: copy or save it again", f.Name)
	} else if err != nil {
		return nil, fmt.Errorf("cannot unpack %s: %w", f.Name, err)
	}
	return unpacked, nil
}

// largestEntry opens the snapshot in a zip. RKE2 and k3s put nothing else there, and RKE adds its small state file.
func largestEntry(file io.ReaderAt, size int64) (io.Reader, error) {
	archive, err := zip.NewReader(file, size)
	if err != nil {
		return nil, err
	}
	if len(archive.File) == 0 {
		return nil, errors.New("it holds no file")
	}
	entry := slices.MaxFunc(archive.File,
		func(a, b *zip.File) int { return cmp.Compare(a.UncompressedSize64, b.UncompressedSize64) })
	if entry.UncompressedSize64 > maxUnpacked {
		return nil, errTooLarge
	}
	return entry.Open()
}

// copyToTemp unlinks its file before it writes, so that the cluster's Secrets are not left behind by a killed process.
func (f *File) copyToTemp(packed io.Reader) (*os.File, error) {
	temp, err := os.CreateTemp("", "bundleguard-snapshot-")
	if err != nil {
		return nil, fmt.Errorf("%w; set TMPDIR to a folder with room for it", err)
	}
	f.unpacked = temp.Name()
	_ = os.Remove(f.unpacked) // Windows cannot remove an open file, so Close tries again.
	switch size, err := io.CopyN(temp, packed, maxUnpacked+1); {
	case !errors.Is(err, io.EOF):
		temp.Close()
		return nil, cmp.Or(err, errTooLarge)
	case size == 0:
		temp.Close()
		return nil, errors.New("what it holds is empty")
	}
	return temp, nil
}
