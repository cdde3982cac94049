package dedupe

import (
	"bytes"
	"sync"

	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// differ walks two values side by side, and descends only where their text differs.
type differ struct {
	docs  [2]*Document
	rules *Rules
	found findings
	path  currentPath
	// here holds the values at path. It stays at the outer value where path has stopped growing.
	here Difference

	// stack holds the entries of every container on the way down.
	stack []rawjson.Entry
	// entryKey identifies the innermost list entry that the walk is in.
	entryKey string
	// shuffled means that some resampled list did more than shift.
	shuffled bool
	// quotes and messages are settled at the end, since a message may come before the lists that it quotes.
	quotes   []string
	messages []message
}

var differs = sync.Pool{New: func() any { return new(differ) }}

func newDiffer(stored, incoming *Document, rules *Rules) *differ {
	d := differs.Get().(*differ)
	d.docs, d.rules = [...]*Document{stored, incoming}, rules
	return d
}

func (d *differ) release() {
	clear(d.stack[:cap(d.stack)]) // Its entries point into a review, which the pool would keep alive.
	*d = differ{stack: d.stack[:0], path: currentPath{text: d.path.text[:0]}}
	differs.Put(d)
}

func (d *differ) record(class Class) {
	d.found.add(d.path.text, class, d.here)
}

// push indexes a container on the stack. An absent one has no entries.
func (d *differ) push(value []byte, like []rawjson.Entry) (entries []rawjson.Entry, ok bool) {
	if rawjson.IsAbsent(value) {
		return nil, true
	}
	for _, doc := range d.docs {
		if entries, known := doc.entriesOf(value); known {
			return entries, true
		}
	}
	start := len(d.stack)
	var err error
	d.stack, _, err = rawjson.AppendEntries(d.stack, value, like)
	return d.stack[start:], err == nil
}

func (d *differ) popTo(height int) {
	d.stack = d.stack[:height]
}

func (d *differ) field(key, a, b []byte, parent place) {
	at := parent.field(key)
	if at.ignored() || bytes.Equal(a, b) {
		return
	}
	outer, mark := d.here, d.path.enterField(key, !d.path.closed && d.rules.opaque(key))
	if d.path.grewSince(mark) {
		d.here.Before, d.here.After = a, b
	}
	d.value(a, b, at)
	d.path.leave(mark)
	d.here = outer
}

// item compares two entries of a list. index is that of the stored one.
func (d *differ) item(index int, a, b []byte, list place) {
	if bytes.Equal(a, b) {
		return
	}
	outer, mark := d.here, d.path.enterItem()
	if d.path.grewSince(mark) {
		d.here.Before, d.here.After, d.here.Entry = a, b, 31*outer.Entry+uint64(index)+1
	}
	d.value(a, b, list.item())
	d.path.leave(mark)
	d.here = outer
}

// value compares two values whose text differs. A missing one is nil.
func (d *differ) value(a, b []byte, at place) {
	oneAbsent := rawjson.IsAbsent(a) || rawjson.IsAbsent(b)
	both := func(is func([]byte) bool) bool { return is(a) && is(b) || oneAbsent && (is(a) || is(b)) }

	switch {
	case at.depth >= maxDepth:
		d.record(at.class)
	case at.rule().OnlyPositive && (!isPositive(a) || !isPositive(b)):
		d.record(Change)
	case at.class == Relabel && (rawjson.IsEmpty(a) || rawjson.IsEmpty(b)):
		d.record(Change)
	case oneAbsent && rawjson.IsEmpty(a) && rawjson.IsEmpty(b) && at.named():
		d.record(Noise)
	case both(rawjson.IsObject) || both(rawjson.IsArray):
		before := d.found.count
		d.container(a, b, at)
		if oneAbsent && d.found.count == before {
			d.record(at.class)
		}
	case rawjson.IsString(a) && rawjson.IsString(b):
		d.text(a, b, at)
	default:
		d.record(at.class)
	}
}

// isPositive is false for a fraction below one too, which errs on the side of a Change.
func isPositive(value []byte) bool {
	return len(value) > 0 && '1' <= value[0] && value[0] <= '9'
}

func (d *differ) container(a, b []byte, at place) {
	defer d.popTo(len(d.stack))
	left, okA := d.push(a, nil)
	right, okB := d.push(b, left)
	switch {
	case !okA || !okB:
		d.record(Change) // What cannot be read cannot be vouched for.
	case rawjson.IsArray(a) || rawjson.IsArray(b):
		d.list(left, right, at)
	default:
		d.fields(left, right, at)
	}
}

func (d *differ) fields(a, b []rawjson.Entry, parent place) {
	pairFields(a, b, func(key, a, b []byte) { d.field(key, a, b, parent) })
}

func (d *differ) text(a, b []byte, at place) {
	quotesIn := at.rule().QuotesSamplesIn
	switch {
	case rawjson.SameText(a, b):
	case quotesIn != "" && quotesIn == d.entryKey && at.class > Resample:
		d.messages = append(d.messages, message{bytes.Clone(d.path.text), a, b, at.class, d.here})
	default:
		d.record(at.class)
	}
}
