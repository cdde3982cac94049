package printers

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/liggitt/tabwriter"
)

// proseWidth is where Prose breaks lines.
const proseWidth = 110

// Page prints text for people. Everything it is given goes through Text, and it keeps the first write error.
type Page struct {
	w   io.Writer
	err error
	// table is kubectl's text/tabwriter, which can keep its widths from one batch of rows to the next.
	table *tabwriter.Writer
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
func (p *Page) Prose(label, text string) { p.wrap(Text(label), strings.Repeat(" ", len(label)), text) }

// Comment is Prose for a comment in YAML.
func (p *Page) Comment(indent, text string) { p.wrap(indent+"# ", indent+"# ", text) }

func (p *Page) wrap(line, indent, text string) {
	empty := true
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
	p.table = nil
	p.MoreRows(indent, rows)
}

// MoreRows goes on with the last table, whose columns only ever widen.
func (p *Page) MoreRows(indent string, rows [][]string) {
	if p.table == nil {
		p.table = tabwriter.NewWriter(p.w, 0, 0, 3, ' ', tabwriter.RememberWidths)
	}
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = cmp.Or(Text(cell), "-")
		}
		_, err := fmt.Fprintln(p.table, indent+strings.Join(cells, "\t"))
		p.err = cmp.Or(p.err, err)
	}
	p.err = cmp.Or(p.err, p.table.Flush())
}
