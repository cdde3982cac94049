package churn

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/bundleguard/bundleguard/internal/cause"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

const (
	// Others names the writes whose writer lost its place in an object's record, and the groups beyond maxGroups.
	Others = "(others)"
	// maxGroups bounds the memory of one query, to about 2 MB.
	maxGroups = 4 * MaxLimit
)

// Grouping is what a ranking's rows are.
type Grouping string

// The groupings.
const (
	ByObject    Grouping = "object"
	ByWriter    Grouping = "writer"
	ByGitRepo   Grouping = "gitrepo"
	ByKind      Grouping = "kind"
	ByNamespace Grouping = "namespace"
	ByOwner     Grouping = "owner"
	ByBundle    Grouping = "bundle"
)

// Groupings lists every grouping, the default first.
var Groupings = []Grouping{ByObject, ByWriter, ByGitRepo, ByKind, ByNamespace, ByOwner, ByBundle}

// GroupsBy returns the groups of a snapshot whose query asked for that grouping.
func (s *Snapshot) GroupsBy(by Grouping) []Group {
	if always, found := map[Grouping][]Group{ByWriter: s.Writers, ByGitRepo: s.GitRepos, ByKind: s.Kinds}[by]; found {
		return always
	}
	return s.Groups
}

// groupOf names the record's group, for the groupings that are only worked out when asked for.
func (by Grouping) groupOf(r *record) (name string, asked bool) {
	named := func(kind, name string) string {
		if name == "" {
			return ""
		}
		return kind + " " + name
	}
	switch by {
	case ByNamespace:
		return r.namespace, true
	case ByOwner:
		kind, owner, _ := strings.Cut(r.owner, "/")
		if owner != "" {
			owner = path.Join(r.namespace, owner)
		}
		return cmp.Or(named(kind, owner), named(fleet.Bundle, r.bundle), named(fleet.GitRepo, r.gitRepo),
			named(fleet.HelmOp, r.helmOp)), true
	case ByBundle:
		if cause.SumsUpDeployments(r.kind) {
			return r.namespace + "/" + r.name, true
		}
		return r.bundle, true
	default:
		return "", false
	}
}

type groups map[string]*Group

func (g groups) add(share Group) {
	if g[share.Name] == nil && len(g) >= maxGroups {
		share.Name = Others
	}
	sum := g[share.Name]
	if sum == nil {
		sum = &Group{Name: share.Name}
		g[share.Name] = sum
	}
	sum.Objects += share.Objects
	sum.Writes += share.Writes
	sum.WrittenBytes += share.WrittenBytes
	sum.Savings = sum.plus(share.Savings)
	sum.WrittenRate += share.WrittenRate
	sum.Size += share.Size
	sum.Resource, sum.Created, sum.CreatedBytes = cmp.Or(sum.Resource, share.Resource), sum.Created+share.Created,
		sum.CreatedBytes+share.CreatedBytes
}

func shareOf(name string, r *record, totals Totals, rates Rates) Group {
	return Group{
		Name: name, Objects: 1, Writes: totals.Writes, WrittenBytes: totals.WrittenBytes, Savings: totals.Savings(),
		WrittenRate: rates.WrittenRate, Size: int64(r.size),
	}
}

func (g groups) addToKind(r *record, totals Totals, rates Rates) {
	share := shareOf(r.kind, r, totals, rates)
	share.Resource = r.resource
	if slices.ContainsFunc(r.writers, func(t writerTally) bool { return t.creates > 0 }) {
		share.Created, share.CreatedBytes = 1, int64(r.size)
	}
	g.add(share)
}

// addShares divides an object among its writers. Each gets of its rate the share that it has of its bytes.
func (g groups) addShares(r *record, totals Totals, rates Rates) {
	add := func(name string, writes, written int64, saved Savings) {
		g.add(Group{
			Name: name, Objects: 1, Writes: writes, WrittenBytes: written, Savings: saved, Size: int64(r.size),
			WrittenRate: rates.WrittenRate * float64(written) / float64(max(1, totals.WrittenBytes)),
		})
	}
	writes, written, saved := totals.Writes, totals.WrittenBytes, totals.Savings()
	for _, tally := range r.writers {
		add(tally.writer, int64(tally.writes), tally.written, tally.savings)
		writes, written = writes-int64(tally.writes), written-tally.written
		saved = saved.minus(tally.savings)
	}
	if writes > 0 {
		add(Others, writes, written, saved)
	}
}

// ranked orders the groups as the query says.
func (g groups) ranked(q Query) []Group {
	score := func(group *Group) float64 {
		totals := Totals{
			Writes: group.Writes, WrittenBytes: group.WrittenBytes,
			StoredBytes: group.StoredBytes(), AvoidedBytes: group.SavedBytes,
		}
		return q.Order.score(totals, Rates{WrittenRate: group.WrittenRate}, group.Size)
	}
	sorted := slices.SortedFunc(maps.Values(g), func(a, b *Group) int {
		return cmp.Or(cmp.Compare(score(b), score(a)), cmp.Compare(b.WrittenBytes, a.WrittenBytes),
			strings.Compare(a.Name, b.Name))
	})
	ranked := make([]Group, min(len(sorted), cmp.Or(q.Limit, MaxLimit)))
	for i := range ranked {
		ranked[i] = *sorted[i]
	}
	return ranked
}
