package audit

import (
	"bytes"
	"fmt"
	"io"
	"slices"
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
	printTable(page, &t.Coverage, printers.Table(t.Records, recordColumns(wide)))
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

// YAML writes the listing as printers.YAML would, but a few records at a time: the encoder needs 70 times as much
// memory as the text that it writes.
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

// csvOrder is the released order of the CSV's fields. A new field needs no entry, and comes last.
var csvOrder = strings.Fields(`time since count action rule class mode kind namespace name uid subresource gitRepo
	helmOp bundle cluster writer operation dryRun paths size oldSize sizeLimit bytes fingerprint oldFingerprint code
	message commit until changed relabelled`)

// recordColumns names the CSV's fields as the audit's JSON does.
func recordColumns(wide bool) printers.Columns[audit.Record] {
	return func(r audit.Record) []printers.Column {
		action, writer, message := r.Action.String(), r.Writer, r.Message
		if r.DryRun {
			action += "(dry-run)"
		}
		if !wide {
			writer = fleet.ShortWriter(writer)
		}
		switch r.Action.Action {
		case audit.Pause:
			message = detail(&r)
		case audit.HalfApplied:
			message = takers(&r, true)
		}
		writes, size := printers.NumberColumn("WRITES", r.Count), printers.BytesColumn("BYTES", r.Bytes)
		if !r.IsWrite() {
			writes, size = writes.ShownAs(""), size.ShownAs("")
		}
		return []printers.Column{
			printers.TextColumn("TIME", printers.Time(r.Time)).InCSV("time"),
			printers.TextColumn("ACTION", r.Action.String()).InCSV("action").ShownAs(action),
			printers.TextColumn("RULE", string(r.Rule)).InCSV("rule"),
			printers.TextColumn("NAMESPACE", r.Namespace).InCSV("namespace"),
			printers.TextColumn("OBJECT", strings.ToLower(r.Kind)+"/"+r.Name),
			printers.TextColumn("WRITER", r.Writer).InCSV("writer").ShownAs(writer),
			printers.TextColumn("CLASS", r.Class).InCSV("class"),
			writes.InCSV("count"),
			size.InCSV("bytes"),
			printers.TextColumn("DETAIL", detail(&r)).If(!wide),
			printers.TextColumn("SINCE", printers.Time(r.Since)).If(wide),
			printers.TextColumn("GITREPO", r.GitRepo).InCSV("gitRepo").If(wide),
			printers.TextColumn("COMMIT", r.Commit).InCSV("commit").If(wide),
			printers.TextColumn("PATHS", strings.Join(r.Paths, ",")).If(wide),
			printers.TextColumn("MESSAGE", r.Message).InCSV("message").ShownAs(message).If(wide),
			printers.CSVColumn("since", printers.Time(r.Start())),
			printers.CSVColumn("mode", r.Mode),
			printers.CSVColumn("kind", r.Kind),
			printers.CSVColumn("name", r.Name),
			printers.CSVColumn("uid", r.UID),
			printers.CSVColumn("subresource", r.Subresource),
			printers.CSVColumn("helmOp", r.HelmOp),
			printers.CSVColumn("bundle", r.Bundle),
			printers.CSVColumn("cluster", r.Cluster),
			printers.CSVColumn("operation", r.Operation),
			printers.CSVColumn("dryRun", r.DryRun),
			printers.CSVColumn("paths", strings.Join(r.Paths, " ")),
			printers.CSVColumn("size", r.Size),
			printers.CSVColumn("oldSize", r.OldSize),
			printers.CSVColumn("sizeLimit", r.SizeLimit),
			printers.CSVColumn("fingerprint", r.Fingerprint),
			printers.CSVColumn("oldFingerprint", r.OldFingerprint),
			printers.CSVColumn("code", r.Code),
			printers.CSVColumn("until", printers.Time(r.Until)),
			printers.CSVColumn("changed", strings.Join(r.Changed, " ")),
			printers.CSVColumn("relabelled", strings.Join(r.Relabelled, " ")),
		}
	}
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
