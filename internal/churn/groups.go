package churn

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/bundleguard/bundleguard/internal/aggregate"
	"github.com/bundleguard/bundleguard/internal/cause"
	"github.com/bundleguard/bundleguard/internal/fleet"
)

const (
	// Others names the writes whose writer lost its place in an object's entry, and the smallest groups once there
	// are over maxGroups.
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

// GroupsBy returns the groups of an answer whose query asked for that grouping.
func (s *Stats) GroupsBy(by Grouping) []Group {
	if always, found := map[Grouping][]Group{ByWriter: s.Writers, ByGitRepo: s.GitRepos, ByKind: s.Kinds}[by]; found {
		return always
	}
	return s.Groups
}

// groupOf names the entry's group, for the groupings that are only worked out when asked for.
func (by Grouping) groupOf(e *entry) (name string, asked bool) {
	named := func(kind, name string) string {
		if name == "" {
			return ""
		}
		return kind + " " + name
	}
	switch by {
	case ByNamespace:
		return e.namespace, true
	case ByOwner:
		kind, owner, _ := strings.Cut(e.owner, "/")
		if owner != "" {
			owner = path.Join(e.namespace, owner)
		}
		return cmp.Or(named(kind, owner), named(fleet.Bundle, e.bundle), named(fleet.GitRepo, e.gitRepo),
			named(fleet.HelmOp, e.helmOp)), true
	case ByBundle:
		if cause.SumsUpDeployments(e.kind) {
			return e.namespace + "/" + e.name, true
		}
		return e.bundle, true
	default:
		return "", false
	}
}

// groups sums by name, and ranks as one query says.
type groups struct {
	*aggregate.Sums[string, Group]
	query Query
	// folded is set once a group has lost its name.
	folded *bool
}

func newGroups(q Query) groups {
	name := func(g Group) string { return g.Name }
	folded := new(bool)
	rename := func(g Group) Group {
		*folded = true
		return asOthers(g)
	}
	return groups{aggregate.NewSums(name, addGroup).Bounded(maxGroups, q.Order.compareGroups, rename), q, folded}
}

func asOthers(g Group) Group {
	g.Name, g.MayLackBytes = Others, 0
	return g
}

func addGroup(sum *Group, share Group) {
	sum.Objects += share.Objects
	sum.Writes += share.Writes
	sum.WrittenBytes += share.WrittenBytes
	sum.Savings = sum.plus(share.Savings)
	sum.WrittenRate += share.WrittenRate
	sum.Size += share.Size
	sum.MayLackBytes += share.MayLackBytes
	sum.Resource = cmp.Or(sum.Resource, share.Resource)
	sum.Created += share.Created
	sum.CreatedBytes += share.CreatedBytes
}

func shareOf(name string, e *entry, totals Totals, rates Rates) Group {
	return Group{
		Name: name, Objects: 1, Writes: totals.Writes, WrittenBytes: totals.WrittenBytes, Savings: totals.Savings(),
		WrittenRate: rates.WrittenRate, Size: int64(e.size),
	}
}

func (g groups) addToKind(e *entry, totals Totals, rates Rates) {
	share := shareOf(e.kind, e, totals, rates)
	share.Resource = e.resource
	if slices.ContainsFunc(e.writers, func(t writerCount) bool { return t.creates > 0 }) {
		share.Created, share.CreatedBytes = 1, int64(e.size)
	}
	g.Add(share)
}

// addShares divides an object among its writers. Each gets of its rate the share that it has of its bytes.
func (g groups) addShares(e *entry, totals Totals, rates Rates) {
	add := func(name string, writes, written int64, saved Savings) {
		g.Add(Group{
			Name: name, Objects: 1, Writes: writes, WrittenBytes: written, Savings: saved, Size: int64(e.size),
			WrittenRate: rates.WrittenRate * float64(written) / float64(max(1, totals.WrittenBytes)),
		})
	}
	writes, written, saved := totals.Writes, totals.WrittenBytes, totals.Savings()
	for _, count := range e.writers {
		add(count.writer, int64(count.writes), count.written, count.savings)
		writes, written = writes-int64(count.writes), written-count.written
		saved = saved.minus(count.savings)
	}
	if writes > 0 {
		add(Others, writes, written, saved)
	}
}

func (g groups) ranked() []Group {
	ranked := aggregate.Highest(g.Values(), cmp.Or(g.query.Limit, MaxLimit), g.query.Order.compareGroups)
	for i := range ranked {
		ranked[i].AvoidedBytes = ranked[i].SavedBytes - ranked[i].AvoidableBytes
		if *g.folded && ranked[i].Name != Others {
			ranked[i].MayLackBytes += g.Get(Others).WrittenBytes
		}
	}
	return ranked
}

func (o Order) compareGroups(a, b Group) int {
	score := func(g *Group) float64 {
		totals := Totals{
			Writes: g.Writes, WrittenBytes: g.WrittenBytes, StoredBytes: g.StoredBytes(), AvoidedBytes: g.SavedBytes,
		}
		return o.score(totals, Rates{WrittenRate: g.WrittenRate}, g.Size)
	}
	return cmp.Or(cmp.Compare(score(&b), score(&a)), cmp.Compare(b.WrittenBytes, a.WrittenBytes),
		strings.Compare(a.Name, b.Name))
}
