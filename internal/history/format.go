package history

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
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

// Saver says how much of one process's history the stored history holds.
type Saver struct {
	Process string    `json:"process"`
	Batches int64     `json:"batches"`
	At      time.Time `json:"at"`
	// Ended means that the process saved all it had and exited.
	Ended bool `json:"ended,omitempty"`
}

// Batch is a part of one process's history. Its number lets a save be repeated, or read meanwhile, and count once.
type Batch struct {
	Process string `json:"process"`
	Number  int64  `json:"number"`
	History
}

// Holds reports whether the batch has been added.
func (s Stored) Holds(b Batch) bool {
	return slices.ContainsFunc(s.Savers, func(saver Saver) bool {
		return saver.Process == b.Process && saver.Batches >= b.Number
	})
}

// With returns the history after a save of the batch.
func (s Stored) With(now time.Time, b Batch, ended bool) Stored {
	const maxSavers = 32
	savers := slices.DeleteFunc(
		slices.Clone(s.Savers),
		func(saver Saver) bool { return saver.Process == b.Process || now.Sub(saver.At) > Reach },
	)
	savers = append(savers, Saver{b.Process, b.Number, At(now).Since, ended})
	return Stored{Format, s.Revision + 1, savers[max(0, len(savers)-maxSavers):], Sum(now, s.History, b.History)}
}

// Encode returns at most MaxBytes. To fit, it folds the smallest rows of each step, and as a last resort drops the
// oldest steps.
func (s Stored) Encode() []byte {
	s.Steps = slices.Clone(s.Steps)
	for keep := maxRows; ; keep = keep * 3 / 4 {
		for i := range s.Steps {
			s.Steps[i].Rows = fold(s.Steps[i].Rows, keep)
		}
		if keep == 0 {
			s.Steps = s.Steps[(len(s.Steps)+7)/8:]
		}
		text, _ := json.Marshal(s) // Times, text and numbers always encode.
		if len(text) > maxText && len(s.Steps) > 0 {
			continue
		}
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		_, _ = packer.Write(text) // A buffer cannot fail.
		_ = packer.Close()
		if packed.Len() <= MaxBytes || len(s.Steps) == 0 {
			return packed.Bytes()
		}
	}
}

// Decode reads what Encode wrote. Nothing at all is an empty history.
func Decode(packed []byte) (s Stored, err error) {
	if len(packed) == 0 {
		return s, nil
	}
	unpacker, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return s, err
	}
	text, err := io.ReadAll(io.LimitReader(unpacker, maxText))
	if err != nil {
		return s, err
	}
	// A later format may give the same keys other shapes, so its name counts for more than an error.
	if err = json.Unmarshal(text, &s); s.Format != "" && s.Format != Format {
		err = fmt.Errorf("%w: %.64q", ErrLaterFormat, s.Format)
	}
	if err != nil {
		return Stored{}, err
	}
	return s, nil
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
