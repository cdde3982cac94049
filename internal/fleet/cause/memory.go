package cause

import (
	"time"

	"github.com/cespare/xxhash/v2"
)

// recreatedWithin is how soon a name must come back for that to count.
const recreatedWithin = 10 * time.Minute

// Memory is what the detectors keep of an object from one write to the next.
type Memory struct {
	// uid is a hash of that of the last update, and creates counts the creates since, which may all have failed.
	uid, syncPair uint32
	creates       uint8
}

// FollowUID notices one name under new UIDs. A create of what already exists passes the hooks before it fails, so
// creates are taken back from the counts if the old UID turns up again.
func (m *Memory) FollowUID(w *Write, counts *Counts) {
	uid, soon := uint32(xxhash.Sum64String(w.Object.UID))|1, w.Pause <= recreatedWithin
	switch create := w.Stored == nil; {
	case create && w.Refused:
	case create && !soon:
		m.uid = 0
	case create:
		w.recreated, m.creates = true, min(m.creates, 254)+1
	case uid == m.uid:
		count := &counts[recreated.index()]
		*count, m.creates = *count-min(*count, m.creates), 0
	default:
		w.recreated = m.uid != 0 && m.creates == 0 && soon
		m.uid, m.creates = uid, 0
	}
	if w.syncPair != 0 {
		w.syncFlipped, m.syncPair = w.syncPair == m.syncPair, w.syncPair
	}
}
