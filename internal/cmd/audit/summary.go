package audit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/aggregate"
	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/internal/cmd/coverage"
	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// Groupings are the ways to sum records up. Each gives a record's group, or nothing if it has none.
var Groupings = map[string]func(*audit.Record) string{
	"object": func(r *audit.Record) string {
		return strings.Replace(strings.ToLower(r.Kind)+"/"+r.Namespace+"/"+r.Name, "//", "/", 1)
	},
	"action": func(r *audit.Record) string { return r.Action.String() },
	"writer": func(r *audit.Record) string { return r.Writer },
	"rule":   func(r *audit.Record) string { return string(r.Rule) },
	"gitrepo": func(r *audit.Record) string {
		return cmp.Or(fleet.Object{Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}.AsGitRepo(), r.GitRepo)
	},
}

// Summary is a listing's records in groups, the most bytes first.
type Summary struct {
	coverage.Coverage
	GroupBy string  `json:"groupBy"`
	Groups  []Group `json:"groups"`
}

// Outcome says what became of a group's bytes. No group has two, since a sum of what etcd stored with what it did not
// means nothing.
type Outcome string

// The outcomes. A record that is no write has none.
const (
	// Avoided has the value that was released for JSON and CSV.
	Avoided Outcome = "kept-out"
	// Avoidable was stored, and would have been avoided in enforce mode or with noop.commits: absorb.
	Avoidable Outcome = "avoidable"
	Stored    Outcome = "stored"
	DryRun    Outcome = "dry-run"
)

func outcomeOf(r *audit.Record) Outcome {
	switch {
	case !r.IsWrite():
		return ""
	case r.DryRun:
		return DryRun
	case r.Action.Action == admission.Warn:
		return Stored
	case r.Action.Enforced:
		return Avoided
	}
	return Avoidable
}

// Group is the sum of the records that have the same key and outcome.
type Group struct {
	// Key is empty for the records that have none, such as those with no GitRepo. Kind then tells them apart.
	Key     string    `json:"key"`
	Kind    string    `json:"kind,omitempty"`
	Outcome Outcome   `json:"outcome,omitempty"`
	Actions []string  `json:"actions"`
	First   time.Time `json:"first"`
	Last    time.Time `json:"last"`
	Count   int64     `json:"count"`
	// Bytes are those that had the outcome, so an identical write or a retry adds nothing that was avoided.
	Bytes int64 `json:"bytes"`
}

// Summarize takes a key of Groupings.
func (t *Listing) Summarize(by string) *Summary {
	type identity struct {
		key, kind string
		outcome   Outcome
	}
	sums := aggregate.NewSums(func(g Group) identity { return identity{g.Key, g.Kind, g.Outcome} }, (*Group).add)
	for i := range t.Records {
		sums.Add(groupOf(&t.Records[i], by))
	}
	groups := sums.Ranked(
		func(a, b Group) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), strings.Compare(a.Key, b.Key)) })
	return &Summary{Coverage: t.Coverage, GroupBy: by, Groups: groups}
}

func groupOf(r *audit.Record, by string) Group {
	g := Group{
		Key: Groupings[by](r), Outcome: outcomeOf(r), Actions: []string{r.Action.String()},
		First: r.Start(), Last: r.Time, Count: r.Count, Bytes: r.Bytes,
	}
	if g.Outcome == Avoided || g.Outcome == Avoidable {
		g.Bytes = r.Saving()
	}
	if g.Key == "" {
		g.Kind = r.Kind
	}
	return g
}

func (g *Group) add(later Group) {
	if later.First.Before(g.First) {
		g.First = later.First
	}
	g.Last = later.Last
	g.Count += later.Count
	g.Bytes += later.Bytes
	g.Actions = append(g.Actions, later.Actions...)
	slices.Sort(g.Actions)
	g.Actions = slices.Compact(g.Actions)
}

// Print prints the groups as a table.
func (s *Summary) Print(page *printers.Page, _ bool) {
	printTable(page, &s.Coverage, printers.Table(s.Groups, s.columns))
	s.PrintNotes(page)
}

// CSV returns a header and the groups.
func (s *Summary) CSV() [][]string { return printers.CSVTable(s.Groups, s.columns) }

func (s *Summary) columns(g Group) []printers.Column {
	key := printers.TextColumn(strings.ToUpper(s.GroupBy), g.Key).InCSV(s.GroupBy)
	if g.Kind != "" {
		key = key.ShownAs(fmt.Sprintf("(%s with no %s)", g.Kind, s.GroupBy))
	}
	outcome := printers.TextColumn("OUTCOME", string(g.Outcome)).InCSV("outcome")
	if g.Outcome == Avoided {
		outcome = outcome.ShownAs("avoided")
	}
	return []printers.Column{
		key,
		printers.TextColumn("ACTIONS", strings.Join(g.Actions, ",")).InCSV("actions"),
		printers.TextColumn("FIRST", printers.Time(g.First)).InCSV("first"),
		printers.TextColumn("LAST", printers.Time(g.Last)).InCSV("last"),
		printers.NumberColumn("COUNT", g.Count).InCSV("count"),
		printers.BytesColumn("BYTES", g.Bytes).InCSV("bytes"),
		outcome,
	}
}
