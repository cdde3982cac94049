package history

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"
)

const (
	// Format names the stored form. A later release may add keys, and counts at the end of a row, under the same name.
	Format = "bundleguard-history/v1"
	// MaxBytes bounds the stored form, which is gzipped JSON, and maxText what that may unpack to.
	MaxBytes = 48 << 10
	maxText  = 2 << 20
)

// ErrLaterFormat means that a later release wrote the history, so this one must leave it alone.
var ErrLaterFormat = errors.New("it is in a format that this release does not know")

// Stored is the history that all replicas share.
type Stored struct {
	Format string `json:"format"`
	// Revision counts the saves, so that a reader can tell the latest of several copies.
	Revision int64 `json:"revision"`
	// Savers are the processes that saved last, the latest at the end.
	Savers []Saver `json:"savers,omitempty"`
	History
}

// Batch is a part of one process's history. Its number lets a save be repeated, or read meanwhile, and count once.
type Batch struct {
	Process string `json:"process"`
	Number  int64  `json:"number"`
	History
}

// With returns the history after a save of the batch.
func (s Stored) With(now time.Time, b Batch, ended bool) Stored {
	at := At(now).Since
	savers := s.saversWith(Saver{b.Process, b.Number, at, ended, at.Add(longestUnsaved)})
	return Stored{Format, s.Revision + 1, savers, Sum(now, s.History, b.History)}
}

// Encode returns at most MaxBytes. To fit, it first names fewer GitRepos in each step, then fewer in Folded, and as a
// last resort drops the oldest steps.
func (s Stored) Encode() []byte {
	const fewRows, fewFoldedRows = 2, 16
	s.Folded = s.allFolded()
	var latest time.Time
	for _, step := range s.Steps {
		latest = later(latest, step.Until)
	}
	rows, foldedRows := maxRows, maxFoldedRows
	for {
		packed, fits := s.pack()
		switch {
		case fits || len(s.Steps) == 0:
			return packed
		case rows > fewRows:
			rows = rows * 3 / 4
		case foldedRows > fewFoldedRows:
			foldedRows = foldedRows * 7 / 8
		case foldedRows > 0:
			rows, foldedRows = 0, 0
		default:
			dropped := (len(s.Steps) + 7) / 8
			s.markLost(s.Steps[dropped-1].Until)
			s.Steps = s.Steps[dropped:]
		}
		s.History = s.fold(latest, rows, foldedRows)
	}
}

func (s Stored) pack() (packed []byte, fits bool) {
	text, _ := json.Marshal(s) // Times, text and numbers always encode.
	var buffer bytes.Buffer
	packer := gzip.NewWriter(&buffer)
	_, _ = packer.Write(text) // A buffer cannot fail.
	_ = packer.Close()
	return buffer.Bytes(), len(text) <= maxText && buffer.Len() <= MaxBytes
}

// Decode reads what Encode wrote. Nothing at all is an empty history. Damage is an error, but if only gzip's trailer is
// cut off, the whole history is returned with it.
func Decode(packed []byte) (s Stored, err error) {
	if len(packed) == 0 {
		return s, nil
	}
	unpacker, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return s, err
	}
	text, errUnpack := io.ReadAll(io.LimitReader(unpacker, maxText))
	err = json.Unmarshal(text, &s)
	switch {
	case errUnpack != nil && (err != nil || !errors.Is(errUnpack, io.ErrUnexpectedEOF)):
		return Stored{}, errUnpack
	case s.Format != "" && s.Format != Format:
		// A later format may give the same keys other shapes, so its name counts for more than an error.
		return Stored{}, fmt.Errorf("%w: %.64q", ErrLaterFormat, s.Format)
	case err != nil || s.Format == "":
		return Stored{}, cmp.Or(err, errors.New("it names no format"))
	}
	return s, errUnpack
}

// storedRow keeps a row short, since rows are nearly all of a history.
type storedRow struct {
	Of     [3]string `json:"of"`
	Counts []int64   `json:"n"`
}

// counts gives the stored order. A new count goes at the end.
func (r *Row) counts() []*int64 {
	return []*int64{
		&r.Writes,
		&r.StoredBytes,
		&r.AvoidedBytes,
		&r.AvoidableBytes,
		&r.RelabelBytes,
		&r.Absorbed,
		&r.Deferred,
		&r.Rejected,
		&r.Costless,
	}
}

// MarshalJSON implements json.Marshaler.
func (r Row) MarshalJSON() ([]byte, error) {
	stored := storedRow{Of: [...]string{r.Namespace, r.GitRepo, r.Kind}}
	for _, count := range r.counts() {
		stored.Counts = append(stored.Counts, *count)
	}
	return json.Marshal(stored)
}

// UnmarshalJSON implements json.Unmarshaler.
func (r *Row) UnmarshalJSON(text []byte) error {
	var stored storedRow
	if err := json.Unmarshal(text, &stored); err != nil {
		return err
	}
	*r = Row{Subject: Subject{stored.Of[0], stored.Of[1], stored.Of[2]}}
	counts := r.counts()
	for i := range min(len(counts), len(stored.Counts)) {
		*counts[i] = stored.Counts[i]
	}
	r.WrittenBytes = r.StoredBytes + r.AvoidedBytes
	return nil
}
