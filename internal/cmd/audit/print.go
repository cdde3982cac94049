package audit

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/internal/cmd/coverage"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// Print prints the records as a table.
func (t *Listing) Print(page *printers.Page, wide bool) {
	rows := [][]string{Header(wide)}
	for i := range t.Records {
		rows = append(rows, Row(&t.Records[i], wide))
	}
	printTable(page, &t.Coverage, rows)
	t.printCommits(page, wide)
	t.PrintNotes(page)
}

func printTable(page *printers.Page, covered *coverage.Coverage, rows [][]string) {
	covered.PrintHead(page)
	if len(rows) == 1 {
		page.Linef("No record matches.")
	} else {
		page.Gap()
		page.Table("", rows)
	}
}

// YAML writes what printers.YAML would, some records at a time, since that takes 70 times the memory of its text.
func (t *Listing) YAML(w io.Writer) error {
	if len(t.Records) == 0 {
		return printers.YAML(w, t)
	}
	if err := printers.YAML(w, t.Coverage); err != nil {
		return err
	}
	type list struct {
		Records []audit.Record `json:"records"`
	}
	var skip int
	for some := range slices.Chunk(t.Records, 64) {
		var text bytes.Buffer
		if err := printers.YAML(&text, list{some}); err != nil {
			return err
		}
		if _, err := w.Write(text.Bytes()[skip:]); err != nil {
			return err
		}
		skip = len("records:\n")
	}
	return nil
}

// Preamble returns the coverage as lines, for the formats that have no place for it.
func (t *Listing) Preamble() []string {
	lines := []string{t.Headline()}
	for _, gap := range t.Gaps {
		lines = append(lines, "PARTIAL: "+gap)
	}
	for _, note := range t.Notes {
		lines = append(lines, "Note: "+note)
	}
	return lines
}

// Header names the cells of Row.
func Header(wide bool) []string {
	header := []string{"TIME", "ACTION", "RULE", "NAMESPACE", "OBJECT", "WRITER", "CLASS", "WRITES", "BYTES"}
	if wide {
		return append(header, "SINCE", "GITREPO", "COMMIT", "PATHS", "MESSAGE")
	}
	return append(header, "DETAIL")
}

// Row gives a record's cells in a table.
func Row(r *audit.Record, wide bool) []string {
	action, writer := r.Action.String(), r.Writer
	if r.DryRun {
		action += "(dry-run)"
	}
	if !wide {
		writer = fleet.ShortWriter(writer)
	}
	row := []string{
		printers.Time(r.Time), action, string(r.Rule), r.Namespace, strings.ToLower(r.Kind) + "/" + r.Name, writer,
		r.Class,
		strconv.FormatInt(r.Count, 10), printers.Bytes(r.Bytes),
	}
	if !r.IsWrite() {
		row[len(row)-2], row[len(row)-1] = "", ""
	}
	switch {
	case !wide:
		return append(row, detail(r))
	case r.Action.Action == audit.Pause:
		return append(row, "", "", "", "", detail(r))
	case r.Action.Action == audit.HalfApplied:
		return append(row, "", r.GitRepo, r.Commit, "", takers(r, wide))
	}
	return append(row, printers.Time(r.Since), r.GitRepo, r.Commit, strings.Join(r.Paths, ","), r.Message)
}

// detail is the one thing about a record that its reader is most likely to want next.
func detail(r *audit.Record) string {
	var parts []string
	switch {
	case r.Action.Action == audit.Pause && r.Until.IsZero():
		parts = []string{"with no end", r.Message}
	case r.Action.Action == audit.Pause:
		parts = []string{"until " + printers.Time(r.Until), r.Message}
	case r.Action.Action == audit.HalfApplied:
		parts = []string{fmt.Sprintf("commit %.12s: %s", r.Commit, takers(r, false))}
	case r.Action.Action == audit.Resolved:
		parts = []string{fmt.Sprintf("commit %.12s: %s", r.Commit, r.Message)}
	case r.Rule == admission.RuleRelabel:
		parts = []string{fmt.Sprintf("commit %.12s", r.Commit)}
	case !r.IsWrite():
		parts = []string{r.Message}
	case r.Rule == admission.RuleSizeLimit, r.Action.Action == admission.Warn && r.Rule != admission.RuleEtcdLimit:
		parts = []string{fmt.Sprintf("%s against a limit of %s", printers.Bytes(r.Size), printers.Bytes(r.SizeLimit))}
		if r.Commit != "" {
			parts = append(parts, fmt.Sprintf("commit %.12s", r.Commit))
		}
	default:
		parts = slices.Clone(r.Paths[:min(1, len(r.Paths))])
		if span := r.Time.Sub(r.Start()); span >= time.Second {
			parts = append(parts, "over "+printers.Duration(span))
		}
	}
	return strings.TrimSuffix(strings.Join(parts, ", "), ", ")
}

// CSVHeader names the cells of CSVRow as the audit's JSON does.
func CSVHeader() []string {
	return strings.Fields("time since count action rule class mode kind namespace name uid subresource gitRepo " +
		"helmOp bundle cluster " +
		"writer operation dryRun paths size oldSize sizeLimit bytes fingerprint oldFingerprint code message commit " +
		"until changed relabelled")
}

// CSVRow gives all of a record's fields.
func CSVRow(r *audit.Record) []string {
	number := func(n int64) string { return strconv.FormatInt(n, 10) }
	return []string{
		printers.Time(r.Time), printers.Time(r.Start()), number(r.Count), r.Action.String(), string(r.Rule), r.Class,
		r.Mode,
		r.Kind, r.Namespace, r.Name, r.UID, r.Subresource, r.GitRepo, r.HelmOp, r.Bundle, r.Cluster,
		r.Writer, r.Operation, strconv.FormatBool(r.DryRun), strings.Join(r.Paths, " "),
		number(r.Size), number(r.OldSize), number(r.SizeLimit), number(r.Bytes), r.Fingerprint, r.OldFingerprint,
		number(int64(r.Code)), r.Message, r.Commit, printers.Time(r.Until), strings.Join(r.Changed, " "),
		strings.Join(r.Relabelled, " "),
	}
}
