package churn

import "strings"

// maxText is longer than any name that Kubernetes allows. User names have no limit of their own.
const maxText = 400

// symbolOverhead is a symbol's memory besides its text: a slot in the map and one in the slice, each with room to grow.
const symbolOverhead = 96

// symbol stands for a string that many objects share, such as a namespace, a writer or a path. Zero is "".
type symbol uint32

// symbols holds each such string once, for as long as a record refers to it.
type symbols struct {
	ids     map[string]symbol
	entries []symbolEntry
	free    []symbol
	weight  int
}

type symbolEntry struct {
	text string
	refs int
}

func newSymbols() symbols {
	return symbols{ids: map[string]symbol{}, entries: make([]symbolEntry, 1)}
}

func (s *symbols) text(id symbol) string { return s.entries[id].text }

func (s *symbols) acquire(text string) symbol {
	if text == "" {
		return 0
	}
	id, known := s.ids[text]
	if !known {
		if last := len(s.free) - 1; last >= 0 {
			id, s.free = s.free[last], s.free[:last]
		} else {
			id, s.entries = symbol(len(s.entries)), append(s.entries, symbolEntry{})
		}
		text = strings.Clone(text)
		s.ids[text], s.entries[id].text = id, text
		s.weight += len(text) + symbolOverhead
	}
	s.entries[id].refs++
	return id
}

func (s *symbols) release(id symbol) {
	if id == 0 {
		return
	}
	entry := &s.entries[id]
	if entry.refs--; entry.refs == 0 {
		s.weight -= len(entry.text) + symbolOverhead
		delete(s.ids, entry.text)
		entry.text, s.free = "", append(s.free, id)
	}
}

// set makes *id stand for text.
func (s *symbols) set(id *symbol, text string) {
	if s.text(*id) != text {
		s.release(*id)
		*id = s.acquire(text)
	}
}

func clip(text string) string {
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[:maxText], "")
}
