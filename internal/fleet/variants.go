package fleet

import (
	"slices"

	"github.com/bundleguard/bundleguard/dedupe"
)

// sortedLists is a BundleDeployment whose agent sorts a list before cutting it off, so another ten entries are real news.
var sortedLists = Variant{
	Applies: func(stored, incoming *dedupe.Document) bool { return SortsLists(stored) || SortsLists(incoming) },
	Amend: func(rules []dedupe.Rule) []dedupe.Rule {
		for i := range rules {
			rules[i].SampleSize = 0
		}
		return rules
	},
}

// overwrites is a BundleDeployment whose agent acts on the stored drift list, so any difference in that list is a change.
var overwrites = Variant{
	Applies: func(stored, _ *dedupe.Document) bool { return mayUninstall(stored) },
	Amend:   asChange("status.modifiedStatus"),
}

// otherConditions is a write that changes another condition than Ready. Those come from polling and jobs, which no wake
// reaches, so even their messages must pass.
var otherConditions = Variant{
	Applies: func(stored, incoming *dedupe.Document) bool {
		other := func(conditionType string) bool { return conditionType != ready }
		said := []string{"type", "status", "reason", "message"}
		return hashConditions(stored, other, said...) != hashConditions(incoming, other, said...)
	},
	Amend: asChange("status.conditions"),
}

// asChange drops the rules at and below a path.
func asChange(path string) func([]dedupe.Rule) []dedupe.Rule {
	return func(rules []dedupe.Rule) []dedupe.Rule {
		return slices.DeleteFunc(rules, func(rule dedupe.Rule) bool { return within(rule.Path, path) })
	}
}
