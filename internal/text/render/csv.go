package render

import (
	"encoding/csv"
	"io"
	"strings"
)

// CSVRow writes one row. A cell that a spreadsheet would run as a formula gets a leading apostrophe.
func CSVRow(w io.Writer, cells []string) error {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = Text(cell)
		if start := strings.TrimSpace(row[i]); start != "" && strings.ContainsRune("=+-@", rune(start[0])) {
			row[i] = "'" + row[i]
		}
	}
	return csv.NewWriter(w).WriteAll([][]string{row})
}
