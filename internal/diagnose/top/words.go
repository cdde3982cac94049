package top

import (
	"fmt"

	"github.com/bundleguard/bundleguard/internal/diagnose/coverage"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/fleet/cause"
	"github.com/bundleguard/bundleguard/internal/text/render"
)

func describeWriter(user string) string {
	if fleet.IsAgent(user) {
		return "the agent (" + user + ")"
	}
	return user
}

// EchoSentence says which BundleDeployment a Bundle repeats, and who writes what there.
func EchoSentence(e *cause.Echo) string {
	lead := "It only echoes BundleDeployment "
	if !e.Only {
		lead = "It echoes several BundleDeployments, most of all "
	}
	cluster := ""
	if e.Cluster != "" {
		cluster = " on cluster " + e.Cluster
	}
	return fmt.Sprintf("%s%s/%s%s, where %s keeps changing %s.", lead, e.Namespace, e.Name, cluster, describeWriter(e.Writer), e.Path)
}

// Summary gives the totals in a sentence or two.
func (r *Ranking) Summary() string {
	rate := "lately"
	if r.Estimate {
		rate = "on average"
	}
	text := fmt.Sprintf("%s to %s came to %s, %s %s.", render.Count(r.Writes, "write"), render.Count(r.Matched, "object"),
		render.Bytes(r.WrittenBytes), rate, render.PerMinute(r.WrittenRate))
	share := func(bytes int64) string {
		return fmt.Sprintf("%s (%d%%)", render.Bytes(bytes), 100*bytes/max(1, r.WrittenBytes))
	}
	switch {
	case r.Source == coverage.Sample:
		return text + " The guard would have saved about " + share(r.AvoidableBytes) + "."
	case r.Source == coverage.Trace && (r.AvoidedBytes > 0 || r.AvoidableBytes == 0):
		text += fmt.Sprintf(" This config would have kept %s out of etcd, absorbing %s and rejecting %d.", share(r.AvoidedBytes), render.Count(r.Absorbed, "write"), r.Rejected)
	case r.AvoidedBytes > 0 || r.AvoidableBytes == 0:
		text += " The guard kept " + share(r.AvoidedBytes) + " out of etcd."
	}
	if r.AvoidableBytes > 0 {
		text += " Enforce mode would have saved " + share(r.AvoidableBytes) + " that was stored."
	}
	return text
}

// SavedTitle names the column that sums avoided and avoidable bytes.
func (r *Ranking) SavedTitle() string {
	switch {
	case r.AvoidedBytes > 0 && r.AvoidableBytes > 0:
		return "Avoided+able"
	case r.AvoidableBytes > 0 || r.Source == coverage.Sample:
		return "Avoidable"
	default:
		return "Avoided"
	}
}

// Finding is one cause, and the ranked objects that show it, the first of them in full.
type Finding struct {
	*Entry
	// Others are the further objects with that cause, leaving out the BundleDeployment that the first echoes.
	Others []*Entry
}

// Findings returns each known cause once, in the order of the ranking.
func (r *Ranking) Findings() []Finding {
	var findings []Finding
	places := map[string]int{}
	for i := range r.Objects {
		entry := &r.Objects[i]
		place, seen := places[entry.Cause.ID]
		switch {
		case entry.Cause.ID == cause.Unknown:
		case !seen:
			places[entry.Cause.ID], findings = len(findings), append(findings, Finding{Entry: entry})
		default:
			if echo := findings[place].Echo; echo == nil || echo.Namespace != entry.Namespace || echo.Name != entry.Name {
				findings[place].Others = append(findings[place].Others, entry)
			}
		}
	}
	return findings
}
