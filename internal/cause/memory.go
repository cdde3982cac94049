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

// Memory is what the detectors keep of an object from one write to the next.
type Memory struct {
	// uid is a hash of that of the last update, and creates counts the creates since, which may all have failed.
	uid     uint16
	creates uint8
}

// FollowUID notices one name under new UIDs. A create of what already exists passes the hooks before it fails, so
// creates are taken back from the counts if the old UID turns up again.
func (m *Memory) FollowUID(w *Write, counts *Counts) {
	uid, soon := uint16(xxhash.Sum64String(w.Object.UID))|1, w.Pause <= recreatedWithin
	switch create := w.Stored == nil; {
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

// FieldMemory is what the detectors keep of one field: hashes of two values that it had, and who changed it last.
type FieldMemory struct {
	earlier [2]uint16
	// Returns is that of Path.
	Returns uint8
	writer  uint8
	// Shape and Idle are those of Path, and list the length of its List.
	Shape      Shape
	Idle, list uint8
}

// Path returns what the memory knows of a field.
func (f *FieldMemory) Path(path string) Path {
	p := Path{Path: path, Returns: int(f.Returns), Shape: f.Shape, Idle: int(f.Idle)}
	// A time that now and then only moves with its entry is still a time.
	if f.Shape&(Timestamp|Number) == 0 {
		p.List = path[:f.list]
	}
	return p
}

// FollowFields notices fields that go back to an earlier value. writer tells the object's writers apart.
func (w *Write) FollowFields(writer uint8, fields iter.Seq2[string, *FieldMemory]) {
	idle := w.isIdle()
	for path, field := range fields {
		if !w.repeats() || w.recreated {
			*field = FieldMemory{}
		}
		if i := slices.Index(w.Paths, path); i >= 0 {
			field.follow(&w.changes[i], writer)
			field.Shape |= w.changes[i].shape
			if idle {
				field.Idle, field.list = field.Idle+1, uint8(w.changes[i].list)
			}
		}
	}

	movedOn := w.Class == dedupe.Progress || w.any(change.movesOn)
	for path, field := range fields {
		// Another entry of a list may well take the steps that the last one in its place did.
		inNewList := func(c change) bool {
			rest, below := strings.CutPrefix(path, c.path)
			return below && strings.HasPrefix(rest, "[]") && c.returns == 0 && !c.reordered
		}
		if movedOn && inStatus(path) || w.any(inNewList) {
			field.Returns = 0
			if i := slices.Index(w.Paths, path); i >= 0 {
				w.changes[i].returns = 0
			}
		}
	}
}

func (f *FieldMemory) follow(c *change, writer uint8) {
	if !c.found || c.timestamp || c.reordered || isMessage(c.path) {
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

// movesOn reports a change after which status has good reason to pass through the same states again: a new spec or
// commit, or a count that reaches a new value, as in a rollout. A count of failures is no such reason.
func (c change) movesOn() bool {
	if !inStatus(c.path) {
		return strings.HasPrefix(c.path, "spec") && !c.timestamp && !c.reordered
	}
	isCount := (isNumber(c.before) || isNumber(c.after)) && !c.timestamp && !c.reordered
	return c.returns == 0 && (hasSuffix(c.path, ".commit") ||
		isCount && !holdsAny(strings.ToLower(c.path), "restart", "fail", "retr", "attempt", "transition"))
}

// returning returns the field that best shows the write to be part of a back and forth, or nil. Status follows from the
// rest, and the rest of status from the state.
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

// undoes leaves out a Node's state, which one writer gives up for lost and the kubelet brings back.
func (w *Write) undoes() bool {
	c := w.returning()
	return c != nil && c.undoes && (w.Object.Kind != "Node" || !inStatus(c.path))
}
