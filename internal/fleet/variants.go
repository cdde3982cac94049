package fleet

import (
	"slices"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/text/rawjson"
)

// sortedLists is a BundleDeployment whose agent sorts a list before cutting it off, so another ten entries are real news.
var sortedLists = Variant{
	Applies: func(stored, incoming *dedupe.Document) bool { return sortsLists(stored) || sortsLists(incoming) },
	Amend: func(rules []dedupe.Rule) []dedupe.Rule {
		for i := range rules {
			rules[i].SampleSize = 0
		}
		return rules
	},
}

func sortsLists(deployment *dedupe.Document) bool {
	for key := range rawjson.All(deployment.Field("status")) {
		if string(key) == "incompleteState" || string(key) == "resourceCounts" {
			return true
		}
	}
	return false
}

// overwrites is a BundleDeployment whose agent uninstalls the release when the stored drift list shows certain objects as
// missing. Any difference in that list is then a change.
var overwrites = Variant{
	Applies: func(stored, _ *dedupe.Document) bool {
		return !rawjson.IsEmpty(rawjson.Get(stored.Field("spec"), "options", "overwrites"))
	},
	Amend: func(rules []dedupe.Rule) []dedupe.Rule {
		return slices.DeleteFunc(rules, func(rule dedupe.Rule) bool { return within(rule.Path, "status.modifiedStatus") })
	},
}
