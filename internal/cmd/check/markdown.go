package check

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/bundleguard/bundleguard/internal/printers"
)

// Markdown writes the result for a pull request's comment or a job summary. Whatever comes from the repo stands in a
// code span or a code block, where it can be no link, mention or markup.
func (r *Result) Markdown(w io.Writer) error {
	var out strings.Builder
	fmt.Fprintf(&out, "### bundleguard check: %s\n", r.tally())
	if r.Merge != nil {
		fmt.Fprintf(&out, "\nCompared with %s: %s. %s\n", codeSpan(r.Merge.Base), r.Merge.tally(), r.Merge.summary())
		writeTable(&out, r.Merge.rows(false))
	}
	// Beside the changes, a row for each Bundle that is fine would only bury those that are not.
	writeTable(
		&out,
		slices.DeleteFunc(
			r.rows(),
			func(row []string) bool { return r.Merge != nil && row[verdictColumn] == string(OK) },
		),
	)

	var details strings.Builder
	r.explain(printers.NewPage(&details), false)
	if text := strings.Trim(details.String(), "\n"); text != "" {
		fence := "``" + backticksAround(text)
		fmt.Fprintf(&out, "\n%stext\n%s\n%[1]s\n", fence, text)
	}
	_, err := io.WriteString(w, out.String())
	return err
}

func writeTable(out *strings.Builder, rows [][]string) {
	if len(rows) < 2 {
		return
	}
	fmt.Fprintf(out, "\n| %s |\n|%s\n", strings.Join(rows[0], " | "), strings.Repeat("---|", len(rows[0])))
	for _, row := range rows[1:] {
		for _, cell := range row {
			// A table is cut into cells before its code spans are read. A backslash of the name's own must not undo the
			// escape.
			fmt.Fprintf(out, "| %s ", strings.NewReplacer(`\|`, `\ \|`, "|", `\|`).Replace(codeSpan(cell)))
		}
		out.WriteString("|\n")
	}
}

func codeSpan(text string) string {
	if text = printers.Text(text); text == "" {
		return ""
	}
	quote := backticksAround(text)
	if quote != "`" {
		text = " " + text + " "
	}
	return quote + text + quote
}

// backticksAround is a run of backticks that is longer than any in the text.
func backticksAround(text string) string {
	run := "`"
	for strings.Contains(text, run) {
		run += "`"
	}
	return run
}
