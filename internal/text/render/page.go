package render

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

// proseWidth is where Prose breaks lines.
const proseWidth = 110

// Page prints text for people. Everything it is given goes through Text, and it keeps the first write error.
type Page struct {
	w   io.Writer
	err error
	// widths are those of the table being printed.
	widths []int
}

// NewPage returns a page that writes to w.
func NewPage(w io.Writer) *Page { return &Page{w: w} }

// Err returns the first write error.
func (p *Page) Err() error { return p.err }

func (p *Page) write(s string) {
	if p.err == nil {
		_, p.err = io.WriteString(p.w, s)
	}
}

// Linef prints one line.
func (p *Page) Linef(format string, args ...any) {
	p.write(Text(fmt.Sprintf(format, args...)) + "\n")
}

// Gap prints an empty line.
func (p *Page) Gap() { p.write("\n") }

// Prose prints a label and then text, broken at spaces into lines that start below the text's first word.
func (p *Page) Prose(label, text string) {
	line, indent, empty := Text(label), strings.Repeat(" ", len(label)), true
	for word := range strings.FieldsSeq(Text(text)) {
		if !empty && len(line)+1+len(word) > proseWidth {
			p.write(line + "\n")
			line, empty = indent, true
		}
		if !empty {
			line += " "
		}
		line, empty = line+word, false
	}
	p.write(line + "\n")
}

// Table prints rows in columns, as kubectl does. An empty cell shows as a dash, so that awk counts columns right.
func (p *Page) Table(indent string, rows [][]string) {
	p.widths = nil
	p.MoreRows(indent, rows)
}

// MoreRows goes on with the last table, whose columns only ever widen.
func (p *Page) MoreRows(indent string, rows [][]string) {
	const gap = 3
	shown := func(cell string) string { return cmp.Or(Text(cell), "-") }
	for _, row := range rows {
		for i, cell := range row {
			if i == len(p.widths) {
				p.widths = append(p.widths, 0)
			}
			p.widths[i] = max(p.widths[i], utf8.RuneCountInString(shown(cell)))
		}
	}
	for _, row := range rows {
		line := indent
		for i, cell := range row {
			if line += shown(cell); i < len(row)-1 {
				line += strings.Repeat(" ", p.widths[i]+gap-utf8.RuneCountInString(shown(cell)))
			}
		}
		p.write(line + "\n")
	}
}
