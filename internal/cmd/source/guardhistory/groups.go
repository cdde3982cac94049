package guardhistory

import (
	"slices"
	"time"

	"github.com/bundleguard/bundleguard/internal/churn"
	"github.com/bundleguard/bundleguard/internal/history"
)

// Groups sums the period by GitRepo, kind or namespace, and ranks the sums.
func (p *Period) Groups(by churn.Grouping, order churn.Order) []churn.Group {
	groups := make([]churn.Group, len(p.Rows))
	for i, row := range p.Rows {
		groups[i] = churn.Group{
			Name: groupName(by, row.Subject), Writes: row.Writes, WrittenBytes: row.WrittenBytes,
			Savings: row.Savings(),
		}
	}
	groups = churn.MergeGroups(churn.Query{Order: churn.ByWritten}, groups)
	groups = slices.DeleteFunc(groups, func(g churn.Group) bool { return g.Writes == 0 })
	for i, g := range groups {
		groups[i].WrittenRate = p.Rate(g.WrittenBytes)
		if g.Name != churn.Others {
			groups[i].MayLackBytes = p.mayLack(by, g.Name)
		}
	}
	return churn.MergeGroups(churn.Query{Order: order}, groups)
}

// Rate averages some bytes over the period, for each second.
func (p *Period) Rate(bytes int64) float64 {
	return float64(bytes) / max(p.Length(), time.Second).Seconds()
}

func groupName(by churn.Grouping, s history.Subject) string {
	switch {
	case by == churn.ByKind:
		return s.Kind
	case by == churn.ByNamespace && s.GitRepo != churn.Others:
		return s.Namespace
	}
	return s.GitRepo
}

// mayLack returns the most written bytes that a group can lack, because the history has folded some of its rows.
func (p *Period) mayLack(by churn.Grouping, name string) int64 {
	switch {
	case by != churn.ByKind:
		return p.MayLack(func(s history.Subject) bool { return groupName(by, s) == name })
	case p.question.Namespace != "":
		return p.FoldedBytes // A folded row has its kind or its namespace, and never both.
	}
	return p.KindlessBytes
}

// totalsMayLack is mayLack for the totals, which are whole unless the question narrows them.
func (p *Period) totalsMayLack() int64 {
	q := p.question
	switch {
	case q.Kind != "":
		return p.mayLack(churn.ByKind, q.Kind)
	case q.Namespace != "":
		return p.mayLack(churn.ByNamespace, q.Namespace)
	}
	return 0
}
