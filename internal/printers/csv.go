package printers

import (
	"encoding/csv"
	"io"
	"strings"
)

// CSV writes rows. A cell that a spreadsheet would run as a formula gets a leading apostrophe.
func CSV(w io.Writer, rows ...[]string) error {
	safe := make([][]string, len(rows))
	for i, row := range rows {
		for _, cell := range row {
			cell = Text(cell)
			if start := strings.TrimSpace(cell); start != "" && strings.ContainsRune("=+-@", rune(start[0])) {
				cell = "'" + cell
			}
			safe[i] = append(safe[i], cell)
		}
	}
	return csv.NewWriter(w).WriteAll(safe)
}
