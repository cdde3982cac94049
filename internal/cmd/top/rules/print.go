package rules

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// Proposal is what -o rules prints.
type Proposal struct {
	// Headline says what it rests on.
	Headline string
	Rules    []Rule
	// Installed are the entries in force, or nil if Unknown.
	Installed []config.Declaration
	Unknown   bool
	// CommitBytes is what noop.commits: absorb would have saved, if it is worth offering.
	CommitBytes int64
	// Declined has a sentence for each finding that no rule helps.
	Declined []string
}

// Print prints YAML that is both a config file and chart values. All that comes from a cluster stays inside a comment,
// or has passed the config's own checks.
func (p *Proposal) Print(page *printers.Page) {
	page.Comment("", p.Headline)
	page.Comment("", "These are chart values. Put them into your values.yaml, so that later upgrades keep them, "+
		"and run helm upgrade with it. A new entry only observes; "+
		"once `bundleguard top` shows what it would save, set its mode to enforce.")
	for _, sentence := range p.Declined {
		page.Comment("", sentence)
	}
	if p.CommitBytes > 0 {
		page.Linef("noop:")
		page.Comment("  ", "Saving: "+printers.Bytes(p.CommitBytes)+" of Bundles and BundleDeployments changed only "+
			"in their commit label.")
		page.Comment("  ", "Risk: the label fleet.cattle.io/commit then names the commit that last changed a Bundle, "+
			"and not the newest. "+
			"This follows the top-level mode, so it acts at once where that is enforce.")
		page.Linef("  commits: absorb")
	}
	entries := p.merged()
	switch {
	case len(entries) > 0 && p.Unknown:
		page.Comment("", "Helm replaces the whole list. If you have entries already, "+
			"run this again with --config values.yaml, which keeps them.")
		fallthrough
	case len(entries) > 0:
		page.Linef("kinds:")
	case p.CommitBytes == 0:
		page.Comment("", "No rule would help with what was seen.")
		page.Linef("{}")
	}
	for _, entry := range entries {
		entry.print(page)
	}
}

// merged puts the new rules after the installed entries. A rule for a kind that has an entry is added to it if that
// entry only observes or warns. Otherwise it is only mentioned, since it would act with no time to observe it.
func (p *Proposal) merged() []Rule {
	var entries []Rule
	for _, installed := range p.Installed {
		entries = append(entries, Rule{Declaration: installed})
	}
	for _, rule := range p.Rules {
		i := slices.IndexFunc(entries, func(e Rule) bool { return e.Name() == rule.Name() })
		if i < 0 {
			entries = append(entries, rule)
			continue
		}
		wider, added := entries[i].widened(rule)
		switch {
		case len(added) == 0:
		case wider.Mode == config.Observe || wider.Mode == config.Warn:
			entries[i] = Rule{wider, rule.Savings, rule.Risks}
		default:
			entries[i].Savings = []string{
				"This entry is left as it is, since it may be enforced. To save more, add " +
					printers.List(added) + ".",
			}
			entries[i].Risks = rule.Risks
		}
	}
	return entries
}

// widened returns the entry with what it lacks of a new rule, and those parts in words.
func (r *Rule) widened(by Rule) (wider config.Declaration, added []string) {
	wider = r.Declaration
	extend := func(key string, list *[]string, paths []string) {
		for _, path := range paths {
			if !slices.Contains(*list, path) {
				*list, added = append(slices.Clip(*list), path), append(added, path+" to "+key)
			}
		}
	}
	extend("noise", &wider.Noise, by.Noise)
	extend("unordered", &wider.Unordered, by.Unordered)
	if wider.Updates == (config.ByteBudget{}) && by.Updates.Bytes != "" {
		wider.Updates, added = by.Updates, append(added, "updates: "+inline(by.Updates))
	}
	// The new parts are safe only with the refresh that they were worked out for, or a shorter one.
	refresh := cmp.Or(by.Refresh, printers.Duration(maxRefresh))
	if len(added) > 0 && isLonger(wider.Refresh, refresh) {
		wider.Refresh, added = refresh, append(added, "refresh: "+refresh)
	}
	if wider.Creates == (config.CreateBudget{}) && by.Creates.Bytes != "" {
		wider.Creates, added = by.Creates, append(added, "creates: "+inline(by.Creates))
		if wider.Above == "" && by.Above != "" {
			wider.Above, added = by.Above, append(added, "above: "+by.Above)
		}
	}
	return wider, added
}

// isLonger compares an installed entry's refresh, in which zero means any age, with a new one. Both have been checked.
func isLonger(installed, offered string) bool {
	old, _ := printers.ParseDuration(cmp.Or(installed, config.DefaultRefresh.String()))
	wanted, _ := printers.ParseDuration(offered)
	return old == 0 || old > wanted
}

// inline spells a budget on one line, as {bytes: 8Mi, bytesPerSecond: 16Ki}.
func inline[Budget config.ByteBudget | config.CreateBudget](budget Budget) string {
	var node yaml.Node
	_ = node.Encode(budget) // Strings always encode.
	node.Style = yaml.FlowStyle
	text, _ := yaml.Marshal(&node)
	return strings.TrimSpace(string(text))
}

func (r *Rule) print(page *printers.Page) {
	if len(r.Savings) == 0 {
		page.Comment("  ", "Installed already.")
	}
	for _, saving := range r.Savings {
		page.Comment("  ", "Saving: "+saving)
	}
	for _, risk := range r.Risks {
		page.Comment("  ", "Risk: "+risk)
	}
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	_ = encoder.Encode([]config.Declaration{r.Declaration}) // Strings always encode.
	for line := range strings.Lines(text.String()) {
		page.Linef("  %s", strings.TrimSuffix(line, "\n"))
	}
}
