package top

import (
	"fmt"
	"strings"

	"github.com/bundleguard/bundleguard/internal/cause"
	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/cmd/coverage"
	"github.com/bundleguard/bundleguard/internal/cmd/source/guardhistory"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/printers"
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
	return fmt.Sprintf("%s%s/%s%s, where %s keeps changing %s.", lead, e.Namespace, e.Name, cluster,
		describeWriter(e.Writer), e.Path)
}

// Summary gives the totals in a few sentences.
func (r *Ranking) Summary() string {
	text := printers.Count(r.Writes, "write")
	if !r.OfHistory() {
		text += " to " + printers.Count(r.Matched, "object")
	}
	text += " came to " + printers.Bytes(r.WrittenBytes)
	switch {
	case !r.Timed:
	case r.Estimate, r.OfHistory():
		text += ", on average " + printers.PerMinute(r.WrittenRate)
	default:
		text += ", lately " + printers.PerMinute(r.WrittenRate)
	}
	text += "."
	if r.Costless > 0 {
		text += fmt.Sprintf(" Of those writes, %d cost nothing: %s.", r.Costless, costless)
	}
	switch {
	case r.ShowsHistory() && r.History.AvoidedBytes > r.AvoidedBytes:
		return fmt.Sprintf("%s The guard avoided %s of that, and %s in the last week.", text,
			printers.Bytes(r.AvoidedBytes), printers.Bytes(r.History.AvoidedBytes))
	case r.ShowsHistory() && r.AvoidedBytes > 0:
		// The history gives each mode's share, which one share of all the writes would understate.
		return text + " The guard avoided " + printers.Bytes(r.AvoidedBytes) + "."
	case r.ShowsHistory():
		return text
	case r.Source == coverage.Sample && r.RelabelBytes > 0 && r.RelabelBytes == r.AvoidableBytes:
	case r.Source == coverage.Sample && r.ShowsAvoidable():
		byCommits := r.Totals
		byCommits.AvoidableBytes = r.RelabelBytes
		avoidable := r.Share(r.AvoidableBytes - r.RelabelBytes)
		return text + " The guard would have avoided about " + avoidable +
			": an estimate, since the writers would have reacted." + guardhistory.Avoidable(byCommits, false)
	case r.Source == coverage.Trace && r.ShowsAvoided():
		text += fmt.Sprintf(" This config would have avoided %s, %s.", r.Share(r.AvoidedBytes),
			countActions(r.Totals))
	case r.ShowsAvoided():
		text += " The guard avoided " + r.Share(r.AvoidedBytes) + "."
	}
	return text + guardhistory.Avoidable(r.Totals, r.guard.AbsorbsCommits(r.namespace))
}

const costless = "they were identical, retries, or too large for etcd"

func countActions(t churn.Totals) string {
	text := "absorbing " + printers.Count(t.Absorbed, "write")
	if t.Deferred > 0 {
		text += fmt.Sprint(", deferring ", t.Deferred)
	}
	return fmt.Sprint(text, " and rejecting ", t.Rejected)
}

// Share reads "1.20 MiB (40%)", of all that was written.
func (r *Ranking) Share(bytes int64) string {
	return guardhistory.Share(bytes, r.WrittenBytes)
}

// ShowsAvoided reports whether it means anything to say what was avoided, be that nothing.
func (r *Ranking) ShowsAvoided() bool {
	enforcing := !r.Estimate || r.Source == coverage.Trace && r.guardable
	return r.AvoidedBytes > 0 || enforcing && r.AvoidableBytes == r.RelabelBytes
}

// ShowsAvoidable is the same for what enforce mode would have avoided.
func (r *Ranking) ShowsAvoidable() bool {
	return r.AvoidableBytes > 0 || r.Source == coverage.Sample && r.guardable
}

// Load says what a finding comes to, and who writes which field.
func (r *Ranking) Load(f Finding) string {
	text := r.Share(f.WrittenBytes) + " was written."
	switch {
	case f.Writer == "" || f.Echo != nil || strings.Contains(f.Cause.Evidence, f.Writer):
		return text
	case f.MainPath == "":
		return fmt.Sprintf("%s The writer is %s.", text, describeWriter(f.Writer))
	default:
		return fmt.Sprintf("%s The main field is %s, and its writer %s.", text, f.MainPath, describeWriter(f.Writer))
	}
}
