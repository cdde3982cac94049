package trail

import (
	"strconv"
	"strings"

	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/record/audit"
	"github.com/bundleguard/bundleguard/internal/text/render"
)

// Print prints the records as a table.
func (t *Trail) Print(page *render.Page, wide bool) {
	t.PrintHead(page)
	if len(t.Records) == 0 {
		page.Linef("No record matches.")
	} else {
		rows := [][]string{Header(wide)}
		for i := range t.Records {
			rows = append(rows, Row(&t.Records[i], wide))
		}
		page.Gap()
		page.Table("", rows)
	}
	t.PrintNotes(page)
}

// Preamble returns the coverage as lines, for the formats that have no place for it.
func (t *Trail) Preamble() []string {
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
		return append(header, "GITREPO", "PATHS", "MESSAGE")
	}
	return append(header, "PATH")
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
		render.Time(r.Time), action, string(r.Rule), r.Namespace, strings.ToLower(r.Kind) + "/" + r.Name, writer, r.Class,
		strconv.FormatInt(r.Count, 10), render.Bytes(r.Bytes),
	}
	if wide {
		return append(row, r.GitRepo, strings.Join(r.Paths, ","), r.Message)
	}
	return append(row, strings.Join(r.Paths[:min(1, len(r.Paths))], ""))
}

// CSVHeader names the cells of CSVRow as the audit's JSON does.
func CSVHeader() []string {
	return strings.Fields("time since count action rule class mode kind namespace name uid subresource gitRepo helmOp bundle cluster " +
		"writer operation dryRun paths size oldSize sizeLimit bytes fingerprint oldFingerprint code message")
}

// CSVRow gives all of a record's fields.
func CSVRow(r *audit.Record) []string {
	number := func(n int64) string { return strconv.FormatInt(n, 10) }
	return []string{
		render.Time(r.Time), render.Time(r.Start()), number(r.Count), r.Action.String(), string(r.Rule), r.Class, r.Mode,
		r.Kind, r.Namespace, r.Name, r.UID, r.Subresource, r.GitRepo, r.HelmOp, r.Bundle, r.Cluster,
		r.Writer, r.Operation, strconv.FormatBool(r.DryRun), strings.Join(r.Paths, " "),
		number(r.Size), number(r.OldSize), number(r.SizeLimit), number(r.Bytes), r.Fingerprint, r.OldFingerprint,
		number(int64(r.Code)), r.Message,
	}
}
