package server

import (
	"io"

	"github.com/bundleguard/bundleguard/internal/audit"
)

// openAudit sends the audit to its file, or else to out. The function that it returns writes what is left.
func (g *guard) openAudit(out io.Writer) (flush func(), err error) {
	if g.options.AuditFile != "" {
		out, err = audit.OpenFile(g.options.AuditFile)
		if err != nil {
			return nil, err
		}
	}
	g.auditLines = newAsyncWriter(out)
	g.audit = audit.NewLog(g.auditLines)
	g.audit.Keep, g.kept.Review = g.kept.Add, g.audit.RecordHalfApplied
	return func() { g.auditLines.Flush(flushTimeout) }, nil
}
