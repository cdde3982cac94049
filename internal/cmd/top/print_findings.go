package top

import (
	"strings"

	"github.com/bundleguard/bundleguard/internal/printers"
)

func (r *Ranking) printFindings(page *printers.Page) {
	for _, f := range r.Findings {
		page.Gap()
		if f.Known() {
			r.printCause(page, f)
		} else {
			page.Linef("%s: cause unknown", f.Subject)
			page.Prose("  ", r.Load(f))
			page.Linef("  For more, run this again with: %s", f.arguments)
		}
		if f.Stoppable {
			page.Linef("  The guard can stop this: run this again with -o rules for the config.")
		} else if f.NoRule != "" {
			page.Prose("  ", "No rule of the guard helps: "+f.NoRule+".")
		}
	}
}

func (r *Ranking) printCause(page *printers.Page, f Finding) {
	page.Linef("%s: %s", f.Heading(), f.Cause.Name)
	if f.Echo != nil {
		page.Prose("  ", EchoSentence(f.Echo))
	}
	page.Prose("  ", f.Cause.Evidence+" "+r.Load(f))
	if len(f.Named) > 0 {
		page.Prose("  Also: ", strings.Join(f.Named, ", "))
	}
	page.Prose("  Why: ", f.Cause.Why)
	page.Prose("  Remedy: ", f.Cause.Remedy)
	for _, also := range f.Also {
		page.Prose("  And: ", also.Name+". "+also.Remedy)
	}
}
