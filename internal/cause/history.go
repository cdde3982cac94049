package cause

import (
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

const (
	// loopGap is the longest pause within a loop. It is above Fleet's 15 minutes between a cluster's check-ins.
	loopGap = 30 * time.Minute
	// recreatedWithin is how soon a name must come back for that to count.
	recreatedWithin = 10 * time.Minute
	// loopReturns is how many times in a row a field must go back. Doing something and undoing it, twice, is no loop.
	loopReturns = 3
)

// UIDHistory is what FollowUID keeps of an object from one write to the next.
type UIDHistory struct {
	// uid is a hash of the UID in the last update. creates counts the creates since then, which may all have failed.
	uid     uint16
	creates uint8
}

// FollowUID notices one name under new UIDs. A create of what already exists passes the hooks before it fails, so
// creates are taken back from the counts if the old UID turns up again.
func (m *UIDHistory) FollowUID(w *Write, counts *Counts) {
	uid, soon := uint16(xxhash.Sum64String(w.Object.UID))|1, w.Pause <= recreatedWithin
	create := w.Stored == nil
	switch {
	case create && (w.Refused || w.TooLarge):
	case create && !soon:
		m.uid = 0
	case create:
		w.recreated, m.creates = true, min(m.creates, math.MaxUint8-1)+1
	case uid == m.uid:
		count := &counts[recreated.index()]
		*count, m.creates = *count-min(*count, m.creates), 0
	default:
		w.recreated = m.uid != 0 && m.creates == 0 && soon
		m.uid, m.creates = uid, 0
	}
}

// FieldHistory is what the detectors keep of one field: hashes of two values that it had, and who changed it last.
type FieldHistory struct {
	earlier [2]uint16
	// Returns becomes Path.Returns.
	Returns uint8
	writer  uint8
	// Types and Absorbable become the fields of Path with those names. list is the length of Path.List, which is a
	// prefix of the path.
	Types            ChangeType
	Absorbable, list uint8
}

// Path returns what is known of the field, without its counts of writes.
func (f *FieldHistory) Path(path string) Path {
	p := Path{Path: path, Returns: int(f.Returns), Types: f.Types, Absorbable: int(f.Absorbable)}
	// A time that now and then only moves with its entry is still a time.
	if f.Types&(Timestamp|Number) == 0 {
		p.List = path[:f.list]
	}
	return p
}

// FollowFields notices fields that go back to an earlier value. writer tells the object's writers apart.
func (w *Write) FollowFields(writer uint8, fields iter.Seq2[string, *FieldHistory]) {
	absorbable := w.isAbsorbable()
	for path, field := range fields {
		if !w.isRepeat() || w.recreated {
			*field = FieldHistory{}
		}
		if i := slices.Index(w.Paths, path); i >= 0 {
			field.follow(&w.changes[i], writer)
			field.Types |= w.changes[i].types
			if absorbable {
				field.Absorbable, field.list = field.Absorbable+1, uint8(len(w.changes[i].list))
			}
		}
	}

	progressed := w.Class == dedupe.Progress || w.anyChange(change.isProgress)
	for path, field := range fields {
		// A new entry of a list may take the same steps as the entry that it replaced, which is no back and forth.
		inNewList := func(c change) bool {
			rest, below := strings.CutPrefix(path, c.path)
			return below && strings.HasPrefix(rest, "[]") && c.returns == 0 && !c.reordered
		}
		if progressed && inStatus(path) || w.anyChange(inNewList) {
			field.Returns = 0
			if i := slices.Index(w.Paths, path); i >= 0 {
				w.changes[i].returns = 0
			}
		}
	}
}

func (f *FieldHistory) follow(c *change, writer uint8) {
	if !c.hasValues || c.timestamp || c.reordered || isMessage(c.path) {
		return
	}
	short := func(hash uint64) uint16 { return uint16(hash>>48) | 1 }
	c.undoes, f.writer = f.writer != writer, writer
	switch {
	case slices.Contains(f.earlier[:], short(c.to)):
		f.Returns = min(f.Returns, math.MaxUint8-1) + 1
		c.returns = f.Returns
	case c.undoes && !inStatus(c.path) && len(c.before) > 0:
		// One side of a fight may want a new value each time, as an autoscaler does. A field that one writer sets and
		// another clears is a request and its answer.
	default:
		f.Returns = 0
	}
	if from := short(c.from); from != f.earlier[0] {
		f.earlier = [2]uint16{from, f.earlier[0]}
	}
}

// isProgress reports a change after which status has good reason to pass through the same states again: a new spec or
// commit, or a count that reaches a new value, as in a rollout. A count of failures is no such reason.
func (c change) isProgress() bool {
	if !inStatus(c.path) {
		return strings.HasPrefix(c.path, "spec") && !c.timestamp && !c.reordered
	}
	isCount := (isNumber(c.before) || isNumber(c.after)) && !c.timestamp && !c.reordered
	return c.returns == 0 && (hasSuffix(c.path, ".commit") ||
		isCount && !containsAny(strings.ToLower(c.path), "restart", "fail", "retr", "attempt", "transition"))
}

// returning returns the field that best shows the write to be part of a back and forth, or nil. A field outside status
// comes first, since status only reacts to it. Within status, a state comes first for the same reason.
func (w *Write) returning() *change {
	var best *change
	for i := range w.changes {
		c := &w.changes[i]
		switch {
		case c.returns < loopReturns:
		case !inStatus(c.path):
			return c
		case w.Object.Kind == fleet.Cluster, w.Object.Kind == fleet.ClusterGroup:
			// These sum up many Bundles, and go back to Ready after the rollout of each.
		case best == nil, isState(c.path) && !isState(best.path):
			best = c
		}
	}
	return best
}

// undoes reports whether the write puts back a value that another writer replaced. A Node's status does not count: the
// node controller marks a silent Node as unknown, and the kubelet is right to undo that.
func (w *Write) undoes() bool {
	c := w.returning()
	return c != nil && c.undoes && (w.Object.Kind != "Node" || !inStatus(c.path))
}
