// Package etcdfile reads an etcd snapshot, or a copy of a member's db, without etcd and without changing the file.
package etcdfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// The buckets that etcd keeps its revisions and its alarms in.
var keyBucket, alarmBucket = []byte("key"), []byte("alarm")

// File is an open etcd database. It is mapped into memory, so what is not looked at is never read.
type File struct {
	// Name is what to call the file in a message.
	Name string
	// Bytes is the size of the unpacked database, which is what counts against etcd's quota.
	Bytes int64
	// FreeBytes is the size of the pages that hold nothing, which defragmenting gives back.
	FreeBytes int64

	db *bolt.DB
	// unpacked names the temporary copy of a packed file.
	unpacked string
}

// Open opens a database as etcd wrote it, zipped as RKE2 and k3s save it, or gzipped. Every error of this package is
// one line with the file's name.
func Open(name string) (*File, error) {
	f := &File{Name: name}
	source, err := f.openUnpacked()
	if err == nil {
		err = f.guarded(func() error { return f.open(source) })
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (f *File) open(source *os.File) error {
	info, err := source.Stat()
	if err != nil {
		source.Close()
		return fmt.Errorf("cannot read %s: %w", f.Name, err)
	}
	f.db, err = bolt.Open(f.Name, 0, &bolt.Options{
		ReadOnly: true, Timeout: 200 * time.Millisecond,
		OpenFile: func(string, int, os.FileMode) (*os.File, error) { return source, nil },
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return fmt.Errorf("%s is in use by a running etcd: save a snapshot, or copy the file, and name that", f.Name)
	} else if err != nil {
		return fmt.Errorf("%s is not an etcd snapshot, or is only the start of one (%w)", f.Name, err)
	}
	return f.db.View(func(tx *bolt.Tx) error {
		f.Bytes = tx.Size()
		if f.Bytes > info.Size() {
			return fmt.Errorf("%s ends too early, after %d of %d bytes: copy or save it again", f.Name, info.Size(),
				f.Bytes)
		}
		if err := f.checkPages(tx, source); err != nil {
			return err
		}
		if tx.Bucket(keyBucket) == nil {
			return fmt.Errorf("%s is a bbolt database, but not etcd's", f.Name)
		}
		return nil
	})
}

// Close closes the file, and removes the unpacked copy if there is one.
func (f *File) Close() {
	if f.db != nil {
		_ = f.db.Close() // It was only read.
	}
	if f.unpacked != "" {
		_ = os.Remove(f.unpacked) // Only on Windows does the copy still exist.
	}
}

// Walk visits every revision since the last compaction, oldest first. It returns visit's error as it is.
func (f *File) Walk(visit func(Revision) error) error {
	return f.walk((*bolt.Cursor).First, (*bolt.Cursor).Next, 1, visit)
}

// WalkBack is Walk with the newest revision first, so that the first one of each key is its present state.
func (f *File) WalkBack(visit func(Revision) error) error {
	return f.walk((*bolt.Cursor).Last, (*bolt.Cursor).Prev, -1, visit)
}

type move func(*bolt.Cursor) (key, value []byte)

func (f *File) walk(start, step move, order int, visit func(Revision) error) error {
	return f.view(func(tx *bolt.Tx) error {
		cursor := tx.Bucket(keyBucket).Cursor()
		var previous []byte
		for key, value := start(cursor); key != nil; key, value = step(cursor) {
			revision, ok := parseRevision(key, value)
			if !ok || previous != nil && bytes.Compare(key, previous) != order {
				return f.damaged()
			}
			if err := visit(revision); err != nil {
				return err
			}
			previous = key
		}
		return nil
	})
}

// CompactedAt returns the revision up to which etcd has compacted, or was compacting, and zero if it never has. Up to
// there the file holds each key's last state only, which may be years old.
func (f *File) CompactedAt() (revision int64, err error) {
	err = f.view(func(tx *bolt.Tx) error {
		meta := tx.Bucket([]byte("meta"))
		for _, key := range []string{"scheduledCompactRev", "finishedCompactRev"} {
			if meta != nil && len(meta.Get([]byte(key))) >= 8 {
				revision = max(revision, int64(binary.BigEndian.Uint64(meta.Get([]byte(key)))))
			}
		}
		return nil
	})
	return revision, err
}

// OutOfSpace reports whether etcd had raised its NOSPACE alarm.
func (f *File) OutOfSpace() (raised bool, err error) {
	const alarmField, noSpace = 2, 1 // In etcdserverpb.AlarmMember, which is the bucket's key.
	err = f.view(func(tx *bolt.Tx) error {
		alarms := tx.Bucket(alarmBucket)
		if alarms == nil {
			return nil
		}
		return alarms.ForEach(func(member, _ []byte) error {
			fields, _ := parseFields(member)
			raised = raised || fields[alarmField].number == noSpace
			return nil
		})
	})
	return raised, err
}

func (f *File) view(read func(*bolt.Tx) error) error {
	return f.guarded(func() error { return f.db.View(read) })
}

// guarded turns a panic into an error. bbolt trusts its file: on a damaged page it panics, or reads outside the
// mapping.
func (f *File) guarded(read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w (%.100v)", f.damaged(), fmt.Sprint(cause))
		}
	}()
	return read()
}

func (f *File) damaged() error { return fmt.Errorf("%s is damaged: copy or save it again", f.Name) }
