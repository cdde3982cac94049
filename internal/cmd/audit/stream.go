package audit

import (
	"errors"
	"fmt"
	"io"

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
	if s.format == cmdutil.FormatTable || s.format == cmdutil.FormatWide {
		return s.table(records)
	}
	if s.format == cmdutil.FormatCSV && !s.begun {
		if err := printers.CSV(s.out, CSVHeader()); err != nil {
			return err
		}
		s.begun = true
	}
	for i := range records {
		if err := s.record(&records[i]); err != nil {
			return err
		}
	}
	return nil
}

func (s *recordStream) record(record *audit.Record) error {
	switch s.format {
	case cmdutil.FormatCSV:
		return printers.CSV(s.out, CSVRow(record))
	case cmdutil.FormatJSON:
		return printers.JSONLine(s.out, record)
	default:
		_, err := io.WriteString(s.out, "---\n")
		return errors.Join(err, printers.YAML(s.out, record))
	}
}

// table holds the header back until there is a row to size it by.
func (s *recordStream) table(records []audit.Record) error {
	var rows [][]string
	for i := range records {
		if !s.begun {
			rows, s.begun = append(rows, Header(s.format == cmdutil.FormatWide)), true
		}
		rows = append(rows, Row(&records[i], s.format == cmdutil.FormatWide))
	}
	s.page.MoreRows("", rows)
	return s.page.Err()
}
