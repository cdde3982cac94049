package printers

import (
	"cmp"
	"fmt"
	"slices"
)

// Column is one column of a row: its names, and what it holds in that row.
type Column struct {
	// title heads the column in a table or in Markdown. If it is empty, they leave the column out.
	title, text string
	// field heads the column in a CSV. If it is empty, a CSV leaves the column out.
	field, value string
}

// TextColumn is a column of text.
func TextColumn(title, text string) Column { return Column{title: title, text: text, value: text} }

// NumberColumn is a column of whole numbers.
func NumberColumn[N ~int | ~int64](title string, n N) Column { return TextColumn(title, fmt.Sprint(n)) }

// BytesColumn is a column of sizes. A table gives them with a unit, and a CSV as plain numbers.
func BytesColumn(title string, n int64) Column { return NumberColumn(title, n).ShownAs(Bytes(n)) }

// CSVColumn is a column that only a CSV has.
func CSVColumn[V ~string | ~int | ~int32 | ~int64 | ~bool](field string, value V) Column {
	return Column{field: field, value: fmt.Sprint(value)}
}

// InCSV puts the column in a CSV too, under that name.
func (c Column) InCSV(field string) Column {
	c.field = field
	return c
}

// ShownAs sets what a table shows. A CSV keeps the column's own value.
func (c Column) ShownAs(text string) Column {
	c.text = text
	return c
}

// If keeps the column in a table only if shown is true, which must be the same for all rows. A CSV is not affected.
func (c Column) If(shown bool) Column {
	if !shown {
		c.title = ""
	}
	return c
}

// Columns lists the columns of a row, for a table, Markdown and CSV alike. It is also called with the zero Row, for
// the header.
type Columns[Row any] func(Row) []Column

// Table returns a header and the rows, for Page.Table or Markdown.
func Table[Row any](rows []Row, columns Columns[Row]) [][]string {
	var zero Row
	var header []string
	var shown []int
	for i, c := range columns(zero) {
		if c.title != "" {
			header, shown = append(header, c.title), append(shown, i)
		}
	}
	return append([][]string{header}, columns.cells(rows, shown, func(c Column) string { return c.text })...)
}

// CSVTable returns a header and the rows, for CSV. Scripts count a CSV's columns, so order names the fields
// whose places have been released. Any other field follows those.
func CSVTable[Row any](rows []Row, columns Columns[Row], order ...string) [][]string {
	var zero Row
	all := columns(zero)
	var shown []int
	for i, c := range all {
		if c.field != "" {
			shown = append(shown, i)
		}
	}
	place := func(i int) int { return cmp.Or(slices.Index(order, all[i].field)+1, len(order)+1) }
	slices.SortStableFunc(shown, func(a, b int) int { return cmp.Compare(place(a), place(b)) })

	var header []string
	for _, i := range shown {
		header = append(header, all[i].field)
	}
	return append([][]string{header}, columns.cells(rows, shown, func(c Column) string { return c.value })...)
}

func (columns Columns[Row]) cells(rows []Row, shown []int, cell func(Column) string) [][]string {
	table := make([][]string, len(rows))
	for r, row := range rows {
		all := columns(row)
		for _, i := range shown {
			table[r] = append(table[r], cell(all[i]))
		}
	}
	return table
}
