package report

import "regexp"

// setting explains some keys of the guard's config to a reader who has never seen it.
type setting struct {
	Name    string
	mention *regexp.Regexp
	Meaning string
}

func explain(name, mention, meaning string) setting {
	return setting{Name: name, mention: regexp.MustCompile(mention), Meaning: meaning}
}

var settings = []setting{
	explain("mode", `(?i)\b(enforce|observe|warn) mode\b`,
		"In enforce mode bundleguard acts. In observe and warn mode it lets every write through, "+
			"and only counts what it would have done."),
	explain("noop.commits", `\bnoop\.commits\b`,
		"Set to absorb, it keeps a Git commit from storing again the applications (Bundles) that it did not change."),
	explain("noop.action", `\bnoop\.action\b`,
		"Whether a write that changes nothing is answered with success and dropped (absorb), or refused (reject)."),
	explain("etcd.quota", `\betcd\.quota\b`, "The size at which etcd stops accepting changes."),
	explain("size.limit", `\bsize\.limit\b`, "The size above which bundleguard refuses an object."),
	explain("size.warn", `\bsize\.warn\b`, "The size from which an object's writer is warned."),
	explain("size.etcdLimit", `\bsize\.etcdLimit\b`, "The largest object that etcd itself takes."),
	explain("size.exceptions", `\bsize\.exceptions\b`, "The objects that may be over the size limit for a while."),
	explain("budget", `\bbudget\.[a-z]`,
		"How much one object's progress reports may store, how late they may get, and what becomes of the rest."),
	explain("totalBudget", `\btotalBudget\b`, "How much the progress reports of all objects together may store."),
	explain("noise", `\bnoise\.bundle`, "More fields whose changes are not worth storing."),
	explain("exempt", `\bexempt\.[a-z]`, "The writers and objects that bundleguard leaves alone."),
	explain("kinds", `\b(under|entry of|entries of) kinds\b|\b(updates|creates)\.(bytes|selector)`,
		"Rules for the objects of other software than Fleet. In each, updates and creates limit how much "+
			"changes and new objects may store."),
}

// settingsIn returns the settings that a page mentions. Causes, notes and refusals come from several packages, so the
// finished text is searched.
func settingsIn(page []byte) (found []setting) {
	for _, s := range settings {
		if s.mention.Match(page) {
			found = append(found, s)
		}
	}
	return found
}
