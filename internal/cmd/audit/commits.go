package audit

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// foldCommits moves the Bundles that took a refused commit into each refusal of it, and likewise the time when it was
// resolved. Several replicas may each have recorded some.
func (t *Listing) foldCommits() {
	changed, relabelled := map[audit.Commit][]string{}, map[audit.Commit][]string{}
	resolved := map[audit.Commit][]time.Time{}
	t.Records = slices.DeleteFunc(t.Records, func(r audit.Record) bool {
		if r.Rule != audit.RuleRefusedCommit {
			return false
		}
		commit := audit.Commit{GitRepo: r.GitRepo, Hash: r.Commit}
		if r.Action.Action == audit.Resolved {
			resolved[commit] = append(resolved[commit], r.Time)
		}
		changed[commit], relabelled[commit] = union(changed[commit], r.Changed), union(relabelled[commit], r.Relabelled)
		return true
	})
	for i := range t.Records {
		r := &t.Records[i]
		if commit, refused := r.RefusedCommit(); refused {
			if first := slices.IndexFunc(resolved[commit], r.Time.Before); first >= 0 {
				r.Until = resolved[commit][first]
			}
			r.Changed = union(r.Changed, changed[commit])
			// A job that runs again finds a changed Bundle up to date, but for a label that was absorbed.
			r.Relabelled = slices.DeleteFunc(union(r.Relabelled, relabelled[commit]),
				func(name string) bool { return slices.Contains(r.Changed, name) })
		}
	}
}

func union(a, b []string) []string {
	all := slices.Concat(a, b)
	slices.Sort(all)
	return slices.Compact(all)
}

// printCommits says for each refused commit which Bundles took it, and by its last refusal whether that is over. With
// wide it names them all.
func (t *Listing) printCommits(page *printers.Page, wide bool) {
	last := map[audit.Commit]int{}
	for i := range t.Records {
		if commit, refused := t.Records[i].RefusedCommit(); refused {
			last[commit] = i
		}
	}
	for _, i := range slices.Sorted(maps.Values(last)) {
		r := &t.Records[i]
		if len(r.Changed)+len(r.Relabelled) == 0 {
			continue
		}
		state := "is half applied"
		if !r.Until.IsZero() {
			state = "was half applied until " + printers.Time(r.Until)
		}
		page.Gap()
		page.Prose("",
			fmt.Sprintf("Commit %.12s of the GitRepo %s %s. %s", r.Commit, r.GitRepo, state, takers(r, wide)))
	}
}

func takers(r *audit.Record, wide bool) string {
	list := printers.Some
	if wide {
		list = printers.List
	}
	var sentences []string
	if len(r.Changed) > 0 {
		sentences = append(sentences,
			fmt.Sprintf("%s took it and changed: %s.", printers.Count(len(r.Changed), "Bundle"), list(r.Changed)))
	}
	if len(r.Relabelled) > 0 {
		sentences = append(sentences, fmt.Sprintf("%s took it with no change but for the commit label: %s.",
			printers.Count(len(r.Relabelled), "Bundle"), list(r.Relabelled)))
	}
	return strings.Join(sentences, " ")
}

// refusedCommits is for following, where a refusal has been printed before all Bundles that took its commit are known.
type refusedCommits map[audit.Commit]bool

// admit notes a refusal. It admits any record but a list of Bundles whose commit's refusal has not been printed.
func (c refusedCommits) admit(r audit.Record) bool {
	commit, refused := r.RefusedCommit()
	if refused {
		c[commit] = true
	}
	return r.Rule != audit.RuleRefusedCommit || c[commit]
}
