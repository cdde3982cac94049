package top

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/cause"
	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/cmd/top/rules"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// leastCommitBytes is what a repo's relabels must come to for a single commit to be worth a finding.
const leastCommitBytes = 64 << 10

// byRepo puts one finding for each GitRepo in the place of those for the Bundles and BundleDeployments that its commits
// relabel.
func (r *Ranking) byRepo(entries []Entry, stats *churn.Stats) (findings []Finding, rest []Entry) {
	rest = entries
	for _, repo := range stats.GitRepos {
		// A BundleDeployment's label alone proves nothing, since a staged rollout sends it ahead of the change.
		var commits int64
		var bundle *Entry
		for i, e := range entries {
			if n := e.Classes[dedupe.Relabel.String()]; e.GitRepo == repo.Name && e.Kind == fleet.Bundle &&
				e.RelabelBytes+e.AvoidedBytes > 0 &&
				n > commits {
				commits, bundle = n, &entries[i]
			}
		}
		if bundle == nil {
			continue
		}
		rest = slices.DeleteFunc(slices.Clone(rest),
			func(e Entry) bool { return e.GitRepo == repo.Name && e.Cause.ID == cause.BusyRepo.ID })
		slight := repo.RelabelBytes < leastCommitBytes && bundle.Cause.ID != cause.BusyRepo.ID
		if repo.RelabelBytes == 0 || slight || r.guard.AbsorbsCommits(bundle.Namespace) {
			continue
		}
		c := cause.BusyRepo
		c.Evidence = fmt.Sprintf("Each commit stores about %s, in Bundles and BundleDeployments that it does not "+
			"change. With noop.commits: absorb, the guard would have avoided %s in %s.",
			printers.Bytes(repo.RelabelBytes/commits), printers.Bytes(repo.RelabelBytes),
			printers.Count(commits, "commit"))
		findings = append(findings, Finding{
			Subject: fleet.GitRepo + " " + repo.Name, Diagnosis: cause.Diagnosis{Cause: c},
			WrittenBytes: repo.RelabelBytes,
		})
	}
	return findings, rest
}

// dropFollowedAdvice replaces the advice to absorb commits, if the guard does so by now.
func (r *Ranking) dropFollowedAdvice(e *Entry) {
	workspace, _, _ := strings.Cut(e.GitRepo, "/")
	if !r.guard.AbsorbsCommits(workspace) {
		return
	}
	revise := func(c *cause.Cause) {
		if c.ID == cause.BusyRepo.ID {
			c.Remedy = "None is needed, since noop.commits is absorb by now."
		}
	}
	revise(&e.Cause)
	for i := range e.Also {
		revise(&e.Also[i])
	}
}

// byKind puts one finding in the place of all that a flood of creates would give, unless one family of names makes most
// of it.
func byKind(entries, rows []Entry, stats *churn.Stats) (findings []Finding, rest []Entry) {
	rest = rows
	for _, kind := range stats.Kinds {
		flood := kind.Flood()
		isMostOfIt := func(e Entry) bool {
			return e.Kind == kind.Name && e.Cause.ID == cause.PileUp && 4*e.Folded >= 3*kind.Created
		}
		first := slices.IndexFunc(entries, func(e Entry) bool { return e.Kind == kind.Name && e.Creator() != "" })
		if !flood.Known() || first < 0 || slices.ContainsFunc(rows, isMostOfIt) {
			continue
		}
		rest = slices.DeleteFunc(slices.Clone(rest), func(e Entry) bool { return e.Kind == kind.Name })
		findings = append(findings, Finding{
			Subject: fmt.Sprintf("%d new objects of kind %s%s", kind.Created, kind.Name,
				inCommon(entries, kind.Name)),
			Diagnosis: cause.Diagnosis{Cause: flood, Writer: entries[first].Creator()}, WrittenBytes: kind.WrittenBytes,
			subject: &entries[first],
		})
	}
	return findings, rest
}

// offerRules says of each finding outside Fleet's kinds whether a rule would help.
func offerRules(findings []Finding, advice *rules.Advice) {
	for i := range findings {
		f := &findings[i]
		if f.subject == nil || fleet.IsOwn(f.subject.Kind) || 2*f.subject.Saved() > f.subject.WrittenBytes {
			continue // It takes no rule, or has one already.
		}
		f.Stoppable = advice.Helps(&f.subject.Object, f.Diagnosis)
		if !f.Stoppable && f.Known() {
			f.NoRule = advice.WhyNone(&f.subject.Object, f.Diagnosis)
		}
	}
}

// Propose returns the config that would stop what a ranking shows.
func (r *Ranking) Propose() *rules.Proposal {
	p := &rules.Proposal{
		Headline: strings.Join(append([]string{r.Headline()}, r.Gaps...), " PARTIAL: "),
		Rules:    r.advice.Rules,
	}
	for _, f := range r.Findings {
		if f.Cause.ID == cause.BusyRepo.ID && f.subject == nil {
			p.CommitBytes += f.WrittenBytes
		} else if f.NoRule != "" {
			p.Declined = append(p.Declined,
				fmt.Sprintf("No rule helps %s (%s): %s.", f.Heading(), f.Cause.Name, f.NoRule))
		}
	}
	return p
}
