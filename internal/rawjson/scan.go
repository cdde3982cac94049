// Package rawjson finds values in JSON text without decoding them.
//
// A review carries two objects of a megabyte each, nearly all of it strings that need only be stepped over. General
// decoders visit every byte of those; this package jumps from quote to quote. So it checks all of JSON's grammar except
// the inside of strings, which Text checks when one is read.
package rawjson

import (
	"bytes"
	"errors"
	"fmt"
)

// MaxDepth bounds nesting, and with it the stack. Fleet's own fields go about ten deep.
const MaxDepth = 1000

var (
	// ErrTooDeep reports nesting beyond MaxDepth.
	ErrTooDeep = fmt.Errorf("JSON is nested more than %d deep", MaxDepth)

	errCutShort = errors.New("JSON is cut short")
	errSyntax   = errors.New("not valid JSON")
)

// Visitor is called for each entry of an object or array, with its key (nil in an array) and the text from the start of
// its value onward. It returns the value's length, usually from Skip.
type Visitor func(key, rest []byte) (int, error)

// Skip returns the length of the value that data starts with.
func Skip(data []byte) (int, error) {
	return skip(data, 0)
}

// Walk visits each entry of the object or array that data starts with, and returns the length of the whole.
func Walk(data []byte, visit Visitor) (int, error) {
	if len(data) == 0 {
		return 0, errCutShort
	}
	if data[0] != '{' && data[0] != '[' {
		return 0, errSyntax
	}
	return walk(data, 0, visit)
}

// TrimSpace removes the white space that JSON allows around a value.
func TrimSpace(data []byte) []byte {
	return bytes.Trim(data, " \t\r\n")
}

func skip(data []byte, depth int) (int, error) {
	if len(data) == 0 {
		return 0, errCutShort
	}
	switch data[0] {
	case '"':
		return skipString(data)
	case '{', '[':
		if depth >= MaxDepth {
			return 0, ErrTooDeep
		}
		return walk(data, depth, nil)
	case 't':
		return skipWord(data, "true")
	case 'f':
		return skipWord(data, "false")
	case 'n':
		return skipWord(data, "null")
	default:
		return skipNumber(data)
	}
}

// walk steps over the entries itself when visit is nil.
func walk(data []byte, depth int, visit Visitor) (int, error) {
	closer := data[0] + 2 // '{'+2 is '}', and '['+2 is ']'.
	i := skipSpace(data, 1)
	if i < len(data) && data[i] == closer {
		return i + 1, nil
	}
	for {
		var key []byte
		var n int
		var err error
		if closer == '}' {
			key, i, err = quotedKey(data, i)
			if err != nil {
				return 0, err
			}
		}
		if visit == nil {
			n, err = skip(data[i:], depth+1)
		} else {
			n, err = visitEntry(visit, key, data[i:])
		}
		if err != nil {
			return 0, err
		}
		i = skipSpace(data, i+n)
		switch {
		case i == len(data):
			return 0, errCutShort
		case data[i] == closer:
			return i + 1, nil
		case data[i] != ',':
			return 0, errSyntax
		}
		i = skipSpace(data, i+1)
	}
}

func visitEntry(visit Visitor, quoted, rest []byte) (int, error) {
	if quoted == nil {
		return visit(nil, rest)
	}
	key, ok := Text(quoted)
	if !ok {
		return 0, errSyntax
	}
	return visit(key, rest)
}

// quotedKey reads `"key":` at data[i], and returns the key in its quotes and where its value starts.
func quotedKey(data []byte, i int) (key []byte, value int, err error) {
	if i == len(data) {
		return nil, 0, errCutShort
	}
	if data[i] != '"' {
		return nil, 0, errSyntax
	}
	n, err := skipString(data[i:])
	if err != nil {
		return nil, 0, err
	}
	colon := skipSpace(data, i+n)
	if colon == len(data) {
		return nil, 0, errCutShort
	}
	if data[colon] != ':' {
		return nil, 0, errSyntax
	}
	return data[i : i+n], skipSpace(data, colon+1), nil
}

// skipString finds the first quote that follows an even number of backslashes.
func skipString(data []byte) (int, error) {
	for i := 1; ; i++ {
		n := bytes.IndexByte(data[i:], '"')
		if n < 0 {
			return 0, errCutShort
		}
		i += n
		run := i
		for data[run-1] == '\\' {
			run--
		}
		if (i-run)%2 == 0 {
			return i + 1, nil
		}
	}
}

func skipWord(data []byte, word string) (int, error) {
	if len(data) < len(word) || string(data[:len(word)]) != word {
		return 0, errSyntax
	}
	return len(word), nil
}

func skipNumber(data []byte) (int, error) {
	i := 0
	accept := func(a, b byte) bool {
		found := i < len(data) && (data[i] == a || data[i] == b)
		if found {
			i++
		}
		return found
	}
	digits := func() bool {
		start := i
		for i < len(data) && '0' <= data[i] && data[i] <= '9' {
			i++
		}
		return i > start
	}

	accept('-', '-')
	valid := accept('0', '0') || digits()
	if valid && accept('.', '.') {
		valid = digits()
	}
	if valid && accept('e', 'E') {
		accept('+', '-')
		valid = digits()
	}
	if !valid {
		return 0, errSyntax
	}
	return i, nil
}

func skipSpace(data []byte, i int) int {
	for i < len(data) && (data[i] == ' ' || data[i] == '\n' || data[i] == '\r' || data[i] == '\t') {
		i++
	}
	return i
}
