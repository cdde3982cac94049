package printers

import (
	"fmt"
	"strings"
)

// A Markdown table is cut into cells before its code spans are read, so each bar is escaped. A backslash that the
// text has before a bar must not undo that escape.
var escapeBars = strings.NewReplacer(`\|`, `\ \|`, "|", `\|`)

// Markdown returns a header and rows as a table, or nothing if there is no row. Each cell is a code span.
func Markdown(rows [][]string) string {
	if len(rows) < 2 {
		return ""
	}
	var out strings.Builder
	fmt.Fprintf(&out, "\n| %s |\n|%s\n", strings.Join(rows[0], " | "), strings.Repeat("---|", len(rows[0])))
	for _, row := range rows[1:] {
		for _, cell := range row {
			fmt.Fprintf(&out, "| %s ", escapeBars.Replace(CodeSpan(cell)))
		}
		out.WriteString("|\n")
	}
	return out.String()
}

// CodeSpan quotes text for Markdown, so that it can be no link, mention or markup.
func CodeSpan(text string) string {
	if text == "" {
		return ""
	}
	text = Text(text)
	quote := backticksAround(text)
	if quote != "`" {
		text = " " + text + " "
	}
	return quote + text + quote
}

// CodeBlock is CodeSpan for lines that a Page has printed.
func CodeBlock(lines string) string {
	lines = strings.Trim(lines, "\n")
	if lines == "" {
		return ""
	}
	return fmt.Sprintf("\n%stext\n%s\n%[1]s\n", "``"+backticksAround(lines), lines)
}

// backticksAround returns a run of backticks that is longer than any in the text.
func backticksAround(text string) string {
	run := "`"
	for strings.Contains(text, run) {
		run += "`"
	}
	return run
}
