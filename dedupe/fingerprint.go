package dedupe

import (
	"encoding/binary"
	"encoding/hex"

	"github.com/cespare/xxhash/v2"

	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// Fingerprint names a state of an object. States that differ only in noise have the same one, so a retry is recognised
// although its timestamps moved. Where no rule reaches, it is a hash of the text, which the API server always
// encodes the same way.
//
// It serves to spot repeats. Different states can share a fingerprint, so it is never grounds to discard a write.
type Fingerprint uint64

func (f Fingerprint) String() string {
	return hex.EncodeToString(binary.BigEndian.AppendUint64(nil, uint64(f)))
}

// Fingerprint adds Before and After to what Classify found, given the same arguments.
func (r *Result) Fingerprint(stored, incoming *Document, scope Scope, rules *Rules) {
	d := newDiffer(stored, incoming, rules)
	defer d.release()
	if stored == nil {
		r.After = Fingerprint(mix(d.hashMain(incoming), 0))
		return
	}
	main, status := d.hashMain(stored), d.hashStoredStatus(stored)
	r.Before = Fingerprint(mix(main, status))
	if r.Class > Noise && scope != Main {
		status = d.hashStatus(incoming)
	}
	if r.Class > Noise && scope != Status {
		main = d.hashMain(incoming)
	}
	r.After = Fingerprint(mix(main, status))
}

func (d *differ) hashMain(doc *Document) uint64 {
	var sum uint64
	for _, field := range doc.fields {
		switch at := d.rules.top().field(field.Key); {
		case string(field.Key) == statusKey:
		case string(field.Key) == metadataKey:
			entries, _ := doc.entriesOf(field.Value)
			sum += d.hashFields(entries, at)
		case at.node != nil:
			sum += d.hashFields([]rawjson.Entry{field}, d.rules.top())
		default:
			sum += mix(xxhash.Sum64(field.Key), xxhash.Sum64(field.Value))
		}
	}
	return sum
}

func (d *differ) hashStatus(doc *Document) uint64 {
	return d.hash(doc.Field(statusKey), d.rules.top().field([]byte(statusKey)))
}

func (d *differ) hashStoredStatus(doc *Document) uint64 {
	text := xxhash.Sum64(doc.Field(statusKey))
	sum, known := d.rules.hashed.Get(text)
	if !known {
		sum = d.hashStatus(doc)
		d.rules.hashed.Add(text, sum)
	}
	return sum
}

// hash gives the same for two values that differ only in noise, and zero for one that is as good as absent.
func (d *differ) hash(value []byte, at place) uint64 {
	if at.class == Noise && at.rule().OnlyPositive && isPositive(value) {
		return 1
	}
	if at.class == Noise || at.ignored() || at.named() && rawjson.IsEmpty(value) {
		return 0
	}
	if text, ok := rawjson.Text(value); ok {
		return mix('"', xxhash.Sum64(text))
	}
	if at.depth >= maxDepth || !rawjson.IsObject(value) && !rawjson.IsArray(value) {
		return xxhash.Sum64(value)
	}

	defer d.popTo(len(d.stack))
	entries, ok := d.push(value, nil)
	switch {
	case !ok:
		return xxhash.Sum64(value)
	case rawjson.IsArray(value):
		return d.hashItems(entries, at)
	case at.named():
		return d.hashFields(entries, at)
	default:
		return mix('{', d.hashFields(entries, at))
	}
}

func (d *differ) hashFields(fields []rawjson.Entry, at place) uint64 {
	var sum uint64
	for _, field := range fields {
		if hash := d.hash(field.Value, at.field(field.Key)); hash != 0 {
			sum += mix(xxhash.Sum64(field.Key), hash)
		}
	}
	return sum
}

func (d *differ) hashItems(items []rawjson.Entry, at place) uint64 {
	sum := uint64('[')
	for i, item := range items {
		position := uint64(i)
		if at.rule().Unordered {
			position = 0
		}
		sum += mix(position, d.hash(item.Value, at.item()))
	}
	return sum
}

func mix(a, b uint64) uint64 {
	var pair [16]byte
	binary.LittleEndian.PutUint64(pair[:8], a)
	binary.LittleEndian.PutUint64(pair[8:], b)
	return xxhash.Sum64(pair[:])
}
