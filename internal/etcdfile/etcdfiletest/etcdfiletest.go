// Package etcdfiletest writes databases in etcd's format, for tests and benchmarks that run without etcd.
package etcdfiletest

import (
	"encoding/binary"
	"errors"
	"iter"

	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/encoding/protowire"
)

// Write is one revision. A nil Value deletes the key.
type Write struct {
	Key   string
	Value []byte
}

// Create makes a database of the writes, as revisions 2 and up.
func Create(name string, writes iter.Seq[Write]) (err error) {
	// With a fixed page size, the file is as large on every platform.
	db, err := bolt.Open(name, 0o600, &bolt.Options{
		PageSize: 4096, NoSync: true, NoGrowSync: true, NoFreelistSync: true, FreelistType: bolt.FreelistMapType,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()

	next, stop := iter.Pull(writes)
	defer stop()
	revision, versions := uint64(1), map[string]uint64{}
	for more := true; more && err == nil; {
		err = db.Update(func(tx *bolt.Tx) error {
			bucket, err := tx.CreateBucketIfNotExists([]byte("key"))
			// A transaction is held in memory until it ends.
			for size := 0; err == nil && size < 16<<20; {
				var write Write
				write, more = next()
				if !more {
					break
				}
				revision++
				versions[write.Key]++
				if write.Value == nil {
					delete(versions, write.Key)
				}
				key, value := encode(write, revision, versions[write.Key])
				bucket.FillPercent = 0.9 // As etcd sets it.
				size, err = size+len(value), bucket.Put(key, value)
			}
			return err
		})
	}
	return err
}

func encode(write Write, revision, version uint64) (key, value []byte) {
	key = append(binary.BigEndian.AppendUint64(nil, revision), "_\x00\x00\x00\x00\x00\x00\x00\x00"...)
	value = protowire.AppendString(protowire.AppendTag(nil, 1, protowire.BytesType), write.Key)
	if write.Value == nil {
		return append(key, 't'), value
	}
	value = protowire.AppendVarint(protowire.AppendTag(value, 3, protowire.VarintType), revision)
	value = protowire.AppendVarint(protowire.AppendTag(value, 4, protowire.VarintType), version)
	return key, protowire.AppendBytes(protowire.AppendTag(value, 5, protowire.BytesType), write.Value)
}
