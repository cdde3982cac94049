package top

import (
	"fmt"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/internal/cmd/source"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// maxBehind is how many of a GitRepo's Bundles are listed.
const maxBehind = 10

// printBehind answers "is the guard holding my rollout?".
func (r *Ranking) printBehind(page *printers.Page) {
	b := r.Behind
	page.Gap()
	if len(b.Objects) == 0 {
		text := "The guard is holding back no status of " + r.Subject
		for _, related := range b.UpToDate {
			text += ", nor of its " + related
		}
		if !r.Complete {
			text += ", as far as this partial answer shows"
		}
		page.Prose("Not behind: ", text+".")
	} else {
		for _, o := range b.Objects[:min(maxBehind, len(b.Objects))] {
			page.Prose("Behind: ", describeBehind(o, b.Now))
		}
		if len(b.Objects) > maxBehind {
			page.Linef("... and %d more, which -o json lists.", len(b.Objects)-maxBehind)
		}
		page.Linef("Only the counts and messages in Rancher are late. Deployments go on meanwhile.")
	}
	if len(r.Objects) == 0 && strings.HasPrefix(r.Subject, "bundle") {
		page.Prose("", "The guard learns an object's GitRepo from its writes, and has seen none. "+
			"Ask about that with: bundleguard top gitrepo/NAME")
	}
	if r.Rejected > 0 {
		page.Prose("Refusals: ", fmt.Sprintf("%s, counting any that only enforce mode would have made. "+
			"`bundleguard audit --object %s` says why.", printers.Count(r.Rejected, "write"),
			printers.ShellWord(r.Subject)))
	}
}

func describeBehind(o source.BehindObject, now time.Time) string {
	text := fmt.Sprintf("%s, since %s (%s). ", o.Object, printers.Time(o.Since), printers.Duration(now.Sub(o.Since)))
	switch {
	case o.Failure != "":
		return text + "The guard could not wake Fleet, and keeps trying: " + o.Failure
	case o.WakeBy.After(now):
		return text + fmt.Sprintf("The guard will wake Fleet by %s (in %s), to have it write the status again.",
			printers.Time(o.WakeBy), printers.Duration(o.WakeBy.Sub(now)))
	}
	return text + "The guard is waking Fleet now, to have it write the status again."
}
