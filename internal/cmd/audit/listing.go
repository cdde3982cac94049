// Package audit gathers audit records from running guards or from saved files, and prints them.
package audit

import (
	"context"
	"slices"

	"github.com/bundleguard/bundleguard/internal/adminapi"
	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/internal/cmd/coverage"
	"github.com/bundleguard/bundleguard/internal/printers"
)

// Listing is the records that matched, oldest first, and what was searched for them.
type Listing struct {
	coverage.Coverage
	Records []audit.Record `json:"records"`
}

// Tail keeps the last n records, or all if n is negative.
func (t *Listing) Tail(n int) {
	if hidden := len(t.Records) - n; n >= 0 && hidden > 0 {
		t.Records = t.Records[hidden:]
		t.Notef("--tail hides %s.", printers.Count(hidden, "earlier record"))
	}
}

// FromGuards merges the records of all replicas, with the sums that are still growing.
func FromGuards(ctx context.Context, replicas []*adminapi.Replica, filter audit.Filter) (*Listing, error) {
	t, _, err := ask(ctx, replicas, adminapi.AuditQuery{Filter: filter, Pending: true})
	if err == nil {
		t.foldCommits()
	}
	return t, err
}

// ask also returns where each replica that answered left off.
func ask(
	ctx context.Context,
	replicas []*adminapi.Replica,
	query adminapi.AuditQuery,
) (*Listing, map[string]adminapi.Cursor, error) {
	query.Kept = true
	answers, err := adminapi.AskAll(replicas,
		func(r *adminapi.Replica) (adminapi.AuditPage, error) { return r.Audit(ctx, query) })
	if err != nil {
		return nil, nil, err
	}
	t := &Listing{Coverage: coverage.New(coverage.Guard), Records: []audit.Record{}}
	cursors := map[string]adminapi.Cursor{}
	var forgets bool
	var answering []*adminapi.Replica
	var kept audit.StoreState
	for i, answer := range answers {
		name, page := answer.Replica, answer.Value
		if answer.Err != nil {
			t.Silent(name, answer.Err)
			continue
		}
		t.Answered(name, page.Since, page.Until)
		t.Records, cursors[name] = append(t.Records, matching(page.Records, query.Filter)...), page.Cursor
		t.noteLosses(name, page.AuditEnd, query.Filter)
		forgets = forgets || !page.FromFile && query.Filter.Since.Before(page.Since)
		answering, kept = append(answering, replicas[i]), mergeStates(kept, page.Kept)
	}
	t.noteSharedLosses(ctx, answering, kept, query.Filter)
	t.NoteLateReplicas()
	if forgets {
		remembered := "nothing"
		if kept.Stored {
			remembered = "only " + keptRecords
		}
		t.Notef("With no audit file, a guard remembers %s from before it started. Earlier records are in its log: "+
			"kubectl logs -n NAMESPACE POD [--previous] | bundleguard audit -", remembered)
	}
	t.Records = audit.Distinct(t.Records)
	return t, cursors, nil
}

// matching applies the part of a filter that a guard is not sent.
func matching(records []audit.Record, filter audit.Filter) []audit.Record {
	return slices.DeleteFunc(records, func(r audit.Record) bool { return !filter.Matches(&r) })
}
