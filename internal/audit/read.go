package audit

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
)

const (
	// maxLine is far longer than a record, and short enough to hold while passing over some other program's line.
	maxLine = 256 << 10
	// maxEvent is for a line of the API server's audit log, which may hold the object twice.
	maxEvent = 16 << 20
)

// ReadCounts says what a text held.
type ReadCounts struct {
	Records int
	// Damaged counts the lines that look like records and cannot be read, the first of them on FirstDamagedLine.
	Damaged, FirstDamagedLine int
	OtherLines                int
}

// Read calls each for every record in a text: an audit file, a pod's log with other lines and any prefixes, the API
// server's audit log, or the audit command's own JSON. It stops at the first error from either.
func Read(text io.Reader, each func(Record) error) (ReadCounts, error) {
	s := scanner{each: each}
	lines := bufio.NewReaderSize(text, maxLine)
	for {
		line, cut, err := readLine(lines)
		if cut {
			s.passOver(line)
		} else if err := s.take(line); err != nil {
			return s.ReadCounts, err
		}
		if err != nil {
			s.dropOpenObject()
			if errors.Is(err, io.EOF) {
				err = nil
			}
			return s.ReadCounts, err
		}
	}
}

// readLine returns the next line, or only its start if it is too long.
func readLine(lines *bufio.Reader) (line []byte, cut bool, err error) {
	line, err = lines.ReadSlice('\n')
	if !errors.Is(err, bufio.ErrBufferFull) {
		return line, false, err
	}
	line, cut = bytes.Clone(line), !isEvent(line)
	for errors.Is(err, bufio.ErrBufferFull) {
		var more []byte
		more, err = lines.ReadSlice('\n')
		cut = cut || len(line)+len(more) > maxEvent
		if !cut {
			line = append(line, more...)
		}
	}
	return line, cut, err
}

type scanner struct {
	ReadCounts
	each   func(Record) error
	number int
	// open is an indented JSON object, since the last line that began one.
	open     []byte
	openLine int
}

func (s *scanner) take(line []byte) error {
	s.number++
	line = bytes.TrimSpace(line)
	switch {
	case len(line) == 0:
	case string(line) == "{":
		s.dropOpenObject()
		s.open, s.openLine = append(s.open, line...), s.number
	case len(s.open) > 0 && (line[0] == '"' || line[0] == ']') && len(s.open) < maxLine:
		s.open = append(s.open, line...)
	case len(s.open) > 0 && line[0] == '}':
		object := append(s.open, '}')
		s.open = s.open[:0]
		return s.parse(object, s.openLine)
	default:
		s.dropOpenObject()
		return s.parse(line, s.number)
	}
	return nil
}

// passOver counts a line of which only the start was read.
func (s *scanner) passOver(start []byte) {
	s.dropOpenObject()
	s.number++
	if isEvent(start) || looksLikeRecord(start) {
		s.damaged(s.number)
	} else {
		s.OtherLines++
	}
}

// dropOpenObject drops an indented object that has not ended as a record does. A record has no objects inside it.
func (s *scanner) dropOpenObject() {
	if looksLikeRecord(s.open) {
		s.damaged(s.openLine)
	}
	s.open = s.open[:0]
}

func (s *scanner) damaged(number int) {
	s.Damaged++
	if s.Damaged == 1 {
		s.FirstDamagedLine = number
	}
}

// looksLikeRecord also holds for a record that is torn, or of a later version. In a shipper's wrapper, quotes are
// escaped.
func looksLikeRecord(text []byte) bool {
	holds := func(part string) bool { return bytes.Contains(text, []byte(part)) }
	return holds(`"audit`) && (holds(`"bundleguard/v`) || holds(`"oldSize`))
}

func (s *scanner) parse(line []byte, number int) error {
	var records []Record
	var broken bool
	if isEvent(line) {
		var err error
		records, err = recordsInEvent(line)
		broken = err != nil
	} else if looksLikeRecord(line) {
		records = findRecords(line)
		broken = len(records) == 0
	}
	if broken {
		s.damaged(number)
	} else if len(records) == 0 {
		s.OtherLines++
	}
	for _, record := range records {
		s.Records++
		if err := s.each(record); err != nil {
			return err
		}
	}
	return nil
}

// findRecords tries each brace in a line as the start of a record, or of a log shipper's wrapper around one.
func findRecords(line []byte) (records []Record) {
	const maxMisses = 16
	for misses := 0; misses < maxMisses; {
		start := bytes.IndexByte(line, '{')
		if start < 0 {
			break
		}
		var found struct {
			Record
			Log string `json:"log"`
		}
		decoder := json.NewDecoder(bytes.NewReader(line[start:]))
		err := decoder.Decode(&found)
		switch {
		case err == nil && found.Format == Format && !found.Time.IsZero():
			records = append(records, found.Record)
		case err == nil && looksLikeRecord([]byte(found.Log)):
			records = append(records, findRecords([]byte(found.Log))...)
		default:
			line, misses = line[start+1:], misses+1
			continue
		}
		line = line[start+int(decoder.InputOffset()):]
	}
	return records
}
