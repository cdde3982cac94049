package trail

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bundleguard/bundleguard/internal/record/audit"
	"github.com/bundleguard/bundleguard/internal/text/render"
)

// foldCommits moves the Bundles that took a refused commit into each refusal of it. Several replicas may each have
// recorded some.
func (t *Trail) foldCommits() {
	changed, relabelled := map[audit.Commit][]string{}, map[audit.Commit][]string{}
	t.Records = slices.DeleteFunc(t.Records, func(r audit.Record) bool {
		if r.Rule != audit.RuleRefusedCommit {
			return false
		}
		commit := audit.Commit{GitRepo: r.GitRepo, Hash: r.Commit}
		changed[commit], relabelled[commit] = union(changed[commit], r.Changed), union(relabelled[commit], r.Relabelled)
		return true
	})
	for i := range t.Records {
		r := &t.Records[i]
		if commit, refused := r.RefusedCommit(); refused {
			r.Changed = union(r.Changed, changed[commit])
			// A job that runs again finds a changed Bundle up to date, but for a label that was absorbed.
			r.Relabelled = slices.DeleteFunc(union(r.Relabelled, relabelled[commit]), func(name string) bool { return slices.Contains(r.Changed, name) })
		}
	}
}

func union(a, b []string) []string {
	all := slices.Concat(a, b)
	slices.Sort(all)
	return slices.Compact(all)
}

// printCommits says for each refused commit which Bundles took it. With wide it names them all.
func (t *Trail) printCommits(page *render.Page, wide bool) {
	told := map[audit.Commit]bool{}
	for i := range t.Records {
		r := &t.Records[i]
		commit, refused := r.RefusedCommit()
		if !refused || told[commit] || len(r.Changed)+len(r.Relabelled) == 0 {
			continue
		}
		told[commit] = true
		page.Gap()
		page.Prose("", fmt.Sprintf("Commit %.12s of the GitRepo %s is half applied. %s", r.Commit, r.GitRepo, takers(r, wide)))
	}
}

func takers(r *audit.Record, wide bool) string {
	list := render.Some
	if wide {
		list = render.List
	}
	var sentences []string
	if len(r.Changed) > 0 {
		sentences = append(sentences, fmt.Sprintf("%s took it and changed: %s.", render.Count(len(r.Changed), "Bundle"), list(r.Changed)))
	}
	if len(r.Relabelled) > 0 {
		sentences = append(sentences, fmt.Sprintf("%s took it with no change but for the commit label: %s.", render.Count(len(r.Relabelled), "Bundle"), list(r.Relabelled)))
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
