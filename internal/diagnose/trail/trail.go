// Package trail gathers audit records from running guards or from saved files, and prints them.
package trail

import (
	"context"
	"slices"

	"github.com/bundleguard/bundleguard/internal/diagnose/coverage"
	"github.com/bundleguard/bundleguard/internal/record/audit"
	"github.com/bundleguard/bundleguard/internal/server/admin"
	"github.com/bundleguard/bundleguard/internal/text/render"
)

// Trail is the records that matched, oldest first, and what was searched for them.
type Trail struct {
	coverage.Coverage
	Records []audit.Record `json:"records"`
}

func (t *Trail) sort() {
	slices.SortStableFunc(t.Records, func(a, b audit.Record) int { return a.Time.Compare(b.Time) })
}

// Tail keeps the last n records, or all if n is negative.
func (t *Trail) Tail(n int) {
	if hidden := len(t.Records) - n; n >= 0 && hidden > 0 {
		t.Records = t.Records[hidden:]
		t.Notef("--tail hides %s.", render.Count(hidden, "earlier record"))
	}
}

// FromGuards merges the records of all replicas, with the sums of absorbed writes that are still growing.
func FromGuards(ctx context.Context, replicas []*admin.Replica, filter audit.Filter) (*Trail, error) {
	t, _, err := ask(ctx, replicas, admin.AuditQuery{Filter: filter, Pending: true})
	return t, err
}

// ask also returns where each replica that answered left off.
func ask(ctx context.Context, replicas []*admin.Replica, query admin.AuditQuery) (*Trail, map[string]admin.Cursor, error) {
	answers, err := admin.AskAll(replicas, func(r *admin.Replica) (admin.AuditPage, error) { return r.Audit(ctx, query) })
	if err != nil {
		return nil, nil, err
	}
	t := &Trail{Coverage: coverage.New(coverage.Guard), Records: []audit.Record{}}
	cursors := map[string]admin.Cursor{}
	var inMemory []string
	for _, answer := range answers {
		name, page := answer.Replica, answer.Value
		if answer.Err != nil {
			t.Silent(name, answer.Err)
			continue
		}
		t.Answered(name, page.Since, page.Until)
		t.Records, cursors[name] = append(t.Records, page.Records...), page.Cursor
		t.noteLosses(name, page.AuditEnd, query.Filter)
		if !page.FromFile && query.Filter.Since.Before(page.Since) {
			inMemory = append(inMemory, name)
		}
	}
	t.NoteLateReplicas()
	if len(inMemory) > 0 {
		t.Notef("With no audit file, a guard remembers nothing from before it started. Earlier records are in its log: " +
			"kubectl logs -n NAMESPACE POD [--previous] | bundleguard audit -")
	}
	t.sort()
	return t, cursors, nil
}

func (t *Trail) noteLosses(replica string, end admin.AuditEnd, filter audit.Filter) {
	switch {
	case !end.Gone || !filter.Since.Before(end.Since):
	case end.FromFile:
		t.Gapf("%s has rotated its audit file, so records from before %s are gone.", replica, render.Time(end.Since))
	default:
		t.Gapf("%s holds only its latest records, so those from before %s are gone from its memory.", replica, render.Time(end.Since))
	}
	if end.Damaged > 0 {
		t.Gapf("%s could not read %s of its audit file.", replica, render.Count(end.Damaged, "line"))
	}
	if end.FileProblem != "" {
		t.Gapf("%s could not read its audit file: %s", replica, end.FileProblem)
	}
}
