package audit

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/internal/cmd/cmdutil"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// recordStream prints records batch by batch. Notices go to stderr, so that stdout holds records alone.
type recordStream struct {
	format      string
	out, errOut io.Writer
	page        *printers.Page
	begun       bool
}

func newRecordStream(cmd *cobra.Command, format string) *recordStream {
	return &recordStream{
		format: format,
		out:    cmd.OutOrStdout(),
		errOut: cmd.ErrOrStderr(),
		page:   printers.NewPage(cmd.OutOrStdout()),
	}
}

func (s *recordStream) Notice(text string) { fmt.Fprintln(s.errOut, printers.Text(text)) }

func (s *recordStream) Records(records []audit.Record) error {
	switch s.format {
	case cmdutil.FormatTable, cmdutil.FormatWide:
		// The header waits for the first row, which sets its widths.
		if len(records) > 0 {
			columns := recordColumns(s.format == cmdutil.FormatWide)
			s.page.MoreRows("", s.headerOnce(printers.Table(records, columns)))
		}
		return s.page.Err()
	case cmdutil.FormatCSV:
		return s.csv(records)
	}
	for i := range records {
		if err := s.record(&records[i]); err != nil {
			return err
		}
	}
	return nil
}

func (s *recordStream) record(record *audit.Record) error {
	if s.format == cmdutil.FormatJSON {
		return printers.JSONLine(s.out, record)
	}
	_, err := io.WriteString(s.out, "---\n")
	return errors.Join(err, printers.YAML(s.out, record))
}

// headerOnce drops the header from every batch but the first.
func (s *recordStream) headerOnce(rows [][]string) [][]string {
	if s.begun {
		return rows[1:]
	}
	s.begun = true
	return rows
}

// csv writes the header even if there is no record, and holds the cells of only a few records at a time.
func (s *recordStream) csv(records []audit.Record) error {
	for _, some := range slices.AppendSeq([][]audit.Record{nil}, slices.Chunk(records, 256)) {
		rows := printers.CSVTable(some, recordColumns(false), csvOrder...)
		if err := printers.CSV(s.out, s.headerOnce(rows)...); err != nil {
			return err
		}
	}
	return nil
}
