package manifest

import (
	"bytes"
	"regexp"
)

// document is a piece of a file, and the number of its first line.
type document struct {
	text []byte
	line int
}

var separator = regexp.MustCompile(`^(---|\.\.\.)(\s|$)`)

// split cuts a file at YAML's separators, and before a second top-level apiVersion: `fleet apply -o -` prints the
// Bundles of one directory tree with nothing between them, and a YAML reader would keep only the last.
func split(text []byte) []document {
	var (
		docs       []document
		current    = document{line: 1}
		number     int
		hasVersion bool
	)
	cut := func() {
		docs = append(docs, current)
		current, hasVersion = document{line: number}, false
	}
	for line := range bytes.Lines(text) {
		number++
		line = bytes.TrimPrefix(line, []byte("\ufeff")) // Files joined with cat keep their byte order marks.
		switch {
		case separator.Match(line[:min(len(line), len("--- "))]):
			cut()
			line = line[len("---"):]
		case bytes.HasPrefix(line, []byte("%YAML ")):
			line = []byte("\n")
		case bytes.HasPrefix(line, []byte("apiVersion:")):
			if hasVersion {
				cut()
			}
			hasVersion = true
		}
		current.text = append(current.text, line...)
	}
	return append(docs, current)
}
