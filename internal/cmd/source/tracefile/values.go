package tracefile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/bundleguard/bundleguard/internal/input"
	"github.com/bundleguard/bundleguard/internal/printers"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// maxValue is the most text that one review may take, with the space before it. That leaves room for two 3 MiB objects,
// indented.
const maxValue = 32 << 20

// values cuts a text into its JSON objects: one to a line, indented, or in one array. encoding/json's decoder could
// neither bound an object's size nor say on which line it starts.
type values struct {
	file   *input.File
	reader *bufio.Reader
	buffer []byte
	// line is the line on which the latest object starts, and newlines counts the line breaks read so far.
	line, newlines int
	// taken counts the text read for the latest object, including the space before it.
	taken int
}

func newValues(file *input.File) *values {
	return &values{file: file, reader: bufio.NewReaderSize(file, 64<<10)}
}

// next returns the next object, which is valid until the following call, or io.EOF. A write's size is measured from
// this text, so next encodes it as the API server does: with no spaces, and with <, > and & escaped.
func (v *values) next() ([]byte, error) {
	v.taken = 0
	if err := v.skipToObject(); err != nil {
		return nil, err
	}
	v.buffer = append(v.buffer[:0], '{')
	var inString, escaped, lineStart, spaced bool
	for depth := 1; depth > 0; {
		c, err := v.reader.ReadByte()
		v.taken++
		switch {
		case errors.Is(err, io.EOF), c == '\n' && inString, c == '{' && lineStart:
			return nil, v.broken("is cut short: remove that line, or copy the file again")
		case err != nil:
			return nil, v.file.Broken(err)
		case max(v.taken, len(v.buffer)) >= maxValue:
			return nil, v.broken("starts an object of more than " + printers.Bytes(maxValue) + "; " + expected)
		case escaped:
			escaped = false
		case inString && (c == '<' || c == '>' || c == '&'):
			v.buffer = fmt.Appendf(v.buffer, `\u%04x`, c)
			continue
		case inString:
			escaped, inString = c == '\\', c != '"'
		case c == '\n', c == ' ', c == '\t', c == '\r':
			lineStart = c == '\n'
			if lineStart {
				v.newlines++
			}
			spaced = true
			continue
		case spaced && inWord(c) && inWord(v.buffer[len(v.buffer)-1]):
			v.buffer = append(v.buffer, ' ') // Without the space, the invalid "1 2" would become a valid "12".
		case c == '"':
			inString = true
		case c == '{':
			depth++
		case c == '}':
			depth--
		}
		v.buffer, lineStart, spaced = append(v.buffer, c), false, false
	}
	if _, err := rawjson.Skip(v.buffer); err != nil {
		return nil, v.broken("is not valid JSON: repair or remove it")
	}
	return v.buffer, nil
}

// inWord reports whether c, outside a string, is part of a number or a literal.
func inWord(c byte) bool {
	return strings.IndexByte(`{}[],:"`, c) < 0
}

func (v *values) skipToObject() error {
	for {
		v.line = v.newlines + 1
		r, _, err := v.reader.ReadRune()
		v.taken++
		switch {
		case v.taken >= maxValue:
			return v.broken("follows more than " + printers.Bytes(maxValue) + " with no object; " + expected)
		case errors.Is(err, io.EOF):
			return io.EOF
		case err != nil:
			return v.file.Broken(err)
		}
		switch r {
		case '{':
			return nil
		case '\n':
			v.newlines++
		case ' ', '\t', '\r', '[', ',', ']', '\ufeff':
		default:
			return v.broken("is not JSON; " + expected)
		}
	}
}

func (v *values) broken(how string) error {
	return fmt.Errorf("%s: line %d %s", v.file.Name, v.line, how)
}
