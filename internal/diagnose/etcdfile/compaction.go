package etcdfile

import (
	"encoding/binary"

	bolt "go.etcd.io/bbolt"
)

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
