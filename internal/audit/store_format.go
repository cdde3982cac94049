package audit

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/internal/cmstore"
)

const (
	recordsKey = "audit.jsonl.gz"
	// fullKey says that some record has had to make room.
	fullKey = "full"
	// sinceKey is when the ConfigMap's records begin, which an earlier release did not note.
	sinceKey = "since"
	// lostKey is when the ConfigMap was last found damaged or deleted.
	lostKey = "lostUntil"

	maxStored = 200
	// maxStoredBytes is after gzip, and maxStoredText before.
	maxStoredBytes = 24 << 10
	maxStoredText  = 4 << 20
)

var (
	errLaterFormat = errors.New("the ConfigMap " + ConfigMapName + " has records in a format that this release does " +
		"not know, so it is left alone")
	formatName = regexp.MustCompile(`"audit":\s*"(bundleguard/v\d+)`)
)

// contents are the values of the ConfigMap.
type contents struct {
	// exists is false until the first save.
	exists           bool
	records          []Record
	full             bool
	since, lostUntil time.Time
	setAside         string
	// problem is why some records could not be read: damage, or errLaterFormat.
	problem error
}

func (c *contents) damaged() bool { return c.problem != nil && !errors.Is(c.problem, errLaterFormat) }

func decode(values map[string]string) contents {
	c := contents{exists: values[recordsKey] != "" || values[fullKey] != "", full: values[fullKey] == "true"}
	// A time that is absent stays zero.
	c.since, _ = time.Parse(time.RFC3339, values[sinceKey])
	c.lostUntil, _ = time.Parse(time.RFC3339, values[lostKey])
	if values[cmstore.DamagedKey(recordsKey)] != "" {
		c.setAside = cmstore.DamagedKey(recordsKey)
	}
	if c.exists {
		c.records, c.problem = decodeRecords(values[recordsKey])
	}
	return c
}

// decodeRecords returns the readable records even with an error.
func decodeRecords(packed string) (records []Record, err error) {
	unpacker, err := gzip.NewReader(strings.NewReader(packed))
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(io.LimitReader(unpacker, maxStoredText))
	if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, err // Any byte may be wrong, whereas a text that is only cut off is right as far as it goes.
	}
	counts, _ := Read(bytes.NewReader(text), func(record Record) error { // Neither the reader nor this can fail.
		records = append(records, record)
		return nil
	})
	records, _ = Trim(records, maxStored)
	isLater := func(match [][]byte) bool { return string(match[1]) != Format }
	switch {
	case counts.Damaged+counts.OtherLines == 0:
		return records, err
	case slices.ContainsFunc(formatName.FindAllSubmatch(text, -1), isLater):
		return records, errLaterFormat
	}
	return records, cmp.Or(err, errors.New("some of its lines are no records"))
}

// encode drops the records that do not fit, and returns the values to store. The records are a gzipped audit file,
// which `bundleguard audit` reads like any other.
func (c *contents) encode() map[string]string {
	var packed bytes.Buffer
	for n := maxStored; packed.Len() == 0 || packed.Len() > maxStoredBytes; n = len(c.records) * 9 / 10 {
		var dropped int
		c.records, dropped = Trim(c.records, n)
		c.full = c.full || dropped > 0
		packed.Reset()
		packer := gzip.NewWriter(&packed)
		for i := range c.records {
			_ = json.NewEncoder(packer).Encode(&c.records[i]) // Neither a record nor a buffer can fail.
		}
		_ = packer.Close()
	}
	c.exists, c.problem = true, nil

	values := map[string]string{recordsKey: packed.String(), fullKey: strconv.FormatBool(c.full)}
	for key, at := range map[string]time.Time{sinceKey: c.since, lostKey: c.lostUntil} {
		if !at.IsZero() {
			values[key] = at.UTC().Format(time.RFC3339Nano)
		}
	}
	return values
}
