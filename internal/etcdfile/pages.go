package etcdfile

import (
	"encoding/binary"
	"io"

	bolt "go.etcd.io/bbolt"
)

// pages checks a database's page trees before bbolt walks them. One wrong byte can make a page its own descendant,
// which bbolt would follow until memory ran out.
type pages struct {
	file io.ReaderAt
	size int64
	// reached has an entry for each page of the file, and used counts those that are set.
	reached []bool
	used    int64
}

// checkPages fails if a tree is damaged, and sets FreeBytes. etcd stores no list of free pages, so a page counts as
// free if no tree reaches it.
func (f *File) checkPages(tx *bolt.Tx, file io.ReaderAt) error {
	size := int64(f.db.Info().PageSize)
	// The file starts with two headers.
	p := pages{file: file, size: size, reached: make([]bool, f.Bytes/size), used: 2}
	if !p.follow(uint64(tx.Cursor().Bucket().Root())) {
		return f.damaged()
	}
	err := tx.ForEach(func(_ []byte, bucket *bolt.Bucket) error {
		// A small bucket lies within its parent's page, and has no root. etcd does not nest them.
		if bucket.Root() != 0 && !p.follow(uint64(bucket.Root())) {
			return f.damaged()
		}
		return nil
	})
	f.FreeBytes = max(0, f.Bytes-p.used*size)
	return err
}

// follow marks the pages from root down as reached. It returns false if one is damaged or was reached before.
func (p *pages) follow(root uint64) bool {
	// A page starts with its id (8 bytes), type (2), number of entries (2) and number of further pages (4). An entry of
	// a branch ends with its child's id (8).
	const header, entry, branch, leaf = 16, 16, 1, 2
	order, buffer := binary.NativeEndian, make([]byte, header)
	for todo := []uint64{root}; len(todo) > 0; {
		id := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		if _, err := p.file.ReadAt(buffer, int64(id)*p.size); err != nil || order.Uint64(buffer) != id {
			return false
		}
		kind, entries, last := order.Uint16(buffer[8:]), int(order.Uint16(buffer[10:])),
			id+uint64(order.Uint32(buffer[12:]))
		for page := id; page <= last; page++ {
			if page >= uint64(len(p.reached)) || p.reached[page] {
				return false
			}
			p.reached[page] = true
			p.used++
		}
		if kind == leaf {
			continue
		}
		children := make([]byte, entries*entry)
		if _, err := p.file.ReadAt(children, int64(id)*p.size+header); err != nil || kind != branch || entries == 0 {
			return false
		}
		for at := len(children) - 8; at > 0; at -= entry {
			todo = append(todo, order.Uint64(children[at:]))
		}
	}
	return true
}
