package audit

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/bundleguard/bundleguard/internal/adminapi"
	"github.com/bundleguard/bundleguard/internal/audit"
	"github.com/bundleguard/bundleguard/internal/cmd/source/guardhistory"
	"github.com/bundleguard/bundleguard/internal/history"
	"github.com/bundleguard/bundleguard/internal/printers"
)

const keptRecords = "size refusals, exceptions, pauses and changes of mode"

// noteLosses says what one replica lacks.
func (t *Listing) noteLosses(replica string, end adminapi.AuditEnd, filter audit.Filter) {
	// A guard with no cluster has kept only the records from after it started.
	allKept := end.Kept != nil && !end.Kept.Full && (end.Kept.Stored || !filter.Reaches(end.Cursor.Started))
	var besides string
	if allKept && end.Kept.Problem == "" && end.Kept.LostUntil.IsZero() {
		besides = " It has kept all " + keptRecords + "."
	}
	switch {
	case !filter.Since.Before(end.Since), allKept && filter.OnlyKept():
	case end.Gone && end.FromFile:
		t.Gapf("%s has rotated its audit file, so records from before %s are gone.%s", replica,
			printers.Time(end.Since), besides)
	case end.Gone:
		t.Gapf("%s holds only its latest records, so those from before %s are gone from its memory.%s", replica,
			printers.Time(end.Since), besides)
	case end.Kept != nil && end.Kept.Full && !end.FromFile:
		t.Gapf("%s has had more %s than it can keep, so some from before %s are gone.", replica, keptRecords,
			printers.Time(end.Since))
	case filter.Reaches(end.Since) && end.FromFile:
		t.Gapf("The audit file of %s begins at %s, and the question reaches further back.%s", replica,
			printers.Time(end.Since), besides)
	case filter.Reaches(end.Since):
		t.Gapf("%s started at %s, and the question reaches further back.%s", replica, printers.Time(end.Since), besides)
	}
	if end.Kept != nil && end.Kept.Problem != "" {
		t.Gapf("%s has trouble with its kept records: %s", replica, end.Kept.Problem)
	}
	if end.Damaged > 0 {
		t.Gapf("%s could not read %s of its audit file.", replica, printers.Count(end.Damaged, "line"))
	}
	if end.FileProblem != "" {
		t.Gapf("%s could not read its audit file: %s", replica, end.FileProblem)
	}
}

// mergeStates keeps the latest loss that any replica knows of. other is nil for a guard that keeps no records.
func mergeStates(known audit.StoreState, other *audit.StoreState) audit.StoreState {
	if other == nil {
		return known
	}
	return audit.StoreState{
		Stored: known.Stored || other.Stored, SetAside: cmp.Or(known.SetAside, other.SetAside),
		Since:     slices.MaxFunc([]time.Time{known.Since, other.Since}, time.Time.Compare),
		LostUntil: slices.MaxFunc([]time.Time{known.LostUntil, other.LostUntil}, time.Time.Compare),
	}
}

// noteSharedLosses says what no replica has: records of a ConfigMap that was damaged or deleted, and those that a
// killed process had yet to write. The history knows which processes there were.
func (t *Listing) noteSharedLosses(
	ctx context.Context, replicas []*adminapi.Replica, kept audit.StoreState, filter audit.Filter,
) {
	if !kept.Stored {
		return
	}
	period, err := guardhistory.Ask(ctx, replicas, nil, guardhistory.Question{})
	if err != nil {
		return // An older guard has no history.
	}
	period.NoteKilled(&t.Coverage, filter.Since)
	unread := slices.ContainsFunc(period.Views, func(v history.View) bool { return v.ReadError != "" })
	if unread || filter.Since.Before(period.Merged.LostUntil) {
		t.Gapf("The ConfigMap %s is unreadable or has lost data, so nothing tells whether a replica was killed "+
			"before it had written its records.", history.ConfigMapName)
	}

	// A release that notes a deadline also makes the audit's ConfigMap when it starts.
	hadAnother := slices.ContainsFunc(period.Merged.Gone, func(s history.Saver) bool {
		return !s.Deadline.IsZero() && s.At.Before(kept.Since)
	})
	switch {
	case filter.Since.Before(kept.LostUntil):
		t.Gapf("The ConfigMap %s was found damaged or deleted at %s, so earlier %s may be missing.",
			audit.ConfigMapName, printers.Time(kept.LostUntil), keptRecords)
	case filter.Since.Before(kept.Since) && hadAnother:
		t.Gapf("The ConfigMap %s was deleted while no guard ran, so %s from before %s may be missing.",
			audit.ConfigMapName, keptRecords, printers.Time(kept.Since))
	case filter.Reaches(kept.Since) && t.Complete && filter.Reaches(t.Since):
		t.Gapf("The kept records begin at %s, and the question reaches further back.", printers.Time(kept.Since))
	}
	if kept.SetAside != "" {
		t.Notef("%s", guardhistory.SetAsideSentence(audit.ConfigMapName, kept.SetAside))
	}
}
