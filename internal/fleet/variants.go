package fleet

import (
	"slices"
	"time"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// sourceVariants are those of GitRepo and HelmOp.
var sourceVariants = []Variant{otherConditions, costlyPoll}

// sortedLists is a BundleDeployment whose agent sorts a list before cutting it off, so another ten entries are a
// real difference.
var sortedLists = Variant{
	Applies: func(stored, incoming *dedupe.Document) bool { return SortsLists(stored) || SortsLists(incoming) },
	Amend: func(rules []dedupe.Rule) []dedupe.Rule {
		for i := range rules {
			rules[i].SampleSize = 0
		}
		return rules
	},
}

// overwrites is a BundleDeployment whose agent acts on the stored drift list, so any difference in that list is a
// change.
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

// People and `fleet monitor` read the time of the last poll to see that polling works, so it is held only where storing
// each poll costs etcd enough to matter.
const (
	// pollBytesPerSecond is what a GitRepo's polls may store. One smaller than cheapGitRepo keeps to that at Fleet's
	// default of a poll in 15 seconds, and is stored however often it polls.
	pollBytesPerSecond = 4 << 10
	cheapGitRepo       = 15 * pollBytesPerSecond
	// longestPollLag is the most by which the stored time may lag.
	longestPollLag = 2 * time.Minute
)

// costlyPoll is a large GitRepo whose stored time of the last poll is recent enough for its size, and steers nothing.
// No wake is needed, since the next poll sends the time again.
var costlyPoll = Variant{
	Applies: func(stored, incoming *dedupe.Document) bool {
		last, ok := lastPoll(stored)
		next, nextOK := lastPoll(incoming)
		allowedLag := min(time.Duration(incoming.Len())*time.Second/pollBytesPerSecond, longestPollLag)
		isCostly := incoming.Len() > cheapGitRepo && next.Sub(last).Abs() < allowedLag
		return ok && nextOK && isCostly && pollsByTimer(incoming)
	},
	Amend: func(rules []dedupe.Rule) []dedupe.Rule {
		return append(rules, dedupe.Rule{Path: "status.lastPollingTriggered", Class: dedupe.Noise})
	},
}

func lastPoll(repo *dedupe.Document) (time.Time, bool) {
	at, err := time.Parse(time.RFC3339, rawjson.String(repo.Status("lastPollingTriggered")))
	return at, err == nil
}

// asChange drops the rules at and below a path.
func asChange(path string) func([]dedupe.Rule) []dedupe.Rule {
	return func(rules []dedupe.Rule) []dedupe.Rule {
		return slices.DeleteFunc(rules, func(rule dedupe.Rule) bool { return within(rule.Path, path) })
	}
}
