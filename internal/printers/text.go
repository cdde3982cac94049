// Package printers prints results as tables, JSON, YAML, CSV and Markdown. Text from a cluster or a file stays text.
package printers

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Text makes a string safe to print on one line of a terminal. Control characters, which can move the cursor or
// forge a line, and format characters, which can reverse or hide text, are spelled as Go escapes.
func Text(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, unsafe) {
		return s
	}
	var b strings.Builder
	for _, r := range s {
		if unsafe(r) {
			quoted := strconv.QuoteRuneToASCII(r)
			b.WriteString(quoted[1 : len(quoted)-1])
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

func unsafe(r rune) bool { return !unicode.IsGraphic(r) }

// Line is Text for a message that may come in several lines, such as a library's error: it joins them.
func Line(s string) string {
	lines := strings.FieldsFunc(s, func(r rune) bool { return r == '\n' || r == '\r' })
	for i, line := range lines {
		lines[i] = strings.TrimSpace(line)
	}
	return Text(strings.Join(lines, " "))
}

var shellSafe = regexp.MustCompile(`^[A-Za-z0-9._,=/:-]+$`)

// ShellWord quotes a name for a command that someone will paste into a shell.
func ShellWord(word string) string {
	if shellSafe.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
